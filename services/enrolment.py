"""Adding, logging in to and adopting a node, with SSH's questions relayed to the operator."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

import msgspec

from ..actors.greeting import AddedSince, greet
from ..actors.link import Prompter, Route
from ..actors.node import Connect
from ..actors.spool import Diverged
from ..rules.authority import Caller
from ..rules.records import Adoption, Login, Node, Prompt
from ..rules.refusal import Refusal
from ..rules.requests import AdoptNode, NewNode, NodeLogin
from ..store.db.sql import Transaction
from ..store.roster import nodes
from ..store.roster.adoption import hold
from . import adoption
from .controller import Controller

_ANSWER_SECONDS = 300

Save = Callable[[Transaction, str, str | None], None]
Outcome = tuple[Node, Adoption | None]
Connector = Callable[[Prompter], Coroutine[Any, Any, Outcome]]


class _Conversation:
    def __init__(self, connect: Connector) -> None:
        self.id = secrets.token_hex(8)
        self._prompts = asyncio.Queue[Prompt]()
        self._answers = asyncio.Queue[str | None]()
        self.task = asyncio.create_task(connect(self._ask))

    async def step(self) -> Login:
        """Wait for SSH's next question, or for the login's end."""
        prompt = asyncio.create_task(self._prompts.get())
        try:
            await asyncio.wait([prompt, self.task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            prompt.cancel()
        return (
            Login(self.id, None, *self.task.result()) if self.task.done() else Login(self.id, prompt.result())
        )

    def answer(self, answer: str | None) -> None:
        self._answers.put_nowait(answer)

    async def _ask(self, prompt: Prompt) -> str | None:
        self._prompts.put_nowait(prompt)
        try:
            return await asyncio.wait_for(self._answers.get(), _ANSWER_SECONDS)
        except TimeoutError:
            return None


class Enrolment:
    """The logins under way. The operator's answers, which may be passwords, are never stored."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._open: dict[str, _Conversation] = {}
        self._adopting = asyncio.Lock()

    async def add(self, caller: Caller, request: NewNode) -> Login:
        name = request.name
        nodes.check_new(self._controller.db, name)
        route = Route(
            request.target,
            request.identity,
            request.ssh_config,
            request.agent_socket,
            request.node_dir,
            request.python,
        )
        return await self._begin(
            name, route, request.fingerprint, lambda tx, saved, key: nodes.add(tx, caller, name, saved, key)
        )

    async def login(self, caller: Caller, name: str, request: NodeLogin) -> Login:
        route = msgspec.json.decode(nodes.find_live(self._controller.db, name)["route"], type=Route)
        pins = {} if request.repin else route.pins
        route = replace(route, agent_socket=request.agent_socket or route.agent_socket, pins=pins)
        action = "node.repin" if request.repin else "node.login"
        return await self._begin(
            name,
            route,
            request.fingerprint,
            lambda tx, saved, key: nodes.reroute(tx, caller, action, name, saved, key),
        )

    async def adopt(self, caller: Caller, name: str, request: AdoptNode) -> Login:
        nodes.find_live(self._controller.db, name)
        return await self._converse(lambda ask: self._adopt(caller, name, request, ask))

    async def answer(self, login: str, answer: str | None) -> Login:
        if login not in self._open:
            raise Refusal(
                "unknown-login", "The login ended before this answer came.", "Run the command again."
            )
        self._open[login].answer(answer)
        return await self._open[login].step()

    async def _begin(self, name: str, route: Route, fingerprint: str | None, save: Save) -> Login:
        return await self._converse(lambda ask: self._connect(name, route, fingerprint, save, ask))

    async def _converse(self, connect: Connector) -> Login:
        conversation = _Conversation(connect)
        self._open[conversation.id] = conversation

        def forget(task: "asyncio.Task[Outcome]") -> None:
            del self._open[conversation.id]
            if not task.cancelled():
                task.exception()  # an operator who walked away is no fault to log

        conversation.task.add_done_callback(forget)
        return await conversation.step()

    async def _connect(
        self, name: str, route: Route, fingerprint: str | None, save: Save, ask: Prompter
    ) -> Outcome:
        controller = self._controller
        link = await controller.dialer.dial(route, ask, fingerprint)
        saved = msgspec.json.encode(replace(route, pins=link.pins)).decode()
        try:
            info = await greet(link, name, controller.write)
            await controller.write(lambda tx: save(tx, saved, link.fingerprint))
            await (await controller.start_node(name)).ask(Connect((link, info)))
        except BaseException as error:
            link.close()
            if isinstance(error, Refusal) and error.code == "diverged":  # it is kept, to be adopted
                await controller.write(lambda tx: save(tx, saved, link.fingerprint))
                if isinstance(error, AddedSince):  # as a restore holds the nodes that it knows
                    await controller.write(lambda tx: hold(tx, name))
                await (await controller.start_node(name)).ask(Diverged(error))
            raise
        return nodes.get(controller.db, name), None

    async def _adopt(self, caller: Caller, name: str, request: AdoptNode, ask: Prompter) -> Outcome:
        controller = self._controller
        async with self._adopting:  # one at a time, since each builds on what the last has recovered
            actor = await controller.node(name)
            if (node := nodes.find(controller.db, name))["state"] != "diverged" and not node["to_adopt"]:
                return nodes.get(controller.db, name), adoption.recorded(controller, name)
            route = msgspec.json.decode(node["route"], type=Route)
            route = replace(route, agent_socket=request.agent_socket or route.agent_socket)
            link, kept = await controller.dialer.dial(route, ask), False
            try:
                adopter = adoption.Adopter(controller, caller, name, link)
                if not request.confirm:
                    return nodes.get(controller.db, name), await adopter.plan()
                done, info = await adopter.adopt()
                saved = msgspec.json.encode(route).decode()
                await controller.write(lambda tx: nodes.set_route(tx, name, saved, node["fingerprint"]))
                await actor.ask(Connect((link, info)))
                kept = True
            finally:
                if not kept:
                    link.close()
        return nodes.get(controller.db, name), done
