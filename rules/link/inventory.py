"""How controller and node agree on what an archived spool holds.

An inventory has one JSON line for each file, in the order of their paths: `[path, sha256, content hash]`.
A content hash says what the file stands for, in a form that the controller can work out from its own rows.
"""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

_CANONICAL = json.JSONEncoder(separators=(",", ":"), sort_keys=True)
_FIXED = ("id", "agent", "ts", "type", "body", "to", "cc", "subject", "reply_to")


def key_hash(key: str) -> bytes:
    """Hash a request key, as the hub stores it."""
    return sha256(key.encode()).digest()[:16]


def mail_hash(message: Mapping[str, Any]) -> str:
    """Hash the fields of a `Message` that cannot change after delivery."""
    return sha256(_CANONICAL.encode([message[name] for name in _FIXED]).encode()).hexdigest()


def sent_hash(key: bytes, content: bytes) -> str:
    return sha256(key + content).hexdigest()


def rejected_hash(digest: str) -> str:
    return f"rejected {digest}"


def spool_digest(files: Iterable[tuple[str, str]]) -> str:
    """Hash a whole spool, from each file's path and SHA-256."""
    digest = sha256()
    for entry in files:
        digest.update(_CANONICAL.encode(entry).encode())
    return digest.hexdigest()
