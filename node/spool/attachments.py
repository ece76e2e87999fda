"""The helper's side of attachments: a sender's copies in the spool, and a reader's in the launch's folder.

A message's files gather in arriving/, and move to received/ just before the message is stored.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ...rules.mail import Message
from ...rules.text.file_names import file_names
from ..disk import FileBatch, exists, make_folder, remove_folder
from ..layout import LaunchFolder, Spool


def receive(spool: Spool, batch: FileBatch, message: Message) -> bool:
    """Durably move a message's files to where its reader finds them. Return False if any has not come."""
    launch = LaunchFolder(spool)
    source, target = launch.arriving_for(message.id), launch.files_of(message.id)
    if not all(exists(f"{source}/{name}") for name in _names(message)):
        return False
    make_folder(launch.received)
    remove_folder(target)  # from an exchange that was cut short
    moved = batch.move(source, target)
    batch.sync()
    return moved


def with_paths(spool: Spool, message: Message) -> Message:
    """Return the message as its reader sees it, with the path of each file."""
    if not message.attachments:
        return message
    folder, named = LaunchFolder(spool).files_of(message.id), zip(message.attachments, _names(message))
    return replace(message, attachments=[replace(each, path=f"{folder}/{name}") for each, name in named])


def withdraw(spool: Spool, message: str) -> None:
    """Delete the files of cancelled mail."""
    launch = LaunchFolder(spool)
    for folder in filter(exists, (launch.arriving_for(message), launch.files_of(message))):
        remove_folder(folder)


def remove_outgoing(spool: Spool, is_done: Callable[[str], bool]) -> None:
    """Delete the copies of those items for which `is_done` holds. The agent may have put a link anywhere."""
    with suppress(OSError):
        folder = os.open(spool.outgoing, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name in os.listdir(folder):
                with suppress(OSError):
                    if is_done(name.rpartition(".")[0]):
                        os.unlink(name, dir_fd=folder)
        finally:
            os.close(folder)


def remove_unused(launch: LaunchFolder) -> None:
    """Delete what a stopped agent will neither send nor receive."""
    remove_outgoing(launch.spool, lambda item: not exists(launch.spool.item(item)))
    with suppress(OSError):
        remove_folder(launch.arriving)


def _names(message: Message) -> list[str]:
    return file_names(each.name for each in message.attachments)
