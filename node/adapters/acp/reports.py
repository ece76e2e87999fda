"""The host's reports, kept until the bridge has stored them, and the turns that ACP messages tell."""

import re
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any, Optional, cast

from ....rules.link.reports import Report, TurnReport
from ..failures import Retries, failure_of

_MOST_KEPT = 10_000
_MOST_AT_ONCE = 200
_MOST_WORDS = 8192
_LOGIN_REQUIRED = -32000
# Gemini CLI tells of a retry only in a thought.
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in (\d{1,9})s\.\.\.", re.S)
_CUT_SHORT = {
    "refusal": "The model refused to continue.",
    "max_tokens": "The turn reached the model's limit of tokens.",
    "max_turn_requests": "The turn reached the agent's limit of model calls.",
}


def new_key() -> str:
    return f"acp:{uuid.uuid4().hex}"


class Reports:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._kept: deque[tuple[int, Report]] = deque(maxlen=_MOST_KEPT)
        self._count = 0
        self._retries = Retries()
        self._words, self._is_speaking = "", False

    def add(self, report: Report) -> None:
        self._count += 1
        self._kept.append((self._count, report))
        self._wake()

    def any_kept(self) -> bool:
        return bool(self._kept)

    def after(self, stored: int) -> tuple[int, list[Report]]:
        """Forget the reports up to this number. Return the next ones, after the number of their last."""
        while self._kept and self._kept[0][0] <= stored:
            self._kept.popleft()
        batch = list(self._kept)[:_MOST_AT_ONCE]
        if len(batch) < len(self._kept):
            self._wake()
        return batch[-1][0] if batch else stored, [report for _, report in batch]

    def start_turn(self) -> None:
        self._words = ""
        self._turn(TurnReport("started"))

    def update(self, update: dict[str, Any]) -> None:
        """Follow a running turn. Its last words are the last text that no tool call divides."""
        kind = update.get("sessionUpdate")
        is_text = kind in ("agent_message_chunk", "agent_thought_chunk")
        text = str(update["content"].get("text", "")) if is_text else ""
        if kind == "agent_thought_chunk" and (retry := _RETRY.fullmatch(text)):
            now = time.time()
            self._turn(self._retries.add(retry[1][:_MOST_WORDS], now, now + int(retry[2])))
        elif kind in ("agent_message_chunk", "tool_call"):
            if self._retries.end():
                self._turn(TurnReport("started"))
            if is_text:
                self._words = ((self._words if self._is_speaking else "") + text)[:_MOST_WORDS]
            self._is_speaking = is_text

    def end_turn(self, reply: dict[str, Any], was_cancelled: bool) -> str:
        """Report the end that the reply to a prompt tells, and return its stop reason, if it has one."""
        self._retries.end()
        reason, error = str(_object(reply.get("result")).get("stopReason", "")), _object(reply.get("error"))
        if reason == "end_turn":
            self._turn(TurnReport("completed", self._words or None))
        elif reason == "cancelled" or was_cancelled:  # some agents reply to a cancel with an error
            self._turn(TurnReport("interrupted", self._words or None))
        elif error:
            text = " ".join(str(error[name]) for name in ("message", "data") if error.get(name))
            code = error.get("code")  # Gemini CLI gives the provider's HTTP status
            failure = failure_of(text, 401 if code == _LOGIN_REQUIRED else code)
            self._turn(TurnReport("failed", text[:_MOST_WORDS], failure))
        else:
            text = _CUT_SHORT.get(reason, "The agent ended the turn for no known reason.")
            self._turn(TurnReport("failed", text, "other"))
        return reason

    def _turn(self, turn: Optional[TurnReport]) -> None:
        if turn:
            self.add(Report(new_key(), time.time(), turn=turn))


def _object(value: object) -> dict[str, object]:
    return cast("dict[str, object]", value) if isinstance(value, dict) else {}
