"""Where a joined agent's received files lie: in its account's private folder, outside any repository."""

import os
import time
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256

from ...node.disk import entries, exists, make_folder, remove_folder
from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.text.file_names import file_names
from ...rules.work.attachments import as_rows
from ..identity.identity import SavedIdentity, folder, own_folder
from .progress import Progress

_KEPT_SECONDS = 30 * 24 * 3600


def root() -> str:
    return f"{folder()}/received"


def folder_of(identity: SavedIdentity) -> str:
    return f"{root()}/{file_names([identity.name])[0]}"


def with_paths(identity: SavedIdentity, message: Message) -> Message:
    """Return the message with the paths that `download` gives its files. They need not be there yet."""
    if not message.attachments:
        return message
    # Another hub can have a message with the same id.
    mark = sha256(encode([message.run_id, as_rows(message.attachments)])).hexdigest()[:8]
    place = f"{folder_of(identity)}/{file_names([message.id])[0]}-{mark}"
    names = file_names(each.name for each in message.attachments)
    files = [replace(each, path=f"{place}/{name}") for each, name in zip(message.attachments, names)]
    return replace(message, attachments=files)


def download(identity: SavedIdentity, message: Message, progress: Progress) -> Message:
    """Fetch those of a message's files that are not here, and return it with their paths."""
    from ...client import files
    from ...client.http import HttpChannel

    message = with_paths(identity, message)
    try:
        with closing(HttpChannel(identity.hub, identity.token)) as channel:
            for number, each in enumerate(message.attachments):
                assert each.path
                if not exists(each.path):
                    own_folder()
                    _sweep()
                    make_folder(os.path.dirname(each.path))
                    shown = partial(progress.show, f"Fetching {each.name}")
                    files.download(channel, message, number, each.path, shown)
                with suppress(OSError):  # a sandbox may read and not write
                    os.utime(os.path.dirname(each.path))
    except OSError as error:
        cause = f"Its files cannot be saved ({error.strerror}), so it was not marked read."
        remedy = f"Free some space or, in a sandbox, use the runbus MCP tools or allow writes to {folder()}"
        raise Refusal("storage", cause, remedy) from None
    return message


def _sweep() -> None:
    """Delete the files of mail that was last read long ago. Another read fetches them again."""
    with suppress(OSError):
        for agent in entries(root()):
            for message in os.scandir(f"{root()}/{agent}"):
                if time.time() - message.stat().st_mtime > _KEPT_SECONDS:
                    remove_folder(message.path)
