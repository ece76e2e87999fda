"""OpenCode's permission prompts and questions, its sub-agents' too. Its server takes the first answer."""

import json
import time
from contextlib import suppress
from typing import Literal, Optional

from ....rules.link.reports import Answer, Prompt, PromptClosed, Question, Report
from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import read_text
from ..adapter import StartContext
from .api import MALFORMED, Api, Json

_FILE = "prompts.json"
_How = Literal["taken", "elsewhere"]


class Prompts:
    """The prompts whose end the bridge has not yet stored are listed in a file, for the next bridge."""

    def __init__(self, context: StartContext) -> None:
        self._context = context
        self._listed: dict[str, _How] = json.loads(read_text(f"{context.folder}/{_FILE}") or "{}")
        self._open: dict[str, Prompt] = {}
        self._closed: set[str] = set()
        self._stored: set[str] = set()
        self._is_asking = False
        self._reports: list[Report] = []

    def any_open(self) -> bool:
        return self._is_asking

    def look(self, api: Api, is_working: bool) -> None:
        asked: dict[str, Prompt] = {}
        requests: list[Json] = []
        for path in ("/permission", "/question") if is_working else ():
            with suppress(TypeError):
                requests += api.call("GET", path)
        self._is_asking = bool(requests)
        for request in requests:
            with suppress(*MALFORMED):
                id = str(request["id"])
                asked[id] = self._open.get(id) or _prompt(api, id, request)
        ids = [id for id in (*self._listed, *asked) if id not in self._stored]
        self._save({id: self._listed.get(id, "elsewhere") for id in ids})
        now = time.time()
        for id in [id for id in self._listed if id not in asked and id not in self._closed]:
            self._reports.append(Report(f"{id}:closed", now, closed=PromptClosed(id, self._listed[id])))
        self._reports += [Report(id, now, prompt=asked[id]) for id in asked if id not in self._open]
        self._open, self._closed = asked, self._listed.keys() - asked.keys()

    def reports(self) -> list[Report]:
        reports, self._reports, self._stored = self._reports, [], self._closed
        return reports

    def answer(self, api: Api, answer: Answer) -> bool:
        if answer.prompt not in self._open:
            self.look(api, True)
        if not (prompt := self._open.get(answer.prompt)):
            return False
        # A denial with no text would end the turn, and leave queued mail unanswered.
        denial = f"An operator denied this. {answer.reason or ''}".strip()
        if prompt.questions:
            texts = answer.answers if answer.allow else [denial] * len(prompt.questions)
            kind, body = "question", {"answers": [[text] for text in texts]}
        else:
            kind = "permission"
            body = {"reply": "once"} if answer.allow else {"reply": "reject", "message": denial}
        try:
            api.call("POST", f"/{kind}/{prompt.id}/reply", body)
        except Refusal:
            self.look(api, True)
            if prompt.id in self._open:
                raise
            return False
        self._listed[prompt.id] = "taken"
        with suppress(OSError):
            self._context.write(_FILE, encode(self._listed))
        return True

    def _save(self, listed: dict[str, _How]) -> None:
        if listed != self._listed:
            self._context.write(_FILE, encode(listed))
            self._listed = listed


def _prompt(api: Api, id: str, request: Json) -> Prompt:
    if "questions" in request:
        questions: list[Question] = []
        lines: list[str] = []
        for each in request["questions"]:
            options: list[Json] = each.get("options", [])
            questions.append(Question(str(each["question"]), [str(option["label"]) for option in options]))
            lines += [questions[-1].text, *(f"- {o['label']}: {o.get('description', '')}" for o in options)]
        return Prompt(id, "question", "\n".join(lines), questions)
    tool, facts = str(request["permission"]), {**request.get("metadata", {})}
    given = None if "diff" in facts else _tool_input(api, request)  # a diff is all of an edit
    facts = {**(given or {}), **facts}
    if tool == "bash" and facts.keys() - {"description", "timeout"} == {"command"}:
        return Prompt(id, tool, str(facts["command"]))
    if tool == "edit" and facts.keys() == {"filepath", "diff"}:
        return Prompt(id, tool, f"{facts['filepath']}\n{facts['diff']}")
    shown = {"patterns": request.get("patterns"), "input": facts}
    is_unknown = given is None and not facts and request.get("patterns") == ["*"]
    return Prompt(id, tool, json.dumps(shown, ensure_ascii=False, indent=1), cut=is_unknown)


def _tool_input(api: Api, request: Json) -> Optional[Json]:
    """Return the arguments of the call that asks, since the request for an MCP tool holds none of them."""
    with suppress(Refusal, *MALFORMED):
        path = f"/session/{request['sessionID']}/message/{request['tool']['messageID']}"
        for _ in range(20):  # it may ask a moment before it stores them
            for part in api.call("GET", path)["parts"]:
                if part.get("callID") == request["tool"]["callID"] and part["state"]["status"] != "pending":
                    return {**part["state"]["input"]}
            time.sleep(0.025)
    return None
