"""The prompt's history. A session recalls lines as they were typed, but the file holds no secret."""

import os
import re
import shlex
from contextlib import suppress

from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from ...client.home import make_private, state_dir
from ...rules.refusal import Refusal
from ..ui.output import hint
from .attach_session import session_group
from .command_line import resolve, split

_LOOKS_SECRET = re.compile(
    r"""
      (^|[\s=?&\#;'"])[A-Za-z_]\w*=.              # an assignment, as after a mistyped --env
    | (runbus|invite)_[\w-]{20}                   # the hub's own tokens and invites
    | (^|\s)--?[\w-]*(token|secret|passw|passphrase|api-?key)
    | \bbearer\s
    | ://[^/\s]*@                                 # a URL with credentials
    """,
    re.VERBOSE | re.IGNORECASE,
)


def for_the_file(words: list[str]) -> str | None:
    """Return a command as it is saved, without its --env values. None if it may hold or be a secret."""
    if words[0] not in session_group.commands and not resolve(words[:1])[1]:
        return None
    if words[0] == "notify" and "add" in words:
        return None
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--env=") else [word])]
    kept = [
        word.partition("=")[0] if before == "--env" else word
        for before, word in zip(["", *words], words, strict=False)
    ]
    return None if any(map(_LOOKS_SECRET.search, kept)) else shlex.join(kept)


class _PrivateHistory(FileHistory):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._make_private()

    def store_string(self, string: str) -> None:
        if string.startswith(" "):
            return
        with suppress(Refusal, OSError, UnicodeError):  # a full disk must not keep a command from running
            for line in filter(None, map(for_the_file, split(string.split("\n")))):
                self._make_private()
                super().store_string(line)

    def _make_private(self) -> None:
        os.close(os.open(self.filename, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
        os.chmod(self.filename, 0o600)


def open_history() -> History:
    try:
        make_private(state_dir())
        return _PrivateHistory(os.path.join(state_dir(), "attach-history"))
    except (OSError, Refusal) as error:
        hint(f"History is not saved: {error}")
        return InMemoryHistory()
