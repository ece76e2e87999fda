"""Finds the starts and ends of turns in a conversation's transcript."""

import time
from collections import deque
from contextlib import suppress
from typing import Optional

from ....rules.link.report_limits import WORDS_BYTES
from ....rules.link.reports import Failure, Report, TurnReport
from ..failures import Retries, failure_of
from .rows import MALFORMED, Row, is_answer, is_interruption, text_of, time_of

# A new bridge reads the whole transcript again. This is far fewer repeats than the hub can recognise.
_MOST_REPORTS = 1000
# The transcript is written about 0.1 s after the registry.
_LAG_SECONDS = 1.5
_FAILURES: dict[object, Failure] = {
    "rate_limit": "rate-limit",
    "overloaded": "rate-limit",
    "billing_error": "billing",
    "authentication_failed": "login",
}


class Turns:
    """`running` names the turn that has begun and not ended. `last_began` is when the latest one began.

    A turn lasts while it waits for sub-agents in the background, since their results may bring its answer.
    """

    def __init__(self) -> None:
        self.running: Optional[str] = None
        self.last_began = 0.0
        self.is_waiting = False
        self._reports: deque[Report] = deque(maxlen=_MOST_REPORTS)
        self._retries = Retries()
        self._request: object = None
        self._error: Row = {}
        self._answer: object = None
        self._words = ""
        self._has_answered = self._has_finished = False
        self._index: object = None
        self._idle_since: Optional[float] = None

    def take(self) -> list[Report]:
        return [self._reports.popleft() for _ in range(len(self._reports))]

    def read(self, row: Row) -> None:
        if row.get("isSidechain"):
            return
        if row["type"] == "user" and "turnOrigin" in row:
            # Several queued messages can begin one turn.
            index = row.get("turnPosition", {}).get("turnIndex")
            if not self.is_waiting and (self._has_answered or index != self._index):
                self.end_unmarked(time_of(row))
            self._begin(row)
            self._index, self._has_answered, self._has_finished = index, False, False
        elif row.get("isApiErrorMessage"):
            failure = _failure(row)
            self._begin(row)
            self._end(failure, time_of(row))
        elif is_answer(row):
            self._begin(row)
            if self._retries.end():
                self._reports.append(Report(f"{row['uuid']}:retry", time_of(row), TurnReport("started")))
            self._hear(row)
        elif self.running and (row["type"] == "api-request" or row.get("subtype") == "api_error"):
            self._note_call(row)
        elif is_interruption(row):
            self._end(TurnReport("interrupted"), time_of(row))
        elif row.get("subtype") == "turn_duration":
            self.is_waiting = bool(row.get("pendingBackgroundAgentCount"))
            if not self.is_waiting:
                self._end(TurnReport("completed", self._words or None), time_of(row))

    def notice(self, *, is_idle: bool) -> None:
        """End a turn whose end has no row, as after an early Esc or a crash, once the runtime stays idle."""
        if not (is_idle and self.running):
            self._idle_since = None
        elif self._idle_since is None:
            self._idle_since = time.monotonic()
        elif time.monotonic() - self._idle_since > _LAG_SECONDS:
            self.end_unmarked(time.time())

    def end_unmarked(self, at: float) -> None:
        """End the running turn, if any. It was completed if the model's last answer said so."""
        completed = TurnReport("completed", self._words or None)
        self._end(completed if self._has_finished else TurnReport("interrupted"), at)

    def _begin(self, row: Row) -> None:
        self.is_waiting = False
        if not self.running:
            self.last_began, self.running = time_of(row), str(row["uuid"])
            self._words, self._has_answered, self._has_finished = "", False, False
            self._reports.append(Report(f"{self.running}:start", self.last_began, TurnReport("started")))

    def _hear(self, row: Row) -> None:
        """Keep the text of the last answer that had any. Each block of an answer is a row."""
        message = row["message"]
        self._has_answered, self._has_finished = True, message.get("stop_reason") == "end_turn"
        if text := text_of(row):
            earlier = f"{self._words}\n" if message["id"] == self._answer else ""
            self._answer, self._words = message["id"], (earlier + text)[: WORDS_BYTES + 1]

    def _note_call(self, row: Row) -> None:
        """Report a model call that keeps failing. Claude Code retries for minutes before it fails a turn.

        A retry shows as the same request again, and only sometimes as a row with its error.
        """
        if row["type"] == "api-request":
            if row["requestDigest"] != self._request:
                self._request, self._error = row["requestDigest"], {}
                return
        else:
            self._error = {**row["error"]}
        at, status = time_of(row), self._error.get("status")
        said = self._error.get("formatted") or self._error.get("message") or f"status {status}"
        text = str(said)[:WORDS_BYTES] if status else "its calls get no answer over the network"
        if turn := self._retries.add(text, at, at + row.get("retryInMs", 0) / 1000, status):
            self._reports.append(Report(f"{self.running}:retry:{at}", at, turn))

    def _end(self, turn: TurnReport, at: float) -> None:
        self._retries.end()
        self._request = None
        if self.running:
            self._reports.append(Report(f"{self.running}:end", at, turn))
            self.running, self._idle_since, self.is_waiting = None, None, False


def _failure(row: Row) -> TurnReport:
    text, retry_at = text_of(row)[: WORDS_BYTES + 1], None
    with suppress(*MALFORMED):
        retry_at = float(row["quotaLimits"]["resetsAt"])
    kind = _FAILURES.get(str(row.get("error"))) or failure_of(text, row.get("apiErrorStatus"))
    return TurnReport("failed", text, kind, retry_at)
