"""The helper's side of the API calls that an agent's tool makes through its spool. None is durable."""

import json
import re
import time
from contextlib import suppress
from typing import Optional

from ...rules.link.wire import ITEM_ID, AgentRequest, AgentResponse
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load, parse
from ..disk import FileBatch, entries, exists, read, remove, status
from ..layout import MAX_CALL_BYTES, Spool

_ABANDONED_SECONDS = 600


def take(spool: Spool, name: str) -> Optional[AgentRequest]:
    """Return the request in this file. An invalid one is deleted, since it could break the whole link."""
    path = f"{spool.requests}/{name}"
    with suppress(OSError, ValueError, Refusal):
        raw = read(path, MAX_CALL_BYTES + 1)
        request = load(AgentRequest, parse(raw), strict=True)
        as_deep_as_in_a_frame = [[[[request]]]]
        parse(json.dumps(as_deep_as_in_a_frame, default=vars, ensure_ascii=False).encode())
        if len(raw) <= MAX_CALL_BYTES and re.fullmatch(ITEM_ID, request.id) and name == f"{request.id}.json":
            return request
    with suppress(OSError):
        remove(path)
    return None


def answer(spool: Spool, batch: FileBatch, answers: list[AgentResponse]) -> None:
    for name in entries(spool.answers):
        with suppress(OSError):  # these are left by tools that were killed
            if time.time() - status(f"{spool.answers}/{name}").st_mtime > _ABANDONED_SECONDS:
                remove(f"{spool.answers}/{name}")
    for each in answers:
        request = f"{spool.requests}/{each.id}.json"
        if re.fullmatch(ITEM_ID, each.id) and exists(request):
            batch.put({f"{spool.answers}/{each.id}.json": encode(each)}, durable=False)
            remove(request)
