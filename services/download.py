"""Downloading, in pieces, the large files that a node prepares: inventories and packed spools."""

import asyncio
from base64 import b64decode
from typing import IO, Any

from ..actors.node import CallNode
from ..rules.link.archives import Fetch, Pack, Retain
from ..rules.refusal import Refusal
from .controller import Controller

_PREPARE_SECONDS = 1800
_MOST_BYTES = 16 * 1024**3


async def download(controller: Controller, node: str, op: Retain | Pack, into: IO[bytes]) -> Any:
    """Run `op` on the node and return its result. If that is true, write what it prepared to `into`."""
    actor = await controller.node(node)
    result = await actor.ask(CallNode[Any](op, _PREPARE_SECONDS))
    while result and (piece := await actor.ask(CallNode(Fetch(op.location, into.tell())))):
        try:
            if into.tell() > _MOST_BYTES:
                raise ValueError
            await asyncio.to_thread(into.write, b64decode(piece, validate=True))
        except ValueError:
            raise Refusal("bad-node", f"What {node} sends is garbled, or has no end.") from None
    return result
