"""The source files that are sent to nodes, as a reproducible zip archive."""

import hashlib
import io
import zipfile
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

_ROOT = Path(__file__).resolve().parents[2]
_FOLDERS = ("rules", "node", "client", "agent", "cli/agent")
# Pure Python, and fit for 3.9. Codex's adapter needs them for WebSocket.
_LIBRARIES = ("wsproto", "h11")


class HelperBundle(NamedTuple):
    digest: str
    data: bytes


@cache
def bundle() -> HelperBundle:
    files = {"__init__.py": b"", "cli/__init__.py": b""}
    for folder in _FOLDERS:
        files |= {
            path.relative_to(_ROOT).as_posix(): path.read_bytes() for path in (_ROOT / folder).rglob("*.py")
        }
    for library in _LIBRARIES:
        wanted = (
            path for path in distribution(library).files or () if path.match("*.py") or path.match("LICENSE*")
        )
        files |= {f"libraries/{path.as_posix()}": path.read_binary() for path in wanted}
    buffer = io.BytesIO()
    # Not compressed, since a Python that was built by hand often lacks zlib.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(f"runbus/{name}"), files[name])
    return HelperBundle(hashlib.sha256(buffer.getvalue()).hexdigest()[:32], buffer.getvalue())
