"""An ACP agent's open requests for permission. The terminal shows the oldest; an operator can answer any."""

import json
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Optional

from ....rules.link.reports import Answer, Prompt, PromptClosed, Report
from ....rules.text.wrapper import one_line, printable
from ..edits import edit_lines
from .reports import Reports, new_key

Json = dict[str, Any]

_MOST_CALLS = 64
_MOST_DETAIL = 100_000
_OMITTED = "[Payload omitted due to length"  # Gemini CLI's words in place of some long arguments
_CANCELLED = {"outcome": "cancelled"}


def show(text: str, end: str = "\n") -> None:
    with suppress(OSError):
        print(printable(text), end=end, flush=True)


def _lines(part: Any) -> list[str]:
    """Show a part of a call as JSON. A list of edits shows as diffs, each below its other fields."""
    with suppress(TypeError, KeyError, AttributeError):
        if all(each["type"] == "diff" for each in part):
            lines: list[str] = []
            for rest in [{**each} for each in part]:
                edit = edit_lines(rest.pop("oldText", None) or "", rest.pop("newText"))
                lines += [json.dumps(rest, ensure_ascii=False), *edit]
            return lines
    return [json.dumps(part, ensure_ascii=False)]


class _Option(NamedTuple):
    name: object
    kind: object
    outcome: Json


class _Request(NamedTuple):
    id: object
    lines: list[str]
    options: list[_Option]


class Permissions:
    def __init__(self, reports: Reports, send: Callable[..., None]) -> None:
        self._reports, self._send = reports, send
        self._open: dict[str, _Request] = {}
        self._calls: dict[str, Json] = {}
        # The numbers of a request that an operator answered are not offered again at once, so that one which
        # is typed too late cannot answer the next request.
        self._first_number = 1
        self._late_numbers: list[str] = []

    def any_open(self) -> bool:
        return bool(self._open)

    def describe(self, update: Json) -> Json:
        """Return all that is known of a tool call. A request need not repeat what earlier updates told."""
        id = str(update.get("toolCallId"))
        call = self._calls.pop(id, {}) | {name: value for name, value in update.items() if value is not None}
        if "toolCallId" in call and call.get("status") not in ("completed", "failed"):
            self._calls[id] = call
        if len(self._calls) > _MOST_CALLS:
            del self._calls[next(iter(self._calls))]
        return call

    def add(self, request: Json) -> None:
        call = self.describe(request["params"].get("toolCall", {}))
        options = [
            _Option(each["name"], each.get("kind"), {"outcome": "selected", "optionId": each["optionId"]})
            for each in request["params"]["options"]
        ]
        lines = [str(call["title"])] if call.get("title") else []
        asked = (call[name] for name in ("rawInput", "content", "locations") if call.get(name))
        lines += [line for each in asked for line in _lines(each)]
        tool, detail = str(call.get("kind", "tool")), "\n".join(lines)
        is_cut = len(detail) > _MOST_DETAIL or _OMITTED in detail
        prompt = Prompt(new_key(), tool, detail[:_MOST_DETAIL], cut=is_cut)
        self._open[prompt.id] = _Request(request["id"], lines, options)
        self._reports.add(Report(prompt.id, time.time(), prompt=prompt))
        if len(self._open) == 1:
            self._show()

    def answer(self, answer: Answer) -> Optional[bool]:
        """Return whether the answer was taken, or None if the request cannot be allowed just once."""
        if not (request := self._open.get(answer.prompt)):
            return False
        kind = "allow_once" if answer.allow else "reject_once"
        outcome = next((option.outcome for option in request.options if option.kind == kind), None)
        if answer.allow and not outcome:
            return None
        is_shown = answer.prompt == next(iter(self._open))
        if is_shown:
            show(f"An operator {'allowed' if answer.allow else 'denied'} it.")
            self._late_numbers = list(self._choices(request))
            self._first_number = self._first_number + len(request.options) if self._first_number < 90 else 1
        self._close(answer.prompt, outcome or _CANCELLED, "taken")
        if is_shown:
            self._show()
        return True

    def take_typed(self, text: str) -> bool:
        """Handle a line from the terminal, and return whether it was meant for a request."""
        is_late, was_open = text in self._late_numbers, bool(self._open)
        self._late_numbers = []
        if is_late:
            show("An operator answered that first.")
        elif was_open:
            id, request = next(iter(self._open.items()))
            if option := self._choices(request).get(text):
                self._close(id, option.outcome, "elsewhere")
        self._show()
        return is_late or was_open

    def cancel(self) -> None:
        for id in list(self._open):
            self._close(id, _CANCELLED, "elsewhere")

    def _close(self, id: str, outcome: Json, how: Literal["taken", "elsewhere"]) -> None:
        self._send(id=self._open.pop(id).id, result={"outcome": outcome})
        self._reports.add(Report(f"{id}:closed", time.time(), closed=PromptClosed(id, how)))

    def _choices(self, request: _Request) -> dict[str, _Option]:
        return {str(number): option for number, option in enumerate(request.options, self._first_number)}

    def _show(self) -> None:
        if not (request := next(iter(self._open.values()), None)):
            return
        with suppress(termios.error):
            termios.tcflush(0, termios.TCIFLUSH)  # half-typed text must not count as an answer
        show("\nThe agent asks for permission:")
        for line in request.lines:
            show("  " + line.replace("\n", "\n  | "))  # so that no line of it passes for a choice
        for number, option in self._choices(request).items():
            show(f"{number}. {one_line(option.name)}")
        show("Type a number, then Enter.")
