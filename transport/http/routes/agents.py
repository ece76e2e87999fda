"""Agents. `{agent}` is a name, or a label that fits one agent (of `run`, if given)."""

import re
from collections.abc import Callable
from typing import Annotated, Concatenate, ParamSpec

from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from ....rules.authority import Caller
from ....rules.draft import request_key
from ....rules.link.launches import Tail
from ....rules.records import Interrupted, Log
from ....rules.requests import MoveAgent, NewLaunch, Regrant, ResumeAgent, SetRole, StopAgent
from ....rules.roster import Agent, AgentRecord
from ....services import lifecycle, waits
from ....services.interrupts import interrupt
from ....store.agents import joins, launches, turns
from ....store.db.results import UNKEYED, Once
from ....store.db.sql import Transaction
from ....store.roster import member_views, members
from ..call import (
    ADMIN,
    EVERYONE,
    LAUNCH,
    OBSERVE,
    SEND,
    Call,
    InRun,
    Key,
    Wait,
    identify,
)
from ..request_keys import Keyed

P = ParamSpec("P")
_Change = Callable[Concatenate[Transaction, Caller, str, P], None]
_MAX_LAUNCH_BYTES = 2 * 1024 * 1024  # room for a whole environment


def agent_name(request: Call, agent: str, run: str | None, once: Once = UNKEYED) -> str:
    """Resolve a name or label. A repeated request gets its first agent, whoever has the label by now."""
    db = request.controller.db
    return once.recall(db, str) or members.find(db, agent, request.run_filter(run))["name"]


async def change_agent(
    request: Call, agent: str, run: str | None, once: Once, change: _Change[P], *args: P.args, **kw: P.kwargs
) -> AgentRecord:
    """Call a store function on an agent in one keyed write, and return the agent's record."""
    name = agent_name(request, agent, run, once)

    def write(tx: Transaction) -> str:
        change(tx, request.caller, name, *args, **kw)
        return name

    return lifecycle.record(request.controller, await request.controller.write(once(str, write)))


@post("/v1/runs/{run:str}/agents", access=LAUNCH, request_max_body_size=_MAX_LAUNCH_BYTES)
async def launch(
    request: Call, run: FromPath[str], data: JSONBody[NewLaunch], key: Key = None
) -> AgentRecord:
    """Start a command on a node as a new agent. Its grant is tied to the caller's credential."""
    run = request.run_id(run, to_change=True)
    return await lifecycle.launch(request.controller, request.caller, run, request_key(key), data)


@get("/v1/agents", access=OBSERVE)
async def directory(request: Call, q: FromQuery[str | None] = None) -> list[Agent]:
    """The agents of all runs that have not stopped or left."""
    return await request.controller.read(lambda db: member_views.matching(members.active(db), q))


@get("/v1/runs/{run:str}/departures/{agent:str}", access=EVERYONE)
async def wait_for_departure(
    request: Call, run: FromPath[str], agent: FromPath[str], wait: Wait = 0, stalled: FromQuery[bool] = False
) -> Agent | None:
    """The agent, once it is gone and its mail to the caller has arrived. Else null.

    With `stalled`, also once its turn has failed, or has left the caller's question with no answer.
    """
    run = request.run_id(run)
    name = request.name_of(agent, run)
    gone = await waits.departure(request.controller, request.caller, run, name, wait, stalled)
    identify(request)
    return gone


@get("/v1/agents/{agent:str}", access=OBSERVE)
async def get_agent(request: Call, agent: FromPath[str], run: InRun = None) -> AgentRecord:
    """An agent's state, launch, grant and latest refusals."""
    db = request.controller.db
    return launches.view(db, members.find(db, agent, request.run_filter(run)))


@post("/v1/agents/{agent:str}/stop", access=LAUNCH, status_code=200)
async def stop_agent(
    request: Call, agent: FromPath[str], data: JSONBody[StopAgent], once: Keyed, run: InRun = None
) -> AgentRecord:
    """End its processes, drain its outbox and cancel its unread mail. This is final."""
    name = agent_name(request, agent, run, once)
    return await lifecycle.stop(request.controller, request.caller, name, data.reject_waiting, once)


@post("/v1/agents/{agent:str}/park", access=LAUNCH, status_code=200)
async def park_agent(request: Call, agent: FromPath[str], once: Keyed, run: InRun = None) -> AgentRecord:
    """End its processes until it is resumed. Its name, conversation, mail, claims and checkout stay."""
    name = agent_name(request, agent, run, once)
    return await lifecycle.park(request.controller, request.caller, name, once)


@post(
    "/v1/agents/{agent:str}/resume", access=LAUNCH, status_code=200, request_max_body_size=_MAX_LAUNCH_BYTES
)
async def resume_agent(
    request: Call, agent: FromPath[str], data: JSONBody[ResumeAgent], once: Keyed, run: InRun = None
) -> AgentRecord:
    """Run an exited or parked agent's command again, with its name and unread mail."""
    name = agent_name(request, agent, run, once)
    return await lifecycle.resume(request.controller, request.caller, name, data, once)


@post("/v1/agents/{agent:str}/continue", access=SEND, status_code=200)
async def continue_agent(request: Call, agent: FromPath[str], once: Keyed, run: InRun = None) -> AgentRecord:
    """Wake an agent with a notice that tells it to go on, as after a failed turn. It spends no wake."""
    return await change_agent(request, agent, run, once, turns.continue_agent)


@post(
    "/v1/agents/{agent:str}/restart", access=LAUNCH, status_code=200, request_max_body_size=_MAX_LAUNCH_BYTES
)
async def restart_agent(
    request: Call, agent: FromPath[str], data: JSONBody[ResumeAgent], once: Keyed, run: InRun = None
) -> AgentRecord:
    """End an agent's processes and resume it. If it was in a turn or in error, it is told to go on."""
    name = agent_name(request, agent, run, once)
    return await lifecycle.resume(request.controller, request.caller, name, data, once, restart=True)


@post("/v1/agents/{agent:str}/regrant", access=LAUNCH, status_code=200)
async def regrant_agent(
    request: Call, agent: FromPath[str], data: JSONBody[Regrant], once: Keyed, run: InRun = None
) -> AgentRecord:
    """Give a launch a new grant, tied to the caller's credential."""
    return await change_agent(request, agent, run, once, launches.regrant, data.grant_seconds)


@post("/v1/agents/{agent:str}/rebind", access=LAUNCH, status_code=200)
async def rebind_agent(request: Call, agent: FromPath[str], once: Keyed, run: InRun = None) -> AgentRecord:
    """Let direct mail go on into the session that a suspended agent's runtime now has."""
    return await lifecycle.rebind(
        request.controller, request.caller, agent_name(request, agent, run, once), once
    )


@post("/v1/agents/{agent:str}/interrupt", access=LAUNCH, status_code=200)
async def interrupt_agent(request: Call, agent: FromPath[str], once: Keyed, run: InRun = None) -> Interrupted:
    """End the running turn and keep the session. Mail that was queued goes in afterwards."""
    return await interrupt(request.controller, request.caller, agent_name(request, agent, run, once), once)


@post("/v1/agents/{agent:str}/role", access=ADMIN, status_code=200)
async def set_role(
    request: Call, agent: FromPath[str], data: JSONBody[SetRole], once: Keyed, run: InRun = None
) -> AgentRecord:
    """A host receives the run's reports. No role gives authority."""
    return await change_agent(request, agent, run, once, members.set_role, data.role)


@post("/v1/agents/{agent:str}/move", access=ADMIN, status_code=200)
async def move_agent(
    request: Call, agent: FromPath[str], data: JSONBody[MoveAgent], once: Keyed
) -> AgentRecord:
    """Move a joined agent to another run."""
    controller, caller = request.controller, request.caller
    name = await controller.write(
        once(str, lambda tx: joins.move(tx, caller, agent, data.run, data.cancel_unread))
    )
    return lifecycle.record(controller, name)


@post("/v1/agents/{agent:str}/revoke", access=ADMIN, status_code=200)
async def revoke_agent(request: Call, agent: FromPath[str], once: Keyed, run: InRun = None) -> AgentRecord:
    """End a joined agent's tokens, cancel its unread mail and take it out of its run."""
    return await change_agent(request, agent, run, once, joins.revoke)


@get("/v1/agents/{agent:str}/logs", access=LAUNCH)
async def get_logs(
    request: Call,
    agent: FromPath[str],
    run: InRun = None,
    lines: Annotated[int, QueryParameter(ge=1, le=100_000)] = 200,
) -> Log:
    """The end of its log or terminal. That may show secrets, so it takes the `launch` scope."""
    name = agent_name(request, agent, run)
    text = await lifecycle.ask_node(request.controller, name, Tail(name, lines))
    return Log(re.sub(r"\x1b\[[0-9;]*m", "", text))  # colours would only show as escapes
