"""Writing a run's copied files into a working tree, and keeping them out of commits."""

import os
import re
from base64 import b64decode
from contextlib import ExitStack, suppress

from ...rules.platform.system import sync_files
from ...rules.refusal import Refusal, quote
from ...rules.work.code import CopiedFile, check_copied

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def copy_in(folder: str, files: list[CopiedFile]) -> None:
    """Write the files, private to this account. No link is followed, and no file is replaced."""
    check_copied(files)
    for each in files:
        try:
            _write(folder, each)
        except OSError as error:
            cause = f"The copied file {quote(each.path)} cannot be written: {error.strerror}."
            raise Refusal("node-error", cause, "See that no link or file is on its path.") from None


def ignore(store: str, files: list[CopiedFile]) -> None:
    """Have every checkout of a store ignore these files, even after a change to its `.gitignore`."""
    patterns = ["/" + re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", each.path)) for each in files]
    if patterns:
        with open(f"{store}/info/exclude", "a+", encoding="utf-8", errors="surrogateescape") as exclude:
            exclude.seek(0)
            present = exclude.read().split("\n")
            exclude.write("".join(f"\n{each}\n" for each in patterns if each not in present))
            exclude.flush()
            sync_files(exclude.fileno())


def _write(folder: str, file: CopiedFile) -> None:
    *parents, name = file.path.split("/")
    with ExitStack() as opened:
        opened.callback(os.close, parent := os.open(folder, _FOLDER))
        for each in parents:
            with suppress(FileExistsError):
                os.mkdir(each, dir_fd=parent)
            opened.callback(os.close, parent := os.open(each, _FOLDER, dir_fd=parent))
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700 if file.executable else 0o600
        # If it exists, the repository has come to track it, and the secret would be committed.
        with suppress(FileExistsError), open(os.open(name, flags, mode, dir_fd=parent), "wb") as written:
            written.write(b64decode(file.content))
