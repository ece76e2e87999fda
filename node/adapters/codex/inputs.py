"""Puts mail into a thread: as a new turn, or at the next step of the running one.

Codex drops input that a turn had yet to take in when it was interrupted or its process died. Such input is
sent again, once that turn has ended and the thread's items show that it never went in.
"""

import json
from contextlib import suppress
from typing import Any, NamedTuple, Optional
from zlib import crc32

from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import publish, read_text
from ..adapter import RuntimeInput
from .websocket_rpc import WebSocketRpc

_SENT = "codex-sent.json"
_MOST_SENT = _RECENT_TURNS = 25


class _Sent(NamedTuple):
    """Unproved input, and the turn that it was for. `joins` means that this turn was already running."""

    turn: str
    checksum: int
    joins: bool


class Inputs:
    """What was sent is noted in `folder`, which must outlast a resume."""

    def __init__(self, folder: str, rpc: WebSocketRpc) -> None:
        self._folder, self._rpc = folder, rpc
        saved = json.loads(read_text(f"{folder}/{_SENT}") or "{}")
        self._sent = {key: _Sent(*each) for key, each in saved.items()}
        self._items: dict[str, dict[str, tuple[Optional[str], int]]] = {}

    def running_turn(self, thread: str) -> Optional[str]:
        return next((id for id, status in self._turns(thread, 1).items() if status == "inProgress"), None)

    def submit(self, submission: RuntimeInput, is_busy: bool) -> None:
        thread, text = submission.session, [{"type": "text", "text": submission.text}]
        fields = {"threadId": thread, "input": text, "clientUserMessageId": submission.key}
        if is_busy and (turn := self.running_turn(thread)):
            self._note(submission.key, _Sent(turn, _checksum(submission), joins=True))
            with suppress(Refusal):  # the turn has just ended or takes no input, which is as if it dropped it
                self._rpc.call("turn/steer", **fields, expectedTurnId=turn)
        else:  # this too joins a turn that has just begun
            turn = self._rpc.call("turn/start", **fields)["turn"]["id"]
            self._note(submission.key, _Sent(turn, _checksum(submission), joins=False))

    def proves(self, submission: RuntimeInput) -> bool:
        known = self._items.setdefault(submission.session, {})
        known.update(self._newer_items(submission.session, set(known)))
        if proved := (submission.key, hash(submission.text)) in known.values():
            self._note(submission.key, None)
        return proved

    def send_again_if_dropped(self, submission: RuntimeInput) -> None:
        sent = self._sent.get(submission.key)
        if sent is None or sent.checksum != _checksum(submission):
            return
        status = self._turns(submission.session, _RECENT_TURNS).get(sent.turn)
        # A turn of its own that ran to its end without it has rejected it, as a user's hook can.
        has_dropped = status == "interrupted" or (sent.joins and status in ("completed", "failed"))
        if has_dropped and not self.proves(submission):
            self._note(submission.key, None)  # first, so that no crash can lead to a second copy
            self.submit(submission, is_busy=False)

    def _note(self, key: str, sent: Optional[_Sent]) -> None:
        if sent != self._sent.get(key):
            latest = list({**self._sent, key: sent}.items())[-_MOST_SENT:]
            noted = {name: each for name, each in latest if each}
            data = encode({name: list(each) for name, each in noted.items()})
            publish(self._folder, f"{self._folder}/{_SENT}", data)
            self._sent = noted

    def _turns(self, thread: str, limit: int) -> dict[str, str]:
        newest = {"sortDirection": "desc", "limit": limit, "itemsView": "notLoaded"}
        page = self._rpc.call("thread/turns/list", threadId=thread, **newest)
        return {turn["id"]: turn["status"] for turn in page["data"]}

    def _newer_items(self, thread: str, known: set[str]) -> dict[str, tuple[Optional[str], int]]:
        found: dict[str, tuple[Optional[str], int]] = {}
        cursor = None
        while True:
            page: dict[str, Any] = self._rpc.call(
                "thread/items/list", threadId=thread, sortDirection="desc", limit=25, cursor=cursor
            )
            for item in (entry["item"] for entry in page["data"]):
                if item["id"] in known:
                    return found
                if item["type"] == "userMessage" and item["content"]:
                    found[item["id"]] = (item.get("clientId"), hash(item["content"][0].get("text")))
            if not (cursor := page.get("nextCursor")):
                return found


def _checksum(submission: RuntimeInput) -> int:
    return crc32(submission.text.encode(errors="replace"))
