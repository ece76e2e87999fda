"""Large things that a node prepares and the controller fetches in pieces: inventories and packed spools."""

import asyncio
from base64 import b64decode
from typing import IO, Any, TypeVar

from ..actors.context import DEADLINE
from ..actors.node import Borrow
from ..rules.link.wire import Fetch, Pack, Retain
from ..rules.refusal import Refusal
from .controller import Controller

R = TypeVar("R")

_PREPARE_SECONDS = 1800
_MOST_BYTES = 16 * 1024**3


async def download(controller: Controller, node: str, op: Retain | Pack, into: IO[bytes]) -> Any:
    """Returns the result of `op`. If that is true, the parcel is in `into`."""
    link = await (await controller.node(node)).ask(Borrow())
    prepare: Any = op
    result: Any = await link.call(prepare, _PREPARE_SECONDS)
    while result and (piece := await link.call(Fetch(op.shelf, into.tell()), DEADLINE)):
        try:
            if into.tell() > _MOST_BYTES:
                raise ValueError
            await asyncio.to_thread(into.write, b64decode(piece, validate=True))
        except ValueError:
            raise Refusal("bad-node", f"What {node} sends is garbled, or has no end.") from None
    return result
