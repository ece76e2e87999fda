"""Direct mail for a busy runtime goes in when its tool call ends. If that is a `wait`, this ends it."""

import os
from contextlib import suppress
from typing import Optional

from ..rules.mail import Message
from ..rules.refusal import Refusal
from ..rules.shapes import encode, load, parse
from .bell import ring_tools
from .disk import publish, read, remove
from .layout import Spool


def knock(spool: Spool, message: Optional[Message]) -> None:
    if message is None:
        remove(spool.knock)
    else:
        publish(spool.tmp, spool.knock, encode(message), durable=False)
        ring_tools(spool)


def take_knock(spool: Spool) -> list[Message]:
    """Gives each message once, and only if it was neither read nor withdrawn."""
    with suppress(OSError, Refusal):
        message = load(Message, parse(read(spool.knock)))
        os.unlink(spool.knock)
        found = spool.find(message.id)
        if found and found[0] in ("node-stored", "uncertain"):
            return [message]
    return []
