"""Prints agents for an operator."""

import shlex

from ...client import Client
from ...rules import names
from ...rules.engines import is_queued
from ...rules.refusal import Refusal
from ...rules.roster import Agent, AgentRecord, Turn, renewal
from ...rules.states import FINAL, GONE
from ...rules.text.phrases import being, seconds_since, sentence, span
from .output import Paint, facts, hint, passage, say, table
from .words import clock, presence, relative, shortened, state


def show_agents(agents: list[Agent], run: str | None) -> None:
    """Print a table of agents. It has a run column if `run` is None."""
    labels: dict[str | None, str] = {it.name: it.label or it.name for it in agents}
    last = ["purpose", "last turn", "detail"]
    table(
        ["run", "label", "agent", "state", "presence", "role", "node", "spawned by", *last],
        (
            [
                *(
                    None if run else it.run,
                    it.label,
                    it.name,
                    state(it.shown_state),
                    _doing_if_begun(it),
                ),
                *(it.role, it.node or f"({it.kind})", labels.get(it.spawned_by, it.spawned_by)),
                shortened(it.profile.purpose or "", 40),
                *(it.last_turn and _last_turn(it.last_turn, 40), _why(it)),
            ]
            for it in agents
        ),
        empty=f"No agents. Start one with `runbus launch{f' --run {run}' if run else ''} -- COMMAND`.",
    )
    for it in agents:
        if it.older_tool:
            hint(f"{known_as(it)} runs an older tool. {renewal(it)}")


def doing(agent: Agent) -> Paint:
    """Return the agent's presence, with the age of the turn that keeps it busy."""
    shown = presence(agent.presence)
    if agent.presence == "busy" and agent.turn_began:
        return Paint(f"busy for {span(seconds_since(agent.turn_began))}", shown.style)
    return shown


def _doing_if_begun(agent: Agent) -> Paint | None:
    return None if agent.parked or is_queued(agent.state, agent.detail) else doing(agent)


def no_turn(agent: Agent) -> str:
    """Return what stands for the last turn of an agent that has reported no end of one."""
    return "none yet" if agent.turns_known else "unknown"


def known_as(agent: Agent) -> str:
    return names.known_as(agent.name, agent.label, agent.run)


def look_up(client: Client, name: str) -> str:
    """Return `known_as` for a name. An operator's name or a remote address stays as it is."""
    try:
        return known_as(client.agent(name))
    except Refusal:
        return name


def sleeps(agent: Agent) -> bool:
    """Whether the agent is idle, and direct mail can wake it."""
    return agent.direct and agent.presence == "idle"


def headline(agent: Agent) -> None:
    """Print one line with the agent's name, node and state, and the reasons for that state."""
    node = f" on {agent.node}" if agent.node else ""
    now = Paint(being(agent.shown_state), state(agent.shown_state).style)
    code = "" if agent.exit_code is None else f", with exit code {agent.exit_code}"
    why = "".join(f" {sentence(reason)}" for reason in _reasons(agent))
    say(Paint(known_as(agent), "bold"), node, " ", now, code, ".", why)


def show_record(agent: AgentRecord) -> None:
    headline(agent)
    grant, turn, error = agent.grant, agent.last_turn, agent.error
    facts(
        {
            "run": f"{agent.run} ({agent.run_id})",
            "role": agent.role,
            "presence": _doing_if_begun(agent),
            "last turn": _last_turn(turn) if turn else no_turn(agent),
            "limit ends": error and error.retry_at and relative(error.retry_at),
            "last call": agent.seen and relative(agent.seen),
            **vars(agent.profile),
            "adapter": _adapter(agent),
            "tool": agent.renewal and Paint(f"older than the hub's. {agent.renewal}", "yellow"),
            "spawned by": agent.spawned_by and f"{agent.spawned_by}, from the template {agent.template}",
            "may wake": "yes" if agent.may_wake else None,
            "lead": agent.lead,
            "takes tasks": "yes" if agent.takes_tasks else None,
            "may launch": ", ".join(f"{most} {template}" for template, most in agent.may_launch.items()),
            "command": shlex.join(agent.command),
            "workspace": agent.workspace,
            "runs": _engine(agent) if agent.command else None,
            "sbatch": agent.sbatch,
            "image": agent.container,
            "container options": agent.container_args,
            "container" if agent.container else "job": agent.job,
            "restart": agent.restart if agent.restart != "never" else None,
            "next try": agent.restarts_at and relative(agent.restarts_at),
            "environment": ", ".join(agent.env),
            "grant": grant and (grant.problem or f"by {grant.by}, expires {relative(grant.expires)}"),
            "outbox waits": agent.waiting and Paint(agent.waiting, "yellow"),
            "unresolved mail": str(agent.unresolved),
        }
    )
    if agent.brief:
        say(Paint("Its brief:", "dim"))
        passage(agent.brief)
    if (said := error or turn) and said.words:
        say(Paint("Its runtime said:" if said.failure else "Its last words:", "dim"))
        passage(said.words)
    for rejection in agent.rejects:
        say(clock(rejection.ts), "  ", Paint("host-rejected", "red"), f"  {rejection.id}  {rejection.code}")
        passage(rejection.message)
    if agent.state == "suspended":
        hint(f"To let direct mail into its new session: runbus agent rebind {agent.name}")
    elif agent.presence == "error":
        hint(f"Once that is put right: runbus agent continue {agent.name}")
    elif agent.node and (agent.presence == "approval" or agent.state == "starting"):
        _point_to_dialog(agent)


def show_started(agent: AgentRecord) -> None:
    headline(agent)
    if agent.state == "unknown":
        who = "its job can be asked about" if agent.job else "the node has answered"
        hint(f"It may be running. `runbus agent show {agent.name}` tells once {who}.")
    elif agent.state == "starting":
        _point_to_dialog(agent)
    elif agent.state == "exited" and agent.exit_code:
        hint(f"To see why: {watch_command(agent)}")
        hint(f"Before you launch it again: runbus agent stop {agent.name}")
    else:
        if _fell_back(agent):
            hint(f"It is inbox-only: it can read its mail, but the {agent.adapter} adapter cannot wake it.")
        hint(f"To watch it: {watch_command(agent)}")


def show_restarted(agent: AgentRecord) -> None:
    """Print a restart that worked. The error of an earlier turn is no fault of it."""
    kept = "" if agent.adapter in (None, "generic") else ", with its conversation"
    say("Restarted ", Paint(known_as(agent), "bold"), f"{kept}.")
    if agent.error:
        say("It is told to go on, and shows its earlier error until a turn succeeds.")
    hint(f"To watch it: {watch_command(agent)}")


def show_parked(agent: AgentRecord) -> None:
    headline(agent)
    if agent.parked:
        hint(f"To let it go on: runbus agent resume {agent.name}")
    elif agent.parking and not agent.reachable:
        hint(f"It may still run, until {agent.node} is connected again. See `runbus node list`.")
    elif agent.parking:
        hint(f"Its node has not confirmed it. `runbus agent show {agent.name}` tells when it has.")


def fate_of_spawned(spawned: list[str]) -> str:
    """Say what an agent's stop does to the agents that it spawned, and what to do about each."""
    name = spawned[0] if len(spawned) == 1 else "NAME"
    return (
        f"The agents that it spawned ({', '.join(spawned)}) run on after its stop, but their grants end,"
        " so they can send no mail and change no task."
        f" Then keep each with `runbus agent regrant {name}`, or end it with `runbus agent stop {name}`."
    )


def show_stopped(agent: AgentRecord) -> None:
    headline(agent)
    if agent.state != "stopping":
        return
    if agent.waiting:
        passage(f"Its outbox is held: {agent.waiting}")
        hint(f"To refuse those items and finish: runbus agent stop {agent.name} --reject-waiting")
    elif not agent.reachable:
        hint(f"It may still run, and stops only if {agent.node} connects again. See `runbus node list`.")
    else:
        hint(f"The node is still at it. `runbus agent show {agent.name}` tells when it is done.")


def show_continued(agent: AgentRecord) -> None:
    say(f"A notice that tells {known_as(agent)} to continue is on its way.")
    if agent.presence in ("unreachable", "away"):
        passage("It is cut off, and gets the notice once it is heard from again.", "yellow")
    hint(f"To see how its turn goes: runbus agent show {agent.name}")


def _last_turn(turn: Turn, words: int = 0) -> str:
    """Say how and when a turn ended, with up to `words` characters of its words."""
    said = f": {shortened(turn.words, words)}" if turn.words and words else ""
    return f"{turn.outcome} {relative(turn.ended)}{said}"


def _reasons(agent: Agent) -> list[str]:
    cut_off = not agent.reachable and agent.node and agent.state not in FINAL
    return list(filter(None, ["its node is not connected" if cut_off else None, agent.detail]))


def _why(agent: Agent) -> str:
    code = [] if agent.exit_code is None else [f"exit code {agent.exit_code}"]
    return "; ".join([*code, *_reasons(agent), *(["older tool"] if agent.older_tool else [])])


def _engine(agent: AgentRecord) -> str:
    how = "headless" if agent.headless else "in tmux"
    if agent.container:
        return f"{how}, in a container" + (f" of {agent.container_engine}" if agent.container_engine else "")
    return how if agent.sbatch is None else f"{how}, in a Slurm job"


def _point_to_dialog(agent: AgentRecord) -> None:
    if is_queued(agent.state, agent.detail):
        hint("It takes mail meanwhile.")
        advise_on_queue(agent.name)
    elif watch_command(agent) not in (agent.detail or ""):
        hint(f"To see what it waits for: {watch_command(agent)}")


def advise_on_queue(name: str) -> None:
    hint(
        "A queued job keeps its options, even through a restart. If Slurm's reason will not pass,"
        f" run `runbus agent stop {name}`, and launch or spawn a new agent with others."
    )


def watch_command(agent: AgentRecord) -> str:
    return f"runbus agent {'logs' if agent.headless or agent.state == 'exited' else 'terminal'} {agent.name}"


def _fell_back(agent: AgentRecord) -> bool:
    """Whether its runtime lacks what the adapter needs. The agent's `detail` then says what."""
    return agent.adapter not in (None, "generic") and not agent.direct and agent.state not in GONE


def _adapter(agent: AgentRecord) -> str:
    if agent.direct:
        return agent.adapter or "its own MCP server"
    return f"{agent.adapter or 'none'}, inbox-only"
