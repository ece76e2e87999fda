"""The operator's calls for nodes and their logins."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Optional, cast

from ...rules.records import (
    Adoption,
    Login,
    Node,
    Prompt,
)
from ...rules.refusal import Refusal
from ...rules.requests import (
    AdoptNode,
    NewNode,
    NodeLogin,
    PromptAnswer,
)
from ...rules.shapes import load
from ..mail import route
from .calls import Calls

Prompter = Callable[[Prompt], Optional[str]]

_ADOPT_SECONDS = 3600  # it may fetch many files


class NodeCalls(Calls):
    def add_node(self, request: NewNode, ask: Optional[Prompter] = None) -> Node:
        return self._answer_prompts(self._post("nodes", body=request), ask)

    def login(self, node: str, request: Optional[NodeLogin] = None, ask: Optional[Prompter] = None) -> Node:
        return self._answer_prompts(self._post("nodes", node, "login", body=request or NodeLogin()), ask)

    def adopt(self, node: str, request: AdoptNode, ask: Optional[Prompter] = None) -> Adoption:
        """Plan the adoption of a diverged node or, with `confirm`, do it."""
        return cast(
            Adoption,
            self._converse(
                self._post("nodes", node, "adopt", body=request, patience=_ADOPT_SECONDS), ask
            ).adoption,
        )

    def nodes(self) -> list[Node]:
        return load(list[Node], self._get("nodes"))

    def remove_node(self, node: str) -> Node:
        return load(Node, self.channel.call("DELETE", route("nodes", node)))

    def _answer_prompts(self, step: Any, ask: Optional[Prompter]) -> Node:
        return cast(Node, self._converse(step, ask).node)

    def _converse(self, step: Any, ask: Optional[Prompter]) -> Login:
        while True:
            login = load(Login, step)
            if login.node:
                return login
            try:
                answer = ask(login.prompt) if ask and login.prompt else None
            except BaseException:
                with suppress(Refusal):  # or the hub would hold the connection open for an answer
                    self._post("logins", login.id, body=PromptAnswer())
                raise
            step = self._post("logins", login.id, body=PromptAnswer(answer), patience=_ADOPT_SECONDS)
