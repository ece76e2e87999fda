"""What each of the app-server's requests asks a person, and the reply that allows it once or denies it."""

import json
from contextlib import suppress
from typing import Any, NamedTuple, Optional

from ....rules.link.reports import Answer, Prompt, Question
from ....rules.refusal import Refusal
from ....rules.shapes import load

COMMAND = "item/commandExecution/requestApproval"
FILE_CHANGE = "item/fileChange/requestApproval"
_PERMISSIONS = "item/permissions/requestApproval"
_QUESTIONS = "item/tool/requestUserInput"
_ELICITATION = "mcpServer/elicitation/request"
TOOLS = {
    COMMAND: "exec_command",
    FILE_CHANGE: "apply_patch",
    _PERMISSIONS: "request_permissions",
    _QUESTIONS: "request_user_input",
    _ELICITATION: "mcp",
}
# Every other field is shown, so that one which a later Codex adds is never allowed unseen.
_NOT_ASKED = {
    *("threadId", "turnId", "itemId", "approvalId", "elicitationId", "startedAtMs", "commandActions"),
    *("availableDecisions", "proposedExecpolicyAmendment", "proposedNetworkPolicyAmendments"),
    *("isBlocking", "autoResolutionMs", "command", "message"),
}
_EMPTY: tuple[object, ...] = (None, "", [], {})
_DEFAULTS = (("kind", "command"), ("environmentId", "local"), ("mode", "form"))


class Request(NamedTuple):
    """A request that waits for a person. `number` is its JSON-RPC id, which one server never uses twice."""

    number: object
    method: str
    params: dict[str, Any]

    def prompt(self, id: str, changes: Optional[list[dict[str, Any]]]) -> Prompt:
        """Describe it. `changes` are those of a file change, which the request itself leaves out."""
        params = self.params
        lines = [_text(params[name]) for name in ("command", "message") if params.get(name)]
        lines += map(_change, changes or [])
        for each in self._asked():
            options: list[dict[str, Any]] = each.get("options") or []
            lines += [each["question"], *(f"  {one['label']}: {one.get('description')}" for one in options)]
        facts = (fact for fact in params.items() if fact[1] not in _EMPTY and fact not in _DEFAULTS)
        left_out = _NOT_ASKED | {"questions"} if self.method == _QUESTIONS else _NOT_ASKED
        lines += [f"{name}: {_text(value)}" for name, value in facts if name not in left_out]
        tool = f"mcp__{params['serverName']}" if self.method == _ELICITATION else TOOLS[self.method]
        action = {
            FILE_CHANGE: changes,
            COMMAND: params.get("command") or params.get("networkApprovalContext"),
        }
        return Prompt(id, tool, "\n".join(lines), self._questions(), cut=not action.get(self.method, True))

    def reply(self, answer: Answer) -> dict[str, object]:
        """Return the result to send. Raise `Refusal` if this answer cannot be given."""
        if self.method in (COMMAND, FILE_CHANGE):
            return {"decision": "accept" if answer.allow else "decline"}
        if self.method == _PERMISSIONS:
            return {"permissions": self.params["permissions"] if answer.allow else {}, "scope": "turn"}
        if not answer.allow:
            return {"answers": {}} if self.method == _QUESTIONS else {"action": "decline"}
        questions = self._asked()
        if self.params.get("mode") == "openai/userVerification" or any(q.get("isSecret") for q in questions):
            raise Refusal("invalid", "Codex asks for a secret or a proof of identity.", "Use its terminal.")
        if len(answer.answers) != (count := len(self._questions())):
            raise Refusal("invalid", f"Codex asks {count} questions.", "Give one answer for each.")
        if self.method == _QUESTIONS:
            return {"answers": {q["id"]: {"answers": [text]} for q, text in zip(questions, answer.answers)}}
        fields = zip(self._form().items(), answer.answers)
        return {"action": "accept", "content": {name: _value(form, text) for (name, form), text in fields}}

    def _questions(self) -> list[Question]:
        questions = [
            Question(_text(each["question"]), [_text(one["label"]) for one in each.get("options") or ()])
            for each in self._asked()
        ]
        for name, form in self._form().items():
            choices = [True, False] if form.get("type") == "boolean" else form.get("enum", [])
            choices = [*choices, *(each["const"] for each in form.get("oneOf", []))]
            questions.append(Question(_text(form.get("title") or name), [_text(each) for each in choices]))
        return questions

    def _asked(self) -> list[dict[str, Any]]:
        """Return Codex's own questions. Any other request has none, or an answer would allow something."""
        asked: list[dict[str, Any]] = self.params["questions"] if self.method == _QUESTIONS else []
        if len({load(str, each["id"]) for each in asked}) < len(asked):
            raise ValueError("two questions have one id")
        return asked

    def _form(self) -> dict[str, dict[str, Any]]:
        """Return the fields of the form that an MCP server wants filled in."""
        schema: dict[str, Any] = self.params.get("requestedSchema") or {}
        return (self.method == _ELICITATION and schema.get("properties")) or {}


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _change(change: dict[str, Any]) -> str:
    """Show one file's change. For a new or deleted file, Codex gives the content in place of a diff."""
    kind, diff = change["kind"]["type"], change["diff"].removesuffix("\n")
    if sign := {"add": "+", "delete": "-"}.get(kind):
        diff = sign + diff.replace("\n", f"\n{sign}")
    moved = change["kind"].get("move_path")
    return f"{kind} {change['path']}{f' -> {moved}' if moved else ''}\n{diff}"


def _value(form: dict[str, Any], text: str) -> object:
    kind = form.get("type", "string")
    if kind == "string":
        return text
    types = {"boolean": (bool,), "integer": (int,), "number": (int, float), "array": (list,)}
    with suppress(ValueError, RecursionError):
        if type(value := json.loads(text)) in types.get(kind, ()):
            json.dumps(value, allow_nan=False)  # Python reads NaN and 1e999, which Codex could not
            return value
    raise Refusal("invalid", f"The form needs a JSON {kind} in place of {text!r}.", "Answer again.")
