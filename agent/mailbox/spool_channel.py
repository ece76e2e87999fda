"""A launched agent's API calls, which its node passes on: a file in requests/, then one in answers/."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Optional

from ...client.channel import NotSent, Unreachable, unwrap
from ...node.disk import publish, read, remove
from ...node.layout import MAX_CALL_BYTES, Spool
from ...node.notify_fifo import listening, notify_helper
from ...rules.refusal import Refusal
from ...rules.shapes import check_text, encode
from .spool_errors import explained

_ANSWER_SECONDS = 20


class Abandoned(Exception):
    """The caller no longer needs the answer."""


class SpoolChannel:
    """A channel through a spool. `patience` gives the seconds left to wait, and is asked at each change."""

    def __init__(self, spool: Spool, patience: Callable[[], float] = lambda: float("inf")) -> None:
        self._spool = spool
        self._patience = patience

    def call(
        self, method: str, path: str, body: object = None, *, key: Optional[str] = None, wait: float = 0
    ) -> Any:
        call, data = _request(method, path, body, key)
        if not notify_helper(self._spool, changed=False):
            raise _link_down(NotSent)
        request, answer = f"{self._spool.requests}/{call}.json", f"{self._spool.answers}/{call}.json"
        with explained(self._spool), listening(self._spool) as pause:
            publish(self._spool.tmp, request, data, durable=False)
            try:
                document = self._answer(answer, pause, wait + _ANSWER_SECONDS)
            finally:
                remove(request)
                remove(answer)
        return unwrap(document["status"], document["body"])

    def tell(self, method: str, path: str, body: object) -> None:
        """Queue a call whose answer nobody needs. It goes out whenever the link is up."""
        call, data = _request(method, path, body, None)
        publish(self._spool.tmp, f"{self._spool.requests}/{call}.json", data, durable=False)
        notify_helper(self._spool)

    def _answer(self, path: str, pause: Callable[[float], object], seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        link_up = notify_helper(self._spool)
        while True:
            with suppress(FileNotFoundError):
                return json.loads(read(path))
            patience, left = self._patience(), deadline - time.monotonic()
            if patience <= 0:
                raise Abandoned
            if not link_up:
                raise _link_down()
            if left <= 0:
                raise Unreachable(
                    "unreachable", f"The controller gave no answer in {seconds:g} s.", "Try again."
                )
            pause(min(patience, left))
            link_up = notify_helper(self._spool, changed=False)


def _request(method: str, path: str, body: object, key: Optional[str]) -> tuple[str, bytes]:
    """Return a call's id and bytes. Refuse what the helper would drop without an answer."""
    call = os.urandom(12).hex()
    fields = {"id": call, "method": method, "path": path, "body": body, "key": key}
    check_text(json.dumps(fields, ensure_ascii=False, default=vars), "An argument")
    if len(data := encode(fields)) > MAX_CALL_BYTES:
        raise Refusal("too-large", f"The request is over {MAX_CALL_BYTES:,} bytes.", "Shorten it.")
    return call, data


def _link_down(kind: type[Unreachable] = Unreachable) -> Unreachable:
    return kind(
        "unreachable",
        "The link to the controller is down, and only the controller can answer this.",
        "Try again later. Meanwhile inbox, wait, read, send and reply still work.",
    )
