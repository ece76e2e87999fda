"""Mail that is marked read, but whose text has not reached the agent whole. It is still listed as unread."""

from contextlib import suppress

from ...node.disk import entries, make_folder, remove
from ...rules.mail import Message
from ...rules.refusal import Refusal
from .mailbox import Mailbox

_PREFIX = "unshown-"


def remember(mailbox: Mailbox, message: str) -> None:
    """Record that the message was not shown. The file is empty, since the disk may be full."""
    with suppress(OSError, Refusal):
        make_folder(folder := mailbox.scratch())
        open(f"{folder}/{_PREFIX}{message}", "wb").close()


def forget(mailbox: Mailbox, message: str) -> None:
    with suppress(OSError, Refusal):
        remove(f"{mailbox.scratch()}/{_PREFIX}{message}")


def messages(mailbox: Mailbox) -> list[Message]:
    found: list[Message] = []
    with suppress(OSError, Refusal):
        for name in entries(mailbox.scratch()):
            if name.startswith(_PREFIX):
                with suppress(Refusal):  # it was withdrawn, or is in another run
                    found.append(mailbox.peek(name.removeprefix(_PREFIX)))
    return found


def among(mailbox: Mailbox, unread: list[Message]) -> list[Message]:
    """Return the unshown mail together with `unread`, oldest first."""
    both = {each.id: each for each in (*messages(mailbox), *unread)}
    return sorted(both.values(), key=lambda each: each.position)
