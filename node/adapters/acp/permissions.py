"""An ACP agent's open requests for permission. The terminal shows the oldest; an operator can answer any."""

import json
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Optional

from ....rules.link.reports import Answer, Prompt, PromptClosed, Report
from ....rules.shapes import load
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
    name: str
    kind: object
    id: str

    def outcome(self) -> Json:
        return {"outcome": "selected", "optionId": self.id}


class _Request(NamedTuple):
    id: object
    call: Json
    lines: list[str]
    options: list[_Option]


class Permissions:
    def __init__(self, reports: Reports, send: Callable[..., None]) -> None:
        self._reports, self._send = reports, send
        self._open: dict[str, _Request] = {}
        self._calls: dict[str, Json] = {}
        # The numbers of a request that ended elsewhere are not offered again at once, so that one which
        # is typed too late cannot answer the next request.
        self._first_number = 1
        self._late_numbers: list[str] = []

    def any_open(self) -> bool:
        return bool(self._open)

    def update(self, update: Json) -> None:
        """Take note of a tool call. If its input changes while it is asked about, ask anew."""
        call = self._describe(update)
        for id, request in list(self._open.items()):
            is_its_call = request.call.get("toolCallId", id) == call.get("toolCallId")
            if is_its_call and update.get("rawInput") not in (None, request.call.get("rawInput")):
                self._close(id, None, "elsewhere", "The agent has changed what it asks.")
                self._ask(request.id, request.call | call, request.options)

    def _describe(self, update: Json) -> Json:
        """Return all that is known of a tool call. A request need not repeat what earlier updates told."""
        id = str(update.get("toolCallId"))
        call = self._calls.pop(id, {}) | {name: value for name, value in update.items() if value is not None}
        if "toolCallId" in call and call.get("status") not in ("completed", "failed"):
            self._calls[id] = call
        if len(self._calls) > _MOST_CALLS:
            del self._calls[next(iter(self._calls))]
        return call

    def add(self, request: Json) -> None:
        """Open a request. Raise an error if it is malformed, or an answer could be taken for another."""
        for id in [id for id, each in self._open.items() if each.id == request["id"]]:
            self._close(id, _CANCELLED, "elsewhere", "The agent has given another request the same id.")
            raise ValueError("two requests have one id")
        options = [
            _Option(load(str, each["name"]), each.get("kind"), load(str, each["optionId"]))
            for each in request["params"]["options"]
        ]
        if len({each.id for each in options}) < len(options):
            raise ValueError("two options have one id")
        self._ask(request["id"], self._describe(request["params"].get("toolCall", {})), options)

    def _ask(self, id: object, call: Json, options: list[_Option]) -> None:
        lines = [str(call["title"])] if call.get("title") else []
        asked = (call[name] for name in ("rawInput", "content", "locations") if call.get(name))
        lines += [line for each in asked for line in _lines(each)]
        tool, detail = str(call.get("kind", "tool")), "\n".join(lines)
        is_cut = len(detail) > _MOST_DETAIL or _OMITTED in detail or not detail.strip()
        prompt = Prompt(new_key(), tool[:_MOST_DETAIL], detail[:_MOST_DETAIL], cut=is_cut)
        self._open[prompt.id] = _Request(id, call, lines, options)
        self._reports.add(Report(prompt.id, time.time(), prompt=prompt))
        if len(self._open) == 1:
            self._show()

    def answer(self, answer: Answer) -> Optional[bool]:
        """Return whether the answer was taken, or None if the request cannot be allowed just once."""
        if not (request := self._open.get(answer.prompt)):
            return False
        kind = "allow_once" if answer.allow else "reject_once"
        outcome = next((option.outcome() for option in request.options if option.kind == kind), None)
        if answer.allow and not outcome:
            return None
        news = f"An operator {'allowed' if answer.allow else 'denied'} it."
        self._close(answer.prompt, outcome or _CANCELLED, "taken", news)
        return True

    def take_typed(self, text: str) -> bool:
        """Handle a line from the terminal, and return whether it was meant for a request."""
        is_late, was_open = text in self._late_numbers, bool(self._open)
        self._late_numbers = []
        if is_late:
            show("That request was answered or withdrawn first.")
        elif was_open:
            id, request = next(iter(self._open.items()))
            if option := self._choices(request).get(text):
                self._close(id, option.outcome(), "elsewhere")
        self._show()
        return is_late or was_open

    def cancel(self) -> None:
        for id in list(self._open):
            self._close(id, _CANCELLED, "elsewhere")

    def _close(
        self, id: str, outcome: Optional[Json], how: Literal["taken", "elsewhere"], news: str = ""
    ) -> None:
        """End a prompt, and reply if it has an outcome. If the terminal shows it, tell the `news`."""
        is_shown, request = id == next(iter(self._open)), self._open.pop(id)
        if outcome:
            self._send(id=request.id, result={"outcome": outcome})
        self._reports.add(Report(f"{id}:closed", time.time(), closed=PromptClosed(id, how)))
        if is_shown and news:
            show(news)
            self._late_numbers = list(self._choices(request))
            self._first_number = self._first_number + len(request.options) if self._first_number < 90 else 1
            self._show()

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
