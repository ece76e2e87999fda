"""The entries that a team's agents were launched from, and how a team differs from its run."""

import shlex
from dataclasses import replace

import msgspec

from ...rules.engines import OPTIONS
from ...rules.records import Run
from ...rules.refusal import Refusal
from ...rules.work import team_plans
from ...rules.work.team import AgentEntry, Step, Team, TeamPlan
from ...rules.work.team_checks import Mistakes
from ..db import models
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import members
from ..runs import runs
from . import launches

_ENTRY = models.Entry
_OF_RUN = Statement(_ENTRY.select(_ENTRY.label, _ENTRY.options).where(_ENTRY.run == slot("run")))
_PUT = Statement(_ENTRY.insert(**slots("run", "label", "options")).on_conflict_replace())
_ADOPTED = "null"  # in place of the options of an entry, if there was one, that was lost with a hub
_RECORDED = ("node", "headless", "brief", "takes_tasks", "may_launch", "accept_inbound", "restart", *OPTIONS)


def launched(db: Session, run: str) -> list[Row]:
    """Return the run's launched agents that have not ended for good."""
    return [row for row in members.present(db, run) if row["kind"] == "launched"]


def remember(tx: Transaction, run: str, team: Team) -> None:
    """Store the entry of each label that nobody holds, ahead of its launch, or that an adopted agent does."""
    runs.check_open(runs.by_id(tx, run))
    held, stored = {row["label"] for row in members.present(tx, run)}, _stored(tx, run, team)
    for label, (_, entry) in team_plans.entries(team).items():
        if kept := stored.get(label) if label in held else entry:
            tx.change(_PUT, run=run, label=label, options=msgspec.json.encode(kept).decode())


def mark_adopted(tx: Transaction, run: str, label: str) -> None:
    """Let the recovered agent with this label stand for a team's entry of that label."""
    tx.change(_PUT, run=run, label=label, options=_ADOPTED)


def _stored(db: Session, run: str, team: Team) -> dict[str, AgentEntry]:
    """Return, by label, the entries that the run's agents were launched from."""
    wanted, stored = team_plans.entries(team), dict[str, AgentEntry]()
    holders = {it["label"]: it for it in launched(db, run)}
    for label, options in db.rows(_OF_RUN, run=run):
        if options != _ADOPTED:
            stored[label] = msgspec.json.decode(options, type=AgentEntry)
        elif label in wanted and label in holders:
            stored[label] = _as_launched(wanted[label][1], holders[label])
    return stored


def _as_launched(entry: AgentEntry, row: Row) -> AgentEntry:
    """Return an entry with the options that the agent's launch record shows. Its program is resolved."""
    record, arguments = launches.record_of(row), entry.command[1:]
    is_same = record.command[len(record.command) - len(arguments) :] == arguments
    return replace(
        entry,
        command=entry.command if is_same else record.command,
        prompt=record.task,
        may_wake=bool(row["may_wake"]),
        **{key: getattr(record, key) for key in _RECORDED},
    )


def plan(db: Session, team: Team, mistakes: Mistakes) -> TeamPlan:
    """Compare a team with its run. A label that the team cannot have goes into `mistakes`."""
    found, wanted = runs.open_named(db, team.run), team_plans.entries(team)
    run: str = found["id"] if found else ""
    stored, present = _stored(db, run, team), launched(db, run)
    # A spawned agent may have taken the label of an entry that was stopped.
    holders = {it["label"]: it for it in present if it["label"] in stored and not it["spawned_by"]}
    steps: list[Step] = []
    for label, (key, entry) in wanted.items():
        if holder := holders.get(label):
            steps.append(_step(holder, stored[label], entry))
            with mistakes.at(key):
                _check_not_stopping(holder)
        else:
            steps.append(Step("launch", label, entry.node, entry.command))
            with mistakes.at(key):
                members.check_label(db, run, label)
    for row in present:
        if row["label"] not in wanted:
            is_removed = row["label"] in holders
            steps.append(_step_for(row, resume=bool(row["parking"]) and not is_removed, removed=is_removed))
    if not found:
        return replace(team_plans.plan_without_hub(team), steps=steps)
    for step in steps:
        step.spawned.extend(it["name"] for it in present if step.name and it["spawned_by"] == step.name)
    view = runs.view(db, found)
    settings = _settings(team, view)
    code = team_plans.confirmation(team, steps, settings)
    has, unapplied = view.repository, _unapplied(team, view)
    notes = (team_plans.sandbox_notes(has.check, has.setup) if has else []) + unapplied
    return TeamPlan(team.run, run, steps, settings, notes, code, has, bool(unapplied))


def _check_not_stopping(row: Row) -> None:
    if row["state"] == "stopping":
        cause = f"{members.known_as(row)} is still stopping, and has its label until then."
        raise Refusal("name-taken", cause, f"See `runbus agent show {row['name']}`.")


def _step(row: Row, before: AgentEntry, now: AgentEntry) -> Step:
    changed = [
        key.removesuffix("_seconds")
        for key, value in vars(now).items()
        if key != "count" and value != getattr(before, key)
    ]
    resume = bool(row["parking"]) or (row["state"] == "exited" and not changed)
    return replace(_step_for(row, resume=resume), changed=changed)


def _step_for(row: Row, *, resume: bool, removed: bool = False) -> Step:
    action = "resume" if resume and row["state"] != "stopping" else "keep"
    return Step(action, row["label"], row["node"], launches.record_of(row).command, row["name"], [], removed)


def _settings(team: Team, run: Run) -> list[str]:
    """Describe the changes to the run's settings. A cap that the team leaves out stays."""
    pairs = {
        "wake": (run.wakes.by_default, team.wake),
        "max_tokens": (run.usage.max_tokens, team.max_tokens),
        "max_cost": (run.usage.max_cost, team.max_cost),
    }
    return [
        f"{key} from {_as_written(old)} to {_as_written(new)}"
        for key, (old, new) in pairs.items()
        if new not in (None, old)
    ]


def _as_written(value: object) -> str:
    return str(value).lower().removesuffix(".0")


def _unapplied(team: Team, run: Run) -> list[str]:
    """Name the repository's settings in which the team differs from its run."""
    has = run.repository
    differs = {"repo": bool(has) != (team.repo is not None)}
    if has and team.repo is not None:
        differs |= {"check": has.check != team.check, "setup": has.setup != team.setup}
        differs["check_timeout"] = has.check_seconds != team.check_seconds
    if keys := [key for key, it in differs.items() if it]:
        remedy = team_plans.FIXED_REMEDY if differs["repo"] else _setting(team, keys)
        return [f"Changed since the run was made: {', '.join(keys)}. {remedy}"]
    return []


def _setting(team: Team, keys: list[str]) -> str:
    """Give the command that sets these keys to the team's values."""
    values = {"check": team.check or "", "setup": team.setup or "", "check_timeout": f"{team.check_seconds}s"}
    flags = " ".join(f"--{key.replace('_', '-')} {shlex.quote(values[key])}" for key in keys)
    return f"Apply that with `runbus run set {team.run} {flags}`."
