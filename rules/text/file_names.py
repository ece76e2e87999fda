"""Turns the untrusted names of a message's attachments into harmless, distinct file names."""

import unicodedata
from collections.abc import Iterable

from .invisible import replace_invisible

_STEM_BYTES = 100
_SUFFIX_BYTES = 20
# Runtimes and tools load these by name, from a folder that they work in or read a file of.
_LOADED = frozenset(
    (
        *("agent.md", "agents.md", "agents.override.md", "claude.md", "claude.local.md", "context.md"),
        *("copilot-instructions.md", "gemini.md", "memory.md", "qwen.md", "skill.md"),
        *("opencode.json", "opencode.jsonc", "runbus.toml"),
        *("conftest.py", "sitecustomize.py", "usercustomize.py"),
    )
)


def file_names(names: Iterable[str]) -> list[str]:
    """Return a file name for each of one message's attachments, in order. An ordinary name stays as it is.

    Each is one path segment that needs no quoting in a shell, is neither hidden nor an option, and differs
    from the others also where a file system ignores case or Unicode form.
    """
    taken: dict[str, str] = {}
    for name in names:
        stem, suffix = _harmless(name)
        chosen, number = stem + suffix, 1
        while _folded(chosen) in taken:
            number += 1
            chosen = f"{stem}-{number}{suffix}"
        taken[_folded(chosen)] = chosen
    return list(taken.values())


def _harmless(name: str) -> tuple[str, str]:
    """Return a name's stem and its suffix, with the dot. Cutting the stem keeps the type of file."""
    visible = replace_invisible(unicodedata.normalize("NFC", name), lambda _: "_")
    plain = "".join(it if it in "._-+" or unicodedata.category(it)[0] in "LMN" else "_" for it in visible)
    plain = plain.rstrip(".") or "file"
    stem, dot, suffix = plain.rpartition(".")
    if not stem or len(suffix.encode()) > _SUFFIX_BYTES:
        stem, dot, suffix = plain, "", ""
    if stem[0] in ".-+" or _folded(plain) in _LOADED:
        stem = f"_{stem}"
    return stem.encode()[:_STEM_BYTES].decode(errors="ignore"), dot + suffix


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).upper().casefold())
