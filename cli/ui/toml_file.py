"""Reads the TOML files that people write: team files and launch profiles."""

import io
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from ...client.local_files import open_regular
from ...rules.refusal import Refusal, quote_path

_MAX_BYTES = 1024 * 1024


def read_toml(path: Path) -> dict[str, Any]:
    """Return the file's document, or refuse with the cause. No refusal quotes a line, which may be secret."""
    where = quote_path(str(path))
    with open_regular(str(path)) as file:
        raw = file.read(_MAX_BYTES + 1)
    if len(raw) > _MAX_BYTES:
        raise Refusal("too-large", f"{where} is over 1 MiB.", "See whether it is the right file.")
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise Refusal("invalid", f"{where} is not UTF-8 text.", "Save it as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid", f"{where} is not valid TOML: {error}.", _remedy(text, str(error))) from None


def _remedy(text: str, error: str) -> str:
    """Name what tomllib stopped at, if it is a usual slip of typing or of copying."""
    if any(words in error for words in ("Unescaped", "hex value", "Escaped character")):
        return "Put text that has a backslash in single quotes, as in 'a\\d'."
    place = re.search(r"line (\d+), column (\d+)\)$", error)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if rest.startswith("```"):
        return "Remove the lines of the code fence, which begin with ```."
    if not (first := rest[:1]).isascii() and not first.isalnum():
        name = unicodedata.name(first, "unnamed").lower()
        return f"It has U+{ord(first):04X} ({name}) there. Type it again in ASCII."
    return 'Put text in quotes, as in key = "text".' if error.startswith("Invalid value") else ""
