"""How controller and node agree on what an archived spool holds.

An inventory has one JSON line for each file, in the order of their paths: `[path, sha256, witness]`.
A witness says what the file stands for, in a form that the controller can work out from its own rows.
"""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Optional

from .body import Body

_CANONICAL = json.JSONEncoder(separators=(",", ":"), sort_keys=True)


def mail_witness(message: str, kind: str, subject: Optional[str], body: Body) -> str:
    return "mail " + sha256(_CANONICAL.encode([message, kind, subject, body]).encode()).hexdigest()


def sent_witness(content: bytes) -> str:
    return f"sent {content.hex()}"


def rejected_witness(digest: str) -> str:
    return f"rejected {digest}"


def spool_digest(files: Iterable[tuple[str, str]]) -> str:
    """One hash for a whole spool, from each file's path and SHA-256."""
    digest = sha256()
    for entry in files:
        digest.update(_CANONICAL.encode(entry).encode())
    return digest.hexdigest()
