"""The operator's calls for nodes and their logins."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Optional

from ...rules.records import (
    Login,
    Node,
    Prompt,
)
from ...rules.refusal import Refusal
from ...rules.requests import (
    NewNode,
    NodeLogin,
    PromptAnswer,
)
from ...rules.shapes import load
from ..mail import route
from .calls import Calls

Prompter = Callable[[Prompt], Optional[str]]


class NodeCalls(Calls):
    def add_node(self, request: NewNode, ask: Optional[Prompter] = None) -> Node:
        return self._answer_prompts(self._post("nodes", body=request), ask)

    def login(self, node: str, request: Optional[NodeLogin] = None, ask: Optional[Prompter] = None) -> Node:
        return self._answer_prompts(self._post("nodes", node, "login", body=request or NodeLogin()), ask)

    def nodes(self) -> list[Node]:
        return load(list[Node], self._get("nodes"))

    def remove_node(self, node: str) -> Node:
        return load(Node, self.channel.call("DELETE", route("nodes", node)))

    def _answer_prompts(self, step: Any, ask: Optional[Prompter]) -> Node:
        while True:
            login = load(Login, step)
            if login.node:
                return login.node
            try:
                answer = ask(login.prompt) if ask and login.prompt else None
            except BaseException:
                with suppress(Refusal):  # or the hub would hold the connection open for an answer
                    self._post("logins", login.id, body=PromptAnswer())
                raise
            step = self._post("logins", login.id, body=PromptAnswer(answer))
