"""A run's team at a glance: what each agent works on, what holds it up, and what it has used."""

from dataclasses import dataclass, replace

from ...rules.authority import Caller
from ...rules.limits import Limits
from ...rules.names import known_as
from ...rules.roster import Agent
from ...rules.states import FINAL
from ...rules.work.concerns import Concern
from ...rules.work.landings import Landing
from ...rules.work.usage import ModelUsage
from ..db.sql import Session
from ..roster import member_views, members
from ..runs import landings, saves, tasks, usage
from . import concern_rows, concerns, task_links

_LANDINGS = 8


@dataclass(frozen=True)
class Teammate:
    """An agent, its concerns, the first tasks that it has claimed, and its usage of each model.

    `unlanded` counts the files in which it had unlanded changes at its last save.
    """

    agent: Agent
    concerns: list[Concern]
    tasks: list[task_links.TaskLink]
    usage: list[ModelUsage]
    unlanded: int


@dataclass(frozen=True)
class Glance:
    """A run's agents: first those with a concern, then those that work. `ended` counts those left out.

    `concerns` are the others of the run, and those of its agents' nodes. `tasks` counts tasks by state, and
    `landings` are the newest.
    """

    team: list[Teammate]
    ended: int
    concerns: list[Concern]
    tasks: dict[str, int]
    landings: list[Landing]


def gather(db: Session, caller: Caller, limits: Limits, run: str) -> Glance:
    rows = members.rows_of_run(db, run)
    agents = [member_views.view(row) for row in rows if row["state"] not in FINAL]
    needs = _concerns(db, limits, run, {it.node for it in agents})
    used: dict[str, list[ModelUsage]] = {it.name: [] for it in agents}
    for it in usage.by_model(db, run):
        used.get(it.agent, []).append(it)
    unlanded = {row["agent"]: row["changed"] for row in saves.of_run(db, run)}
    team = [
        Teammate(
            agent,
            [_beside(agent, it) for it in needs if it.agent == agent.name],
            task_links.claimed_by(db, agent.name),
            used[agent.name],
            unlanded.get(agent.name, 0),
        )
        for agent in agents
    ]
    return Glance(
        sorted(team, key=_order),
        len(rows) - len(agents),
        [it for it in needs if it.agent not in used],
        tasks.counts(db, run),
        landings.page(db, caller, run, 0, _LANDINGS, newest=True),
    )


def _concerns(db: Session, limits: Limits, run: str, nodes: set[str | None]) -> list[Concern]:
    survey = concerns.survey_hub(db, limits)
    survey.found = {
        key: words
        for key, words in survey.found.items()
        if key.run == run or (key.kind == "node" and key.subject in nodes)
    }
    return concern_rows.identified(db, survey)


def _beside(agent: Agent, concern: Concern) -> Concern:
    """Shorten a concern for its agent's own row, which already says who and where."""
    who = known_as(agent.name, agent.label, agent.run)
    cause = f"It{concern.cause.removeprefix(who)}" if concern.cause.startswith(f"{who} ") else concern.cause
    return replace(concern, cause=cause.replace(who, agent.label or agent.name))


def _order(it: Teammate) -> tuple[bool, bool, str]:
    """An agent with a task keeps its place between its turns."""
    works = bool(it.tasks) or it.agent.presence == "busy"
    return not it.concerns, not works, it.agent.label or it.agent.name
