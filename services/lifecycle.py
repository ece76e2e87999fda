"""Launching, parking, resuming and stopping agents: ask for the change, then wait to see how far it gets."""

import asyncio
from dataclasses import replace
from typing import TypeVar

from ..actors.base import Address
from ..actors.context import DEADLINE
from ..actors.link import Screen
from ..actors.node import CallNode, LaunchAgent, OpenScreen, ResumeLaunch
from ..rules.authority import Caller
from ..rules.link.launches import NO_PROGRAM_REMEDY, NO_WORKSPACE_REMEDY, Rebind
from ..rules.link.wire import Op
from ..rules.mail import TRANSFERRING
from ..rules.names import known_as
from ..rules.refusal import Refusal
from ..rules.requests import NewLaunch, ResumeAgent
from ..rules.roster import AgentRecord
from ..rules.text.phrases import being
from ..store.agents import launches, wake_claims, workspaces
from ..store.db import audit, topics
from ..store.db.results import UNKEYED, Once
from ..store.db.sql import Transaction
from ..store.roster import member_views, members, nodes
from ..store.runs import blockers
from .code import saving
from .controller import Controller

R = TypeVar("R")

# The refusals of `ask_node` after which the node may have acted all the same.
IN_DOUBT = ("link-lost", "unavailable", "node-error", "internal", "outcome-unknown")
# What a node may lack for a launch: the request's field, the node's words, and the same without flags.
_LACKING = {
    "no-program": ("command", NO_PROGRAM_REMEDY, "Install it there, give its absolute path, or set PATH."),
    "no-workspace": ("workspace", NO_WORKSPACE_REMEDY, "Create it there, or name another."),
    "no-tmux": ("headless", "with --headless", "with no terminal"),
}


def record(controller: Controller, name: str) -> AgentRecord:
    return launches.view(controller.db, members.find(controller.db, name))


async def launch(
    controller: Controller, caller: Caller, run: str, key: str, request: NewLaunch
) -> AgentRecord:
    if request.node != nodes.LOCAL:
        request = replace(request, local_env=None)  # only `env` crosses to another machine
    name = launches.recall(controller.db, caller, run, key, request)
    if not name:
        node = await controller.node(request.node)
        resolve = launches.resolve_in(controller.db, run, request)
        try:
            name = await node.ask(LaunchAgent(caller, run, key, request, resolve))
        except Refusal as refusal:
            _word_for_forms(request, refusal)
            raise
    return await _settled(controller, name, "starting")


def _word_for_forms(request: NewLaunch, refusal: Refusal) -> None:
    """Add the field and the plain message to a node's refusal of a launch."""
    if refusal.code in _LACKING:
        refusal.field, remedy, plain = _LACKING[refusal.code]
        refusal.plain = refusal.message.replace(remedy, plain)
    else:
        refusal.field = refusal.field or engine_field(request, refusal)


def engine_field(request: NewLaunch, refusal: Refusal) -> str:
    """Return the option that a refusal is about, or "" unless the launch's engine made it."""
    if refusal.code == "node-down" or refusal.code in IN_DOUBT:
        return ""
    return next((name for name in ("sbatch", "container") if getattr(request, name) is not None), "")


async def started(controller: Controller, name: str) -> AgentRecord:
    """Wait for a start that someone else asked for, as `launch` does for its own."""
    return await _settled(controller, name, "starting")


async def resume(
    controller: Controller,
    caller: Caller,
    name: str,
    request: ResumeAgent,
    once: Once = UNKEYED,
    *,
    restart: bool = False,
) -> AgentRecord:
    """Start an exited or parked agent again. With `restart`, one that runs is ended first."""
    if not once.recall(controller.db, str):
        launches.check_env(request)
        from_shell = launches.record_of(launches.find(controller.db, name)).from_shell
        local_env = request.local_env if from_shell else None
        await (await _node_of(controller, name)).ask(
            ResumeLaunch(caller, name, request.env, local_env, once, restart)
        )
    return await _settled(controller, name, "starting")


async def park(controller: Controller, caller: Caller, name: str, once: Once = UNKEYED) -> AgentRecord:
    """End an agent's processes until it is resumed, and save its work. A node that is down does so later."""

    def begin(tx: Transaction) -> str:
        launches.park(tx, caller, name)
        return name

    def is_over() -> bool:
        member = members.find(controller.db, name)
        is_down = member["node_state"] not in ("connected", "connecting")
        return is_down or member_views.shown_state(member) != "parking"

    had_exited = record(controller, name).state == "exited"
    await controller.write(once(str, begin))
    await controller.signals.until(is_over, DEADLINE, topics.AGENTS)
    agent = record(controller, name)
    return await _saved(controller, agent, again=had_exited) if agent.parked else agent


async def stop(
    controller: Controller, caller: Caller, name: str, reject_waiting: bool, once: Once = UNKEYED
) -> AgentRecord:
    def begin(tx: Transaction) -> str:
        launches.begin_stop(tx, caller, name, reject_waiting)
        return name

    await controller.write(once(str, begin))
    if is_stopping := record(controller, name).state == "stopping":
        await _node_of(controller, name)
    agent = await _settled(controller, name, "stopping")
    return await _saved(controller, agent, again=not is_stopping) if agent.state == "stopped" else agent


async def _saved(controller: Controller, agent: AgentRecord, *, again: bool) -> AgentRecord:
    """Wait for the save of an agent whose processes have ended, and say in `detail` what it left out."""
    # With the wait for the processes, this stays within a client's time-out.
    why = await saving.try_saving(controller, agent.name, again=again, seconds=DEADLINE / 2)
    return replace(agent, detail=f"{why} Its checkout is kept: see `runbus status`.") if why else agent


async def stop_all(controller: Controller, caller: Caller, names: list[str], *, reject_waiting: bool) -> None:
    """Stop these agents in parallel, and refuse with `run-busy` unless all have stopped."""
    await asyncio.gather(*(stop(controller, caller, name, reject_waiting) for name in names))
    unfinished = [
        blockers.to_stopping(row) or f"{members.known_as(row)}: its node is still at it."
        for name in names
        if (row := members.current(controller.db, name))
    ]
    blockers.refuse("run-busy", "Some agents are still stopping. Run this again once they have:", unfinished)


async def rebind(controller: Controller, caller: Caller, name: str, once: Once = UNKEYED) -> AgentRecord:
    agent = record(controller, name)
    if once.recall(controller.db, str):
        return agent
    if agent.state != "suspended":
        raise Refusal(
            "not-suspended",
            f"{known_as(name, agent.label, agent.run)} {being(agent.state)}.",
            "Only a suspended agent needs rebinding.",
        )
    process = await ask_node(controller, name, Rebind(name)) if agent.node else None

    def bound(tx: Transaction) -> str:
        if process:
            launches.observe(tx, name, process)
        elif member := members.current(tx, name):
            wake_claims.rebind(tx, member)
        audit.record(tx, caller, "agent.rebind", name)
        tx.topics.add(topics.mailbox(name))
        return name

    await controller.write(once(str, bound))
    return record(controller, name)


async def ask_node(controller: Controller, name: str, op: Op[R]) -> R:
    """Send one request to an agent's node."""
    return await (await _node_of(controller, name)).ask(CallNode(op))


async def open_screen(controller: Controller, name: str, request: OpenScreen) -> Screen:
    return await (await _node_of(controller, name)).ask(request)


async def _node_of(controller: Controller, name: str) -> Address:
    return await controller.node(launches.find(controller.db, name)["node"])


async def _settled(controller: Controller, name: str, state: str) -> AgentRecord:
    """Return the agent's record once it has left `state`, is held up or unreachable, or time is up."""

    def look() -> bool:
        agent = record(controller, name)
        detail = members.find(controller.db, name)["detail"]  # the record's also tells of a failed turn
        held_up = detail or (state == "stopping" and agent.waiting not in (None, TRANSFERRING))
        return agent.state != state or bool(held_up) or not agent.reachable

    await controller.signals.until(look, DEADLINE, topics.AGENTS)
    others = workspaces.sharers(controller.db, launches.record_of(launches.find(controller.db, name)))
    return replace(record(controller, name), shares_workspace=[each.agent for each in others])
