"""Permission prompts and questions: the bridge's side of the files that `claude_hook` describes.

The dialog stays open beside the hook, and Claude Code takes the first answer without telling the hook which
that was. So the outcome comes from the transcript or, where that is silent, from the registry.
"""

import json
import os
import time
from collections.abc import Callable
from typing import Literal, NamedTuple, Optional

from ....rules.link.reports import Answer, Prompt, PromptClosed, Question, Report
from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import entries, exists, publish, read, remove
from ...notify_fifo import notify
from ..edits import edit_lines
from .rows import MALFORMED, Row
from .tool_calls import ToolCalls, signature

# The transcript is written about 0.1 s after the fact. Once this has passed, its silence counts.
_LAG_SECONDS = 1
_OUTCOME_SECONDS = 5
_QUESTION = "AskUserQuestion"
_EDITS = {"Edit": ("old_string", "new_string"), "Write": (None, "content")}  # the old text, and the new
_DENIED = "An operator denied this through runbus."


class Facts(NamedTuple):
    """The registry's status, the Unix time since which it has held, and the transcript's tool calls."""

    status: str
    since: float
    calls: ToolCalls


class _Request(NamedTuple):
    prompt: Prompt
    asked: float
    given: Row
    signature: str
    by_subagent: bool


class Prompts:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._open: dict[str, _Request] = {}
        self._reports: list[Report] = []
        self._closed: dict[str, str] = {}
        self._reported: list[str] = []

    def any_open(self) -> bool:
        return bool(self._open)

    def catch_up(self, facts: Facts) -> None:
        for name in sorted(entries(self._folder, missing_ok=True)):
            prompt_id, _, kind = name.partition(".")
            if kind == "request" and prompt_id not in self._open and prompt_id not in self._closed:
                self._add(prompt_id)
        for prompt_id, request in list(self._open.items()):
            if how := self._outcome(request, facts):
                del self._open[prompt_id]
                self._closed[prompt_id] = how
                closed = PromptClosed(prompt_id, "taken" if how == "taken" else "elsewhere")
                self._reports.append(Report(f"{prompt_id}:closed", time.time(), closed=closed))

    def take(self) -> list[Report]:
        """Return the new reports. A prompt's files stay until its end is stored, for a new bridge to find."""
        for prompt_id in self._reported:
            self._remove(prompt_id)
            self._closed.pop(prompt_id, None)
        taken, self._reports, self._reported = self._reports, [], list(self._closed)
        return taken

    def answer(self, answer: Answer, facts: Callable[[], Facts]) -> bool:
        """Give the answer to the prompt's own hook, and wait until it is known whether that answer won."""
        self.catch_up(facts())
        request = self._open.get(answer.prompt)
        if request is None or not self._give(answer.prompt, _decision(request, answer)):
            return False
        deadline = time.monotonic() + _OUTCOME_SECONDS
        while answer.prompt in self._open and time.monotonic() < deadline:
            time.sleep(0.02)
            self.catch_up(facts())
        how = self._closed.get(answer.prompt, "unknown")
        if how == "unknown":
            raise OSError("Claude Code did not show whether it took the answer")
        return how == "taken"

    def interrupt(self) -> bool:
        """End the turn at its open prompts. Return False if it has none, other than sub-agents'."""
        own = [each for each, request in self._open.items() if not request.by_subagent]
        return sum(self._give(each, {"behavior": "deny", "interrupt": True}) for each in own) > 0

    def _give(self, prompt_id: str, decision: Row) -> bool:
        """Hand a decision to the prompt's hook, unless it has one."""
        if exists(self._file(prompt_id, "answer")):
            return False
        output = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}
        for kind, content in (
            ("answered", [time.time(), decision["behavior"] == "allow"]),
            ("answer", output),
        ):
            publish(self._folder, self._file(prompt_id, kind), encode(content), durable=False)
        notify(self._file(prompt_id, "fifo"), b"\n")
        return True

    def _outcome(self, request: _Request, facts: Facts) -> Optional[Literal["taken", "elsewhere", "unknown"]]:
        """Return how the prompt ended, or None while it has not."""
        prompt_id, now = request.prompt.id, time.time()
        call = facts.calls.behind(request.signature, request.asked)
        decided = call.decided if call else None
        # A background sub-agent asks with no dialog, whatever its agent is doing meanwhile.
        no_dialog = facts.status == "idle" if request.by_subagent else facts.status != "waiting"
        left = facts.since if no_dialog and facts.since > request.asked else None
        hook_waits = notify(self._file(prompt_id, "fifo"))
        if not exists(self._file(prompt_id, "answer")):
            return "elsewhere" if decided or left or not hook_waits else None
        answered, allowed = json.loads(read(self._file(prompt_id, "answered")))
        if call and call.by_hook is not None:
            return "taken" if call.by_hook else "elsewhere"
        if decided:  # it runs, and only its result will say who allowed it. Rows tell whole milliseconds.
            return "taken" if allowed and decided + 0.001 >= answered else "elsewhere"
        if (left and left + 0.001 < answered) or not exists(self._file(prompt_id, "fifo")):
            return "elsewhere"
        if now - answered < _LAG_SECONDS:
            return None
        if not hook_waits and (facts.status != "waiting" or facts.since > answered):
            return "taken"
        return "unknown" if now - answered > _OUTCOME_SECONDS - _LAG_SECONDS else None

    def _add(self, prompt_id: str) -> None:
        try:
            request = _request(prompt_id, json.loads(read(self._file(prompt_id, "request"))))
        except MALFORMED:
            self._remove(prompt_id)  # the dialog is left to ask
            return
        self._open[prompt_id] = request
        self._reports.append(Report(f"{prompt_id}:opened", request.asked, prompt=request.prompt))

    def _remove(self, prompt_id: str) -> None:
        remove(self._file(prompt_id, "request"))
        notify(self._file(prompt_id, "fifo"), b"\n")
        for kind in ("fifo", "answer", "answered"):
            remove(self._file(prompt_id, kind))

    def _file(self, prompt_id: str, kind: str) -> str:
        return os.path.join(self._folder, f"{prompt_id}.{kind}")


def _request(prompt_id: str, hook: Row) -> _Request:
    tool, given, agent = str(hook["tool_name"]), {**hook["tool_input"]}, hook.get("agent_id")
    questions: list[Question] = []
    if tool == _QUESTION:
        questions = [
            Question(str(each["question"]), [str(option["label"]) for option in each.get("options", [])])
            for each in given["questions"]
        ]
    prompt = Prompt(prompt_id, tool, _detail(tool, given), questions)
    asked = int(prompt_id.partition("-")[0]) / 1e9
    return _Request(prompt, asked, given, signature(agent, tool, given), agent is not None)


def _detail(tool: str, given: Row) -> str:
    """Return all of a call's input: a command or questions as they are, other fields, then an edit."""
    rest, lines = dict(given), list[str]()
    if tool == "Bash" and isinstance(rest.get("command"), str):
        lines.append(rest.pop("command"))
    for question in rest.pop("questions") if tool == _QUESTION else ():
        lines.append(str(question["question"]))
        lines += [f"- {each['label']}: {each.get('description', '')}" for each in question.get("options", [])]
    edit: list[str] = []
    if (names := _EDITS.get(tool)) and all(isinstance(rest.get(name), str) for name in names if name):
        edit = edit_lines(*(rest.pop(name) if name else "" for name in names))
    lines += [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in rest.items()]
    return "\n".join(lines + edit)


def _decision(request: _Request, answer: Answer) -> Row:
    prompt = request.prompt
    if not answer.allow:
        return {"behavior": "deny", "message": f"{_DENIED} {answer.reason or ''}".strip()}
    if len(answer.answers) != len(prompt.questions):
        raise Refusal("invalid", f"It takes {len(prompt.questions)} answers, one for each question.")
    if prompt.questions:
        answers = {question.text: text for question, text in zip(prompt.questions, answer.answers)}
        return {"behavior": "allow", "updatedInput": {**request.given, "answers": answers}}
    # Claude Code ignores a bare "allow" for a tool that is itself a dialog.
    return {"behavior": "allow", **({"updatedInput": request.given} if prompt.tool == "ExitPlanMode" else {})}
