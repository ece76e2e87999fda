"""The requests that wait for a person. The terminal gets them too, and the server takes the first reply."""

import json
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Optional

from ....rules.link.reports import Answer, Prompt, PromptClosed, Report
from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import read_text
from ..adapter import StartContext
from .requests import COMMAND, FILE_CHANGE, TOOLS, Request
from .rollouts import MALFORMED
from .websocket_rpc import WebSocketRpc

_LISTED = "codex-prompts.json"
_RESOLVE_SECONDS = 3
# The server ends a declined item at once, but says nothing of an allowed one until that has run.
_DECLINE_SECONDS = 0.5


@dataclass
class _Waiting:
    """A request, and what has come of it: when the server resolved it, and how its item or turn ended."""

    request: Request
    resolved_at: Optional[float] = None
    outcome: Optional[str] = None
    is_taken: bool = False


class Prompts:
    """The thread that reads from the server calls `note`, and the bridge's own calls the rest."""

    def __init__(self, context: StartContext) -> None:
        self._context = context
        self._changed = threading.Condition()
        self._waiting: dict[str, _Waiting] = {}
        self._changes: dict[object, list[dict[str, Any]]] = {}
        # The prompts that were reported. The file keeps each until its end has been stored.
        self._listed: set[str] = set(json.loads(read_text(f"{context.folder}/{_LISTED}") or "[]"))
        self._saved = set(self._listed)
        self._reported: set[str] = set()

    def note(self, message: dict[str, Any]) -> None:
        method, params = message["method"], message["params"]
        with self._changed:
            if method in TOOLS and isinstance(message["id"], (int, str)):
                # Each start's server numbers its requests from 0.
                name = f"{self._context.group}/{params['threadId']}/{params.get('turnId')}/{message['id']}"
                id = uuid.uuid5(uuid.NAMESPACE_URL, name).hex
                self._waiting.setdefault(id, _Waiting(Request(message["id"], method, params)))
            elif method == "item/started" and params["item"]["type"] == "fileChange":
                self._changes[params["item"]["id"]] = params["item"]["changes"]
            elif method == "item/completed":
                self._changes.pop(params["item"]["id"], None)
                self._end("itemId", params["item"]["id"], params["item"].get("status"))
            elif method == "turn/completed" and params["turn"]["status"] != "completed":
                self._end("turnId", params["turn"]["id"], "dropped")
            elif method == "serverRequest/resolved":
                for each in self._waiting.values():
                    if each.request.number == params["requestId"]:
                        each.resolved_at = _time_of(message)
            self._changed.notify_all()

    def _end(self, field: str, value: str, outcome: Optional[str]) -> None:
        for each in self._waiting.values():
            if each.request.params.get(field) == value:
                each.outcome = each.outcome or outcome

    def forget(self, thread: Optional[str] = None) -> None:
        """Drop the requests of one thread, or all. A subscription brings back those that still wait."""
        with self._changed:
            threads = {id: each.request.params["threadId"] for id, each in self._waiting.items()}
            self._waiting = {id: self._waiting[id] for id in threads if thread not in (None, threads[id])}

    def are_open(self) -> bool:
        with self._changed:
            return any(each.resolved_at is None for each in self._waiting.values())

    def take(self, rpc: WebSocketRpc) -> list[Report]:
        """Report the prompts that opened or closed. Call it only while subscribed."""
        with self._changed:
            known = dict(self._waiting)
            waiting = {id: each for id, each in known.items() if each.resolved_at is None}
        opened = [self._prompt(rpc, id, waiting[id].request) for id in waiting if id not in self._reported]
        if (listed := self._listed | set(waiting)) != self._saved:
            self._context.write(_LISTED, encode(sorted(listed)))
            self._saved = listed
        closed = [
            PromptClosed(id, "taken" if id in known and known[id].is_taken else "elsewhere")
            for id in self._listed - set(waiting)
        ]
        self._listed = self._reported = set(waiting)
        with self._changed:
            for id in set(known) - set(waiting):
                self._waiting.pop(id, None)
        now = time.time()
        reports = [Report(f"codex:closed:{each.id}", now, closed=each) for each in closed]
        return reports + [Report(f"codex:prompt:{each.id}", now, prompt=each) for each in opened]

    def _prompt(self, rpc: WebSocketRpc, id: str, request: Request) -> Prompt:
        with suppress(Refusal, *MALFORMED):
            return request.prompt(
                id, self._changes_of(rpc, request) if request.method == FILE_CHANGE else None
            )
        return Prompt(id, TOOLS[request.method], "runbus cannot read this request of Codex's.", cut=True)

    def _changes_of(self, rpc: WebSocketRpc, request: Request) -> Optional[list[dict[str, Any]]]:
        """Return a file change's diffs. If it began before the subscription, only a resume shows them."""
        if changes := self._changes.get(item := request.params["itemId"]):
            return changes
        page = {"limit": 1, "sortDirection": "desc", "itemsView": "full"}
        thread = request.params["threadId"]
        resumed = rpc.call("thread/resume", threadId=thread, excludeTurns=True, initialTurnsPage=page)
        items = (each for turn in resumed["initialTurnsPage"]["data"] for each in turn["items"])
        return next((each["changes"] for each in items if each["id"] == item), None)

    def answer(self, rpc: WebSocketRpc, answer: Answer) -> bool:
        waiting = self._waiting.get(answer.prompt)
        if waiting is None or waiting.resolved_at is not None:
            return False
        request = waiting.request
        try:
            result = request.reply(answer)
        except MALFORMED:
            raise Refusal("invalid", "runbus cannot read this request.", "Use Codex's terminal.") from None
        if answer.reason and not answer.allow:
            _tell_reason(rpc, request, answer.reason)
        sent_at = int(time.time() * 1000) / 1000
        rpc.reply(request.number, result)
        with self._changed:
            if not self._changed.wait_for(lambda: waiting.resolved_at, _RESOLVE_SECONDS):
                raise TimeoutError("Codex did not confirm the answer")
            waiting.is_taken = (waiting.resolved_at or 0) >= sent_at and self._won(waiting, answer.allow)
        return waiting.is_taken

    def _won(self, waiting: _Waiting, allow: bool) -> bool:
        """Return whether the item's fate is what the answer chose. The server never says whose reply won."""
        if waiting.request.method not in (COMMAND, FILE_CHANGE):
            return True
        self._changed.wait_for(lambda: waiting.outcome, _DECLINE_SECONDS if allow else _RESOLVE_SECONDS)
        if allow:
            return waiting.outcome not in ("declined", "dropped")
        if waiting.outcome is None:
            raise TimeoutError("Codex has not declined it, so the terminal may have allowed it first")
        return waiting.outcome == "declined"


def _time_of(message: dict[str, Any]) -> float:
    """Return when the server sent a notification or, if it gives no such time, now."""
    with suppress(*MALFORMED):
        if (seconds := message["emittedAtMs"] / 1000) > 0:
            return seconds
    return time.time()


def _tell_reason(rpc: WebSocketRpc, request: Request, reason: str) -> None:
    """Add a denial's reason to the turn, since a reply has no place for one. Its next step shows both."""
    text = f"An operator of this run answers no to your last request. The reason: {json.dumps(reason)}"
    turn = {"threadId": request.params["threadId"], "expectedTurnId": request.params.get("turnId")}
    with suppress(Refusal):
        rpc.call("turn/steer", **turn, input=[{"type": "text", "text": text}])
