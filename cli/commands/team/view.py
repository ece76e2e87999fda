"""Prints a team's plan, its agents as they come up, and what then needs the user."""

import shlex
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ....client import Client
from ....rules.engines import is_queued
from ....rules.link.checkouts import is_preparing
from ....rules.refusal import Refusal
from ....rules.roster import AgentRecord
from ....rules.text.phrases import being, sentence
from ....rules.work.team import LaunchOptions, Step, Team, TeamPlan, TeamState
from ....rules.work.team_plans import entries
from ...ui.agent_view import advise_on_queue, fate_of_spawned, headline, watch_command
from ...ui.output import Paint, hint, passage, say, wants_json

_PROGRESS_SECONDS = 1


def show_plan(team: Team, plan: TeamPlan, *, has_hub: bool) -> None:
    """Print a plan. With --json it goes to stderr, where the question is asked."""
    lines: list[str] = []
    if not has_hub:
        lines.append("start the controller, which alone knows whether this run and its agents exist")
    if not plan.run_id:
        when = "" if has_hub else "if it is new, "
        of = f", from {team.base or 'HEAD'} of {team.repo}" if team.repo else ""
        lines.append(f"{when}create the run{of}, with wakes {'on' if team.wake else 'off'}")
        lines += [f"copy {name} into each checkout" for name in team.copy]
        lines += [f"set {key} to {cap}" for key in ("max_tokens", "max_cost") if (cap := getattr(team, key))]
    lines += [f"change {setting}" for setting in plan.settings]
    wanted = entries(team)
    for step in plan.steps:
        command = _how(wanted[step.label][1]) if step.action == "launch" and step.label else ""
        action = step.action if has_hub else "launch, resume or keep"
        lines.append(f"{action} {step.label or step.name} on {step.node}{command}")
    for key, it in team.templates.items():
        lines.append(f"let agents spawn {key} on {', '.join(it.nodes)}{_how(it)}")
    say("The plan for ", Paint(plan.run, "bold"), ":", err=wants_json())
    for line in lines:
        say("  ", line, err=wants_json())
    for note in (*plan.notes, *differences(plan)):
        say(Paint(note, "yellow"), err=wants_json())


def _how(options: LaunchOptions) -> str:
    """Return the end of a plan's line: the job or container, if there is one, and the command."""
    where, flags = "", options.sbatch or options.container_args
    if options.container:
        where = f", in a container of {options.container}"
    elif options.sbatch is not None:
        where = ", in a Slurm job"
    return f"{where}{f' ({flags})' if flags else ''}: {shlex.join(options.command)}"


def differences(plan: TeamPlan) -> list[str]:
    return [_difference(step) for step in plan.steps if step.changed or step.removed]


def _difference(step: Step) -> str:
    stop = f"`runbus agent stop {step.name}`"
    then = f" {fate_of_spawned(step.spawned)}" if step.spawned else ""
    if step.removed:
        return f"{step.label} was removed from the file, and is left as it is. To end it: {stop}.{then}"
    changed = f"{step.label} has changed in the file ({', '.join(step.changed)}), and keeps its old settings."
    return f"{changed} To replace it with a new agent: {stop}, then `runbus up`.{then}"


@contextmanager
def showing_agents(client: Client, run: str) -> Generator[set[str]]:
    """Print each of the run's agents as it is set up and gets ready. Yield the names printed as ready."""
    shown, lock, ended, after = set[str](), threading.Lock(), threading.Event(), client.last_event()

    def follow() -> None:
        with suppress(Refusal, OSError):  # the command's own request reports it
            own = Client()
            for event in own.stream_events(after, run):
                if ended.is_set():
                    return
                if event.kind == "agent" and event.state == "ready":
                    agent = own.agent(event.subject)
                    with lock:
                        is_fine = agent.state == "ready" and not agent.detail  # a reason is told at the end
                        if is_fine and not ended.is_set() and agent.name not in shown:
                            shown.add(agent.name)
                            headline(agent)

    def show_progress() -> None:
        """Print the steps that take a while. They have no events."""
        told = set[tuple[str, str | None]]()
        with suppress(Refusal, OSError):
            own = Client()
            while not ended.wait(_PROGRESS_SECONDS):
                for it in own.agents(run):
                    with lock:
                        is_news = (it.name, it.detail) not in told and not ended.is_set()
                        if is_news and is_preparing(it.state, it.detail):
                            told.add((it.name, it.detail))
                            headline(it)

    if not wants_json():
        for target in (follow, show_progress):
            threading.Thread(target=target, daemon=True).start()
    try:
        yield shown
    finally:
        with lock:
            ended.set()


def needs(state: TeamState) -> list[str]:
    """Say what needs the user after `up`, each with its command."""
    found = [f"{who} was not started. {why} Then repeat `runbus up`." for who, why in state.failed.items()]
    others = [it for it in state.agents if (it.label or it.name) not in state.failed]
    return found + [f"{it.label or it.name} {need}" for it in others if (need := _need(it))]


def _need(agent: AgentRecord) -> str | None:
    why = f" {sentence(agent.detail)}" if agent.detail else ""
    look = "" if watch_command(agent) in why else f" See `{watch_command(agent)}`."
    if agent.parked or agent.parking:
        return None
    if not agent.reachable:
        return f"is cut off, since {agent.node} is not connected. See `runbus node list`."
    if is_preparing(agent.state, agent.detail) or is_queued(agent.state, agent.detail):
        return None
    if agent.state == "starting":
        return f"is not ready yet.{why or ' It may wait at a login or trust dialog.'}{look}"
    if agent.state == "exited":
        again = " The hub will start it again." * bool(agent.restarts_at)
        return None if agent.exit_code == 0 else f"has failed.{why}{again}{look}"
    if agent.presence == "approval":
        return f"waits for an approval. See `runbus approvals --run {agent.run}`."
    if agent.grant and agent.grant.problem:
        return f"cannot send. {agent.grant.problem}"
    if agent.state != "ready" or agent.error or agent.detail:
        return f"{being(agent.state)}.{why} See `runbus agent show {agent.name}`."
    return None


def show_up(team: Team, plan: TeamPlan, state: TeamState, shown: set[str]) -> None:
    for agent in state.agents:
        if agent.name not in shown or agent.state != "ready":
            need = state.failed.get(agent.label or agent.name) or _need(agent) or ""
            is_told_below = agent.detail and sentence(agent.detail) in need
            headline(replace(agent, detail=None) if is_told_below else agent)
    if queued := [it.name for it in state.agents if is_queued(it.state, it.detail)]:
        advise_on_queue(queued[0] if len(queued) == 1 else "NAME")
    if found := needs(state):
        say(Paint("This needs you:", "bold"))
        for need in found:
            passage(need, "yellow", indent="  ")
    elif plan.leaves_changes or differences(plan):
        say(Paint("No agent needs you now. For what was not applied from the file, see above.", "yellow"))
    else:
        say("Nothing needs you now.")
    if not plan.run_id and "lead" in entries(team) and not any(it.prompt for it in team.agents.values()):
        send = f"runbus send --run {team.run} --to lead{' --direct' * entries(team)['lead'][1].has_adapter}"
        hint(f"The file has no `prompt`. To give work: `{send} TEXT`.")
    if not found:
        hint("To follow the work: `runbus console`. To park the team: `runbus down`.")


def show_down(state: TeamState) -> None:
    for agent in state.agents:
        headline(agent)
    for note in (*state.notes, *(f"{who}: {why}" for who, why in state.failed.items())):
        say(Paint(note, "yellow"))
    if waiting := [it.label or it.name for it in state.agents if it.parking]:
        say(Paint(f"These may still run, until their nodes confirm: {', '.join(waiting)}.", "yellow"))
    hint("To let the team go on: `runbus up`.")
