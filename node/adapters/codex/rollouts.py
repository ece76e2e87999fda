"""Turns and model calls, from the rollout file that Codex appends to for each thread.

Unlike the app-server's notifications, these files also hold what happened while no bridge ran.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from glob import escape, glob
from typing import Any, Optional

from ....rules.link.reports import CallUsage, Failure, Report, TurnReport
from ....rules.shapes import encode
from ...disk import read_text
from ...launch.polling import wait_until
from ..adapter import StartContext
from ..failures import failure_of
from ..growing_file import GrowingFile

# What reading a field of an unexpected shape raises.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)

_FILES = "codex-rollouts.json"
_WORDS = (b'"task_', b'"turn_aborted"', b'"token_', b'"SubAgentActivity"')
_WRITE_SECONDS = 1
_KINDS: dict[str, Failure] = {
    "usage_limit_exceeded": "rate-limit",
    "rate_limit_exceeded": "rate-limit",
    "server_overloaded": "rate-limit",
    "unauthorized": "login",
    "internal_server_error": "network",
}
# Codex gives an empty account the code of a usage limit.
_UNPAID = ("Quota exceeded", "To use Codex with your ChatGPT plan")


class Rollouts:
    """Follows the files of this start's threads. A new instance reads them from their beginnings."""

    def __init__(self, context: StartContext) -> None:
        self._context = context
        # For each file, whether its turns are the agent's own and not a sub-agent's.
        self._own: dict[str, bool] = json.loads(read_text(f"{context.folder}/{_FILES}") or "{}")
        self._files = {path: GrowingFile(path) for path in self._own}
        self._last_turn: dict[str, Report] = {}
        self._limit_ends: Optional[float] = None
        self._reports: list[Report] = []

    def follow(self, path: Optional[str], own: bool) -> None:
        if path and path not in self._own:
            self._context.write(_FILES, encode({**self._own, path: own}))
            self._own[path], self._files[path] = own, GrowingFile(path)

    def await_end(self, path: str, has_failed: bool, is_active: Callable[[], bool]) -> None:
        """Read up to the end of the last turn of a thread that is at rest. Its status changes first."""

        def state() -> Optional[str]:
            self._read(path)
            last = self._last_turn.get(path)
            return last.turn.state if last and last.turn else None

        if path not in self._files:
            return
        if not wait_until(lambda: state() != "started" or is_active(), _WRITE_SECONDS):
            del self._last_turn[path]  # it was cut off when an earlier start died
        if has_failed and state() not in ("failed", "started"):
            turn = TurnReport("failed", "Codex reports a system error.", "other")
            self._add_turn(path, Report(f"codex:error:{time.time()}", time.time(), turn))

    def take(self) -> list[Report]:
        done = 0
        while paths := list(self._files)[done:]:  # reading one may add a sub-agent's
            done += len(paths)
            for path in paths:
                self._read(path)
        reports, self._reports = self._reports, []
        return reports

    def _read(self, path: str) -> None:
        with suppress(OSError):
            for row in self._files[path].rows(*_WORDS):
                with suppress(*MALFORMED):
                    at = datetime.fromisoformat(row["timestamp"].replace("Z", "+00:00")).timestamp()
                    if at >= self._context.since:
                        self._note(path, at, row["payload"].get("type") or row["type"], row["payload"])

    def _note(self, path: str, at: float, kind: str, facts: dict[str, Any]) -> None:
        if kind == "token_usage_record":
            # Some providers give every response the same id, so the thread's total is in the key too.
            call = f"{facts['turn_id']}:{facts['thread_token_usage']['total_tokens']}"
            self._reports.append(Report(f"codex:call:{call}", at, usage=_usage(facts)))
        elif kind == "token_count" and (limits := facts["rate_limits"]):
            windows = filter(None, (limits.get("primary"), limits.get("secondary")))
            ends = (float(each["resets_at"]) for each in windows if each["used_percent"] >= 100)
            self._limit_ends = max(ends, default=None)
        elif kind == "item_completed" and facts["item"]["type"] == "SubAgentActivity":
            self._follow_subagent(path, facts["item"]["agent_thread_id"])
        elif self._own[path] and (turn := self._turn(at, kind, facts)):
            edge = "start" if turn.state == "started" else "end"
            self._add_turn(path, Report(f"codex:{edge}:{facts['turn_id']}", at, turn))

    def _add_turn(self, path: str, report: Report) -> None:
        self._last_turn[path] = report
        self._reports.append(report)

    def _follow_subagent(self, parent: str, thread: str) -> None:
        """Find its file, under sessions/YEAR/MONTH/DAY, since the server may have unloaded the thread."""
        if not any(thread in path for path in self._files):
            for path in glob(f"{escape(parent.rsplit('/', 4)[0])}/*/*/*/rollout-*{escape(thread)}.jsonl"):
                self.follow(path, own=False)

    def _turn(self, at: float, kind: str, facts: dict[str, Any]) -> Optional[TurnReport]:
        if kind == "task_started":
            return TurnReport("started")
        if kind not in ("task_complete", "turn_aborted"):
            return None
        if error := facts.get("error"):
            text = str(error.get("message"))
            failure = _failure(text, error.get("codex_error_info"))
            is_limited = failure == "rate-limit" and (self._limit_ends or 0) > at
            return TurnReport("failed", text, failure, self._limit_ends if is_limited else None)
        words = facts.get("last_agent_message")
        state = "completed" if kind == "task_complete" else "interrupted"
        return TurnReport(state, words if isinstance(words, str) else None)


def _usage(record: dict[str, Any]) -> CallUsage:
    tokens = record["usage"]
    read, written = (
        int(tokens.get(each) or 0) for each in ("cached_input_tokens", "cache_write_input_tokens")
    )
    fresh = max(0, int(tokens["input_tokens"]) - read - written)
    return CallUsage(
        str(record.get("model") or "unknown"), fresh, int(tokens["output_tokens"]), read, written
    )


def _failure(text: str, info: Any) -> Failure:
    """Return the kind of failure. `info` is a code, or a failed connection's code with its HTTP status."""
    code, status = str(info), None
    with suppress(*MALFORMED):
        ((code, details),) = info.items()
        status = details["http_status_code"]
    if "spend_limit" in code or text.startswith(_UNPAID):
        return "billing"
    named = failure_of(text, status)
    if named == "other" and status is None and code.startswith(("http_", "response_")):
        return "network"
    return named if named == "billing" else _KINDS.get(code, named)
