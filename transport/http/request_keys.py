"""Request keys. A write route takes `once: Keyed`, and wraps its write in it, unless a repeat is harmless."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import fields, is_dataclass
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from litestar.di import NamedDependency
from litestar.params import SkipValidation

from ...rules.draft import check_key
from ...store.db.request_keys import reused
from ...store.db.results import UNKEYED, Once
from .call import PUBLIC, Call, Key

R = TypeVar("R")
Keyed = NamedDependency[SkipValidation[Once]]

_HELD_SECONDS = 600
_MOST_HELD = 1024


async def provide_once(request: Call, key: Key = None) -> Once:
    """Build a request's `Once`. A key is its caller's own, or on a public route that of the content."""
    if key is None:
        return UNKEYED
    caller = None if request.route_handler.opt.get("access") == PUBLIC else request.caller
    data = await request.json() if "data" in request.route_handler.parsed_fn_signature.parameters else None
    asked = [request.method, request.scope["path"], sorted(request.query_params.multi_items())]
    content = sha256(
        msgspec.json.encode([*asked, caller and caller.credential, _without_secrets(data)], order="sorted")
    )
    return Once(caller.name if caller else f"public:{content.hexdigest()}", check_key(key), content.digest())


def _without_secrets(data: Any) -> Any:
    """Return a body less the fields that `repr` hides, since even a hash gives a short secret away."""
    if not is_dataclass(data):
        return data
    return {each.name: _without_secrets(getattr(data, each.name)) for each in fields(data) if each.repr}


async def once_in_memory(request: Call, once: Once, flow: Callable[[], Awaitable[R]]) -> R:
    """Run `flow`, and let repeats share its outcome from memory, both while it runs and for a while after.

    This is for long work, and for a result that cannot be stored: a secret, or a step of a login.
    """
    if once.key is None:
        return await flow()
    recent: dict[tuple[str, str], tuple[bytes, asyncio.Future[Any]]] = request.app.state.setdefault(
        "once_in_memory", {}
    )
    which = once.caller, once.key

    def forget() -> None:
        recent.pop(which, None)

    def ended(work: asyncio.Future[Any]) -> None:
        if work.cancelled() or work.exception():
            forget()
        else:
            work.get_loop().call_later(_HELD_SECONDS, forget)

    if which not in recent:
        if len(recent) >= _MOST_HELD:
            del recent[next(iter(recent))]
        recent[which] = once.content, asyncio.ensure_future(flow())
        recent[which][1].add_done_callback(ended)
    content, work = recent[which]
    if content != once.content:
        raise reused(once.key, "An earlier try reached the hub.")
    return await asyncio.shield(work)
