"""Bringing a team up and down. Each step can be repeated, so two calls at once start nothing twice."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..actors.node import CallNode, CatchUp
from ..rules.authority import Access, Caller
from ..rules.draft import new_key
from ..rules.link.checkouts import is_preparing
from ..rules.link.launches import NO_PROGRAM_REMEDY, NO_WORKSPACE_REMEDY
from ..rules.refusal import Refusal
from ..rules.requests import ChangeWakes, NewLaunch, NewRun, ResumeAgent
from ..rules.roster import AgentRecord
from ..rules.work import team_plans
from ..rules.work.team import LEAD, LaunchOptions, Step, Team, TeamPlan, TeamState, TeamUp
from ..rules.work.team_checks import Mistakes, check_team
from ..rules.work.templates import Template
from ..rules.work.usage import ChangeCaps
from ..store.agents import grants, launches, teams
from ..store.agents import templates as stored_templates
from ..store.db import topics
from ..store.db.sql import Transaction
from ..store.roster import members, nodes
from ..store.runs import repositories, runs
from . import lifecycle, templates
from .controller import Controller

_PREPARE_SECONDS = 480  # within the time that a client waits for `up`
_LAUNCH_REMEDIES = {"command": NO_PROGRAM_REMEDY, "workspace": NO_WORKSPACE_REMEDY}
_FILE_REMEDIES = {
    "command": 'Install it there, give its absolute path in `command`, or set env = ["PATH"].',
    "workspace": "Create it there, or name another in `workspace`.",
}


async def plan(controller: Controller, caller: Caller, request: TeamUp) -> TeamPlan:
    """Return what `up` would do, or refuse with every mistake that hub and nodes can find."""
    db, team, mistakes = controller.db, request.team, Mistakes()
    check_team(team, request.env, mistakes)
    mistakes.refuse()
    launches.check_env(ResumeAgent(request.env, request.local_env))
    await _catch_up(controller, team.run)
    made = teams.plan(db, team, mistakes)
    if not made.run_id:
        with mistakes.at("run"):
            check = partial(runs.check_new, name=team.run, limit=controller.limits.runs)
            await controller.room.retrying(partial(controller.read, check))
        if runs.open_named(db, team.run):  # another call made it meanwhile
            return await plan(controller, caller, request)
    has_repository = repositories.exists(db, made.run_id) if made.run_id else team.repo is not None

    async def check_place(key: str, node_key: str, node: str, options: LaunchOptions) -> None:
        launch = _launch(request, options, node, None)
        checkout = has_repository and not launch.workspace
        with mistakes.at(f"{key}.grant"):
            grants.for_launch(db, caller, made.run_id or "", launch)
        with mistakes.at(f"{key}.{node_key}"):
            address = await controller.node(node)
            try:
                await address.ask(CallNode(launches.resolve_of(launch, checkout)))
            except Refusal as refusal:
                if refusal.code == "node-down" and node_key == "nodes" and made.run_id:
                    return None  # it may have the template already, which `templates.put` judges
                if not (option := {"no-program": "command", "no-workspace": "workspace"}.get(refusal.code)):
                    if field := lifecycle.engine_field(launch, refusal):
                        return mistakes.add(f"{key}.{field}", refusal.message, refusal.code)
                    raise
                cause = refusal.message.removesuffix(_LAUNCH_REMEDIES[option])
                mistakes.add(f"{key}.{option}", cause + _FILE_REMEDIES[option], refusal.code)

    entries = team_plans.entries(team)
    missing = dict(entries[it.label] for it in made.steps if it.action == "launch" and it.label)
    await asyncio.gather(
        *(check_place(key, "node", it.node, it) for key, it in missing.items()),
        *(
            check_place(f"templates.{key}", "nodes", node, it)
            for key, it in team.templates.items()
            for node in dict.fromkeys(it.nodes)
        ),
    )
    mistakes.refuse()
    stored_templates.check(db, _templates(request), team.max_spawns)
    if made.run_id and (names := stored_templates.differing(db, made.run_id, _templates(request))):
        note = f"These templates are new, changed or removed, for spawns from now on: {', '.join(names)}."
        return replace(made, notes=[*made.notes, note])
    return made


async def up(controller: Controller, caller: Caller, request: TeamUp) -> TeamState:
    """Make the run if need be, launch the entries that are missing, and let parked agents go on."""
    made, team = await plan(controller, caller, request), request.team
    if not team_plans.covers(request.confirmation, made.confirmation):
        cause = "Nothing was started, because the plan has changed since it was shown."
        raise Refusal("unconfirmed", cause, "Look at it again, and confirm that.")
    if made.settings or not made.run_id:
        Access("send").check(caller)
    run = made.run_id or await _create_run(controller, caller, team)

    def prepare(tx: Transaction) -> None:
        teams.remember(tx, run, team)
        if made.settings:
            runs.change_wakes(tx, caller, run, ChangeWakes(by_default=team.wake))
        if made.settings and (team.max_tokens or team.max_cost):
            runs.change_caps(tx, caller, run, ChangeCaps(team.max_tokens, team.max_cost))

    await controller.write(prepare)
    await templates.put(controller, caller, run, _templates(request), team.max_spawns)
    steps = {it.label or it.name or "": _take(controller, caller, run, request, it) for it in made.steps}
    return _state(controller, run, await _side_by_side(steps), [])


async def down(controller: Controller, caller: Caller, run: str) -> TeamState:
    """Park every launched agent of a run. One commit asks for all, so an interruption leaves none out."""

    def begin(tx: Transaction) -> list[str]:
        runs.check_open(runs.by_id(tx, run))
        names = [row["name"] for row in teams.launched(tx, run) if row["state"] != "stopping"]
        for name in names:
            launches.park(tx, caller, name)
        return names

    notes: list[str] = []

    async def park(name: str) -> None:
        agent = await lifecycle.park(controller, caller, name)
        if agent.detail != lifecycle.record(controller, name).detail:  # its work was not all saved
            notes.append(f"{agent.label or name}: {agent.detail}")

    failed = await _side_by_side({name: park(name) for name in await controller.write(begin)})
    if joined := [
        it["label"] or it["name"] for it in members.present(controller.db, run) if it["kind"] == "joined"
    ]:
        notes.append(f"Agents that joined by themselves are not parked: {', '.join(joined)}.")
    return _state(controller, run, failed, notes)


async def _catch_up(controller: Controller, run: str) -> None:
    """Wait for the nodes' word on a run's agents. A controller that has just started has only its old one."""
    found = runs.open_named(controller.db, run)
    rows = teams.launched(controller.db, found["id"]) if found else []

    async def hear(node: str) -> None:
        with suppress(Refusal):  # the plan says what a node that is down means for the team
            address = await controller.node(node)
            await address.ask(CatchUp([it["name"] for it in rows if it["node"] == node]))

    await asyncio.gather(*map(hear, {it["node"] for it in rows}))


async def _create_run(controller: Controller, caller: Caller, team: Team) -> str:
    if team.repo is not None:
        cause = f"repo: There is no run {team.run} yet, and the hub cannot read your clone."
        raise Refusal("unknown-run", cause, "Create the run with its repository first, as `runbus up` does.")
    try:
        return (
            await controller.create_run(caller, NewRun(team.run, team.wake, team.max_tokens, team.max_cost))
        ).id
    except Refusal:
        if found := runs.open_named(controller.db, team.run):  # another call made it meanwhile
            return found["id"]
        raise


async def _take(controller: Controller, caller: Caller, run: str, request: TeamUp, step: Step) -> None:
    """Take one step, and wait for its agent's checkout and set-up. Refuse if its command never ran."""
    agent = await _start(controller, caller, run, request, step)
    name, is_new = agent.name, step.action != "keep" or agent.state == "starting"

    def is_prepared() -> bool:
        row = members.find(controller.db, name)
        return row["node_state"] != "connected" or not is_preparing(row["state"], row["detail"])

    with suppress(TimeoutError):
        async with asyncio.timeout(_PREPARE_SECONDS):
            while not is_prepared():
                await controller.signals.until(is_prepared, _PREPARE_SECONDS, topics.AGENTS)
                await lifecycle.started(controller, name)
    agent = lifecycle.record(controller, name)
    if is_new and agent.state == "exited" and agent.exit_code is None and agent.detail:
        raise Refusal("launch-failed", agent.detail)


async def _start(
    controller: Controller, caller: Caller, run: str, request: TeamUp, step: Step
) -> AgentRecord:
    """Launch or resume a step's agent, and wait until it is ready or says what it waits for."""
    _, entry = team_plans.entries(request.team).get(step.label or "", (None, None))
    try:
        if entry and step.action == "launch":
            return await lifecycle.launch(
                controller, caller, run, new_key(), _launch(request, entry, step.node, step.label)
            )
        if step.name and step.action == "resume":
            values = _values(request, lifecycle.record(controller, step.name), entry)
            return await lifecycle.resume(controller, caller, step.name, values)
    except Refusal as refusal:
        if refusal.code not in ("name-taken", "not-exited"):  # else another call took this step first
            raise
    return await lifecycle.started(
        controller, step.name or members.find(controller.db, step.label or "", run)["name"]
    )


def _values(request: TeamUp, agent: AgentRecord, entry: LaunchOptions | None) -> ResumeAgent:
    """Return today's values of the variables that an agent has, if the team describes it."""
    if not (options := entry or request.team.templates.get(agent.template or "")):
        return ResumeAgent()
    return ResumeAgent({it: request.env[it] for it in options.env if it in agent.env}, request.local_env)


async def _side_by_side(steps: Mapping[str, Awaitable[None]]) -> dict[str, str]:
    """Run all steps to their ends, and return the messages of those that were refused."""
    failed: dict[str, str] = {}

    async def attempt(who: str) -> None:
        try:
            await steps[who]
        except Refusal as refusal:
            failed[who] = refusal.message

    await asyncio.gather(*map(attempt, steps))
    return failed


def _state(controller: Controller, run: str, failed: dict[str, str], notes: list[str]) -> TeamState:
    db = controller.db
    agents = [launches.view(db, row) for row in teams.launched(db, run)]
    return TeamState(runs.by_id(db, run)["name"], run, agents, failed, notes)


def _launch(request: TeamUp, options: LaunchOptions, node: str, label: str | None) -> NewLaunch:
    has_lead = label != LEAD and LEAD in team_plans.entries(request.team)
    is_local = node == nodes.LOCAL
    return replace(
        options.launch(node, label, LEAD if has_lead else None),
        env={name: request.env[name] for name in options.env},
        local_env=request.local_env if is_local else None,
        default_workspace=request.default_workspace if is_local else None,
    )


def _templates(request: TeamUp) -> dict[str, Template]:
    return {
        key: Template(
            _launch(request, it, nodes.LOCAL if nodes.LOCAL in it.nodes else it.nodes[0], None), it.nodes
        )
        for key, it in request.team.templates.items()
    }
