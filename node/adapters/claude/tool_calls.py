"""What became of a conversation's latest tool calls, which shows who answered a permission prompt."""

import json
from dataclasses import dataclass
from hashlib import sha256
from typing import Optional

from .rows import Row, blocks, is_answer, time_of

_MOST_KEPT = 500


@dataclass
class ToolCall:
    """`decided` is when it began to run or was refused. `by_hook` is None until its result tells."""

    signature: str
    made: float
    decided: Optional[float] = None
    by_hook: Optional[bool] = None


def signature(agent: object, tool: object, given: object) -> str:
    """Return what a prompt and its call have in common, since the hook is not told the call's id."""
    return sha256(json.dumps([agent, tool, given], sort_keys=True).encode()).hexdigest()


class ToolCalls:
    def __init__(self) -> None:
        self._calls: dict[str, ToolCall] = {}

    def behind(self, wanted: str, asked: float) -> Optional[ToolCall]:
        """Return the oldest call with this signature that was undecided when a prompt was asked."""
        same = (each for each in self._calls.values() if each.signature == wanted)
        return next((each for each in same if each.made <= asked <= (each.decided or asked)), None)

    def read(self, row: Row) -> None:
        if is_answer(row):
            for use in blocks(row, "tool_use"):
                call = ToolCall(signature(row.get("agentId"), use["name"], use["input"]), time_of(row))
                self._calls.setdefault(use["id"], call)
                if len(self._calls) > _MOST_KEPT:
                    del self._calls[next(iter(self._calls))]
        elif row["type"] == "call-started":
            self._decide(row["toolUseId"], row, None)
        elif row["type"] == "attachment" and row["attachment"]["type"] == "hook_permission_decision":
            self._decide(row["attachment"]["toolUseID"], row, True)
        elif row["type"] == "user":
            for result in blocks(row, "tool_result"):
                self._decide(
                    result["tool_use_id"], row, row.get("permissionDecision", {}).get("source") == "hook"
                )

    def _decide(self, call_id: str, row: Row, by_hook: Optional[bool]) -> None:
        if call := self._calls.get(call_id):
            call.decided, call.by_hook = call.decided or time_of(row), call.by_hook or by_hook
