"""Agents, as an operator sees them."""

import shlex

from ..rules.roster import Agent, AgentRecord
from ..rules.states import FINAL
from .output import Paint, facts, hint, passage, say, table
from .words import clock, relative, state


def show_agents(agents: list[Agent], run: str | None) -> None:
    """With no `run`, each row names its own."""
    table(
        ["run", "agent", "label", "state", "node", "detail"],
        (
            [None if run else it.run, it.name, it.label, state(it.state), it.node or f"({it.kind})", _why(it)]
            for it in agents
        ),
        empty=f"No agents. Start one with `runbus launch --run {run or 'RUN'} --node local -- COMMAND`.",
    )


def headline(agent: Agent) -> None:
    label = f" ({agent.label})" if agent.label else ""
    node = f" on {agent.node}" if agent.node else ""
    why = _why(agent)
    say(Paint(agent.name, "bold"), label, node, ": ", state(agent.state), why and f", {why}")


def show_record(agent: AgentRecord) -> None:
    headline(agent)
    grant = agent.grant
    facts(
        {
            "run": f"{agent.run} ({agent.run_id})",
            "command": shlex.join(agent.command),
            "workspace": agent.workspace,
            "runs": ("headless" if agent.headless else "in tmux") if agent.command else None,
            "environment": ", ".join(agent.env),
            "grant": grant and (grant.problem or f"by {grant.by}, expires {relative(grant.expires)}"),
            "outbox waits": agent.waiting and Paint(agent.waiting, "yellow"),
            "unresolved mail": str(agent.unresolved),
        }
    )
    for rejection in agent.rejects:
        say(clock(rejection.ts), "  ", Paint("host-rejected", "red"), f"  {rejection.id}  {rejection.code}")
        passage(rejection.message)


def show_started(agent: AgentRecord) -> None:
    headline(agent)
    if agent.state == "unknown":
        hint(f"It may be running. `runbus agent show {agent.name}` tells once the node has answered.")
    elif agent.headless or agent.state == "exited":
        hint(f"Its output: runbus agent logs {agent.name}")
    else:
        hint(f"Its terminal: runbus agent terminal {agent.name}")


def show_stopped(agent: AgentRecord) -> None:
    headline(agent)
    if agent.state != "stopping":
        return
    if agent.waiting:
        passage(f"Its outbox is held: {agent.waiting}")
        hint(f"To refuse those items and finish: runbus agent stop {agent.name} --reject-waiting")
    elif not agent.reachable:
        hint(f"The stop goes on when {agent.node} is connected again. See `runbus node list`.")
    else:
        hint(f"The node is still at it. `runbus agent show {agent.name}` tells when it is done.")


def _why(agent: Agent) -> str:
    reasons = [
        None if agent.exit_code is None else f"exit code {agent.exit_code}",
        None if agent.reachable or not agent.node or agent.state in FINAL else "its node is not connected",
        agent.detail,
    ]
    return ", ".join(filter(None, reasons))
