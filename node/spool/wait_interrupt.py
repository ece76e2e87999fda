"""Ends an agent's `wait` when direct mail is held up, since a busy runtime takes mail only between tools."""

import os
from contextlib import suppress
from typing import Optional

from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import publish, read_json, remove
from ..layout import Spool


class WaitInterrupt:
    """A file holding that message, which the bridge leaves and a `wait` takes."""

    def __init__(self, staging: str, path: str) -> None:
        self._staging, self._path = staging, path

    def leave(self, message: Optional[Message]) -> None:
        if message is None:
            remove(self._path)
        else:
            publish(self._staging, self._path, encode(message), durable=False)

    def take(self) -> list[Message]:
        """Remove the file and return its message, if there is one."""
        with suppress(OSError, Refusal):
            message = read_json(Message, self._path)
            os.unlink(self._path)
            return [message]
        return []


def take_interrupt(spool: Spool) -> list[Message]:
    """Take a spool's interrupt, unless its message has been read or withdrawn since."""
    with suppress(OSError, Refusal):
        for message in WaitInterrupt(spool.tmp, spool.wait_interrupt).take():
            if (found := spool.find(message.id)) and found[0] in ("node-stored", "uncertain"):
                return [message]
    return []
