"""Recovering the agents that were launched, resumed, parked or stopped beyond the hub. Safe to repeat."""

import re
from dataclasses import replace

import msgspec

from ...rules.authority import Caller
from ...rules.link.adoption import HeldLaunch, Surveyed
from ...rules.link.launches import LaunchRecord
from ...rules.names import check_name, known_as
from ...rules.refusal import Refusal, quote, quote_path
from ...rules.requests import NewLaunch
from ...rules.retention import Confirmed
from ...rules.states import FINAL
from ..agents import children, grants, launches, parking, restarts, teams
from ..db import audit, hub, topics
from ..db.models import Identity, Launch, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..mail import notices
from ..retention import archives, losses
from ..roster import adoption, gaps, identities, members, newcomers
from ..runs import repositories, runs, saves

_THIS = Launch.name == slot("name")
_ADD = Statement(
    Launch.insert(**slots("name", "run", "node", "instance", "record", "granted_by", "credential", "expires"))
)
_CATCH_UP = Statement(
    Launch.update(attempt=slot("attempt"), started=slot("attempt"), exit_code=None).where(_THIS)
)
_SET_RECORD = Statement(Launch.update(**slots("record")).where(_THIS))
_WRITE_OFF = Statement(Launch.update(**slots("write_off")).where(_THIS))
_CLAIM = Statement(Identity.update(kind="launched", **slots("machine")).where(Identity.name == slot("name")))
_RUN = Statement(Run.select().where(Run.id == slot("run")))

_RUN_ID = "run-[0-9a-f]{12}"
_NOTICE = (
    "The hub was restored from an earlier state. Your name, mail and workspace are as they were. What was "
    "done to tasks since then is lost, so check the task list, and claim or finish yours again. Ask again "
    "for a landing whose outcome you have not seen. Message ids are longer from now on."
)


def live_on(db: Session, node: str) -> dict[str, Row]:
    return {row["name"]: row for row in launches.on_node(db, node)}


def changes(db: Session, node: str, found: Surveyed) -> list[str]:
    """Describe how the node's agents differ from the hub's."""
    known, lines = {row["name"]: row for row in launches.unarchived_on(db, node)}, list[str]()
    for held in found.launches:
        row, record = known.get(held.record.agent), held.record
        news = {
            "launched": not row,
            "resumed": row and held.process.attempt > row["attempt"],
            "parked": held.parked and not held.stopped and not (row and row["parking"]),
            "stopped": held.stopped and not (row and row["state"] in ("stopping", *FINAL)),
        }
        if words := " and ".join(word for word, holds in news.items() if holds):
            lines.append(f"{known_as(record.agent, record.label, record.run)}, {words} since")
    return lines


def absent(db: Session, node: str, found: Surveyed) -> dict[str, str]:
    """Describe, by name, the hub's agents for which the node has no spool."""
    held, lines = {each.record.agent for each in found.launches}, dict[str, str]()
    for name, row in live_on(db, node).items():
        who = members.describe(db, name)
        if name in found.archived:
            lines[name] = (
                f"{who} was archived since. That archive has its later mail and work, so its unread mail is "
                f"written off here. Finish the run again: `runbus run finish {row['run']} --archive DIR`."
            )
        elif name in held or not row["started"] or row["state"] == "stopping":
            continue
        elif row["state"] == "exited":
            lines[name] = (
                f"{who} has no spool on {node}. `runbus up` or `runbus agent resume {name}` starts it with "
                "its mail and its saved work, in a new conversation."
            )
        else:
            lines[name] = (
                f"{who} was running, and has no readable spool on {node}. If that is gone for good, "
                f"it cannot go on: run `runbus agent stop {name}`."
            )
    return lines


def recover(tx: Transaction, caller: Caller, node: str, found: Surveyed) -> None:
    """Bring the node's launches up to date, and list those that cannot be."""
    gaps.forget_runless(tx, node)
    live = live_on(tx, node)
    for name, text in absent(tx, node, found).items():
        gaps.note(tx, node, live[name]["run"], f"spool {name}", text)
        if name in found.archived:
            tx.change(_WRITE_OFF, name=name, write_off=archives.ARCHIVED_SINCE)
            members.move(tx, live[name]["run"], name, "lost", text)
            children.ended(tx, live[name]["run"], name)
            losses.write_off_mail(tx, caller, live[name], Confirmed(True, archives.ARCHIVED_SINCE))
    known = {row["name"] for row in launches.unarchived_on(tx, node)}
    # Those that have stopped come first, since their labels may have passed on; then parents.
    for held in sorted(found.launches, key=lambda it: (not it.stopped, it.record.template is not None)):
        name = held.record.agent
        outcome = tx.attempt(lambda tx, it=held: _recover_one(tx, caller, node, it, it.record.agent in known))
        if isinstance(outcome, Refusal):
            text = f"The agent {quote(name)} and its mail stay on the node. {outcome.message}"
            gaps.note(tx, node, None, f"agent {node} {name}", text)
        elif isinstance(outcome, Exception):
            raise outcome
    for name in found.unreadable:
        gaps.note(tx, node, None, f"agent {node} {name}", f"The launch record of {quote(name)} is damaged.")
    _account_for_runners(tx, node, found)
    tx.topics.update((topics.AGENTS, topics.RUNS))


def _account_for_runners(tx: Transaction, node: str, found: Surveyed) -> None:
    """Reserve the names of processes that have no launch, so that they keep the node diverged no longer."""
    live = live_on(tx, node)
    for runner in found.runners:
        name = check_name(runner.agent, "an agent")
        if name in live:
            if live[name]["attempt"] < runner.attempt < 2**31:
                tx.change(_CATCH_UP, name=name, attempt=runner.attempt)
        elif runner.pid > 1:
            if not identities.find(tx, name):
                identities.add(tx, name, "launched", node)
            text = f"{name} runs on {node}, off the bus. End it there with `kill -s HUP -- -{runner.pid}`."
            gaps.note(tx, node, None, f"runner {node} {name}", text)


def _recover_one(tx: Transaction, caller: Caller, node: str, held: HeldLaunch, is_known: bool) -> None:
    name, attempt = held.record.agent, held.process.attempt
    if not 0 <= attempt < 2**31:
        raise Refusal("bad-node", "The number of its attempt does not fit.")
    if not is_known:
        _add(tx, caller, node, held)
    if (launch := launches.find(tx, name))["state"] in FINAL:
        return
    gaps.fill(tx, f"spool {name}")
    restarts.set_go_on(tx, name, None)  # the later state may have told it
    if attempt > launch["attempt"] or (attempt and not is_known):
        record = replace(launches.record_of(launch), env=held.record.env)
        tx.change(_SET_RECORD, name=name, record=msgspec.json.encode(record).decode())
        tx.change(_CATCH_UP, name=name, attempt=attempt)
        parking.end(tx, launch)
        members.move(tx, launch["run"], name, "starting")
    if held.stopped and launch["state"] != "stopping":
        launches.begin_stop(tx, caller, name, False)
    elif held.parked and launch["state"] != "stopping":
        launches.park(tx, caller, name)
    elif held.process.presence == "approval":
        text = f"{members.describe(tx, name)} waits at a prompt. If no request shows it, interrupt it."
        gaps.note(tx, node, None, f"prompt {name}", text)


def _add(tx: Transaction, caller: Caller, node: str, held: HeldLaunch) -> None:
    record = replace(held.record, node=node)
    name, run = check_name(record.agent, "an agent"), record.run_id
    _claim_name(tx, name, node)
    open_run(tx, caller, node, record)
    if record.repository and not repositories.exists(tx, run):
        text = (
            f"The repository of the run {record.run} is not recovered, so {name} cannot land. "
            f"Its work is only in {quote_path(record.workspace)} on {node}, and no archive will hold it: "
            "`git fetch` it from there, and make a new run."
        )
        gaps.note(tx, node, run, f"repository {name}", text)
        record = replace(record, repository=None, run_has_repository=False)
    elif record.repository and record.repository != repositories.require(tx, runs.by_id(tx, run)).id:
        raise Refusal("bad-node", "Its checkout is of another repository than its run's.")
    record = replace(record, label=_free_label(tx, node, held))
    newcomers.enrol(tx, run, name, record.label, "starting", direct=record.adapter != "generic")
    if record.label and not record.template and not held.stopped:
        teams.mark_adopted(tx, run, record.label)
    parent = members.current(tx, record.lead or "") if record.template else None
    is_child = parent and parent["kind"] == "launched" and parent["run"] == run and not grants.lapse(parent)
    granter = Caller(record.lead or "", "launched", run=run) if is_child else caller
    tx.insert(
        _ADD,
        name=name,
        run=run,
        node=node,
        instance=hub.facts(tx)["instance"],
        record=msgspec.json.encode(record).decode(),
        **grants.for_launch(tx, granter, run, NewLaunch()),
    )
    audit.record(tx, caller, "agent.adopt", name, f"on {node}")


def _claim_name(tx: Transaction, name: str, node: str) -> None:
    """Add the identity, or take over the one that stood for the sender of another node's mail."""
    if identities.is_free(tx, name):
        identities.add(tx, name, "launched", node)
    elif gaps.is_open(tx, f"sender {name}") and not members.called(tx, name, None):
        tx.change(_CLAIM, name=name, machine=node)
        gaps.fill(tx, f"sender {name}")
    else:
        raise Refusal("name-taken", "This hub knows someone else by that name.")


def is_new_run(db: Session, run: str) -> bool:
    """Tell whether this is the id of a run that the hub has never had."""
    return bool(re.fullmatch(_RUN_ID, run)) and not (db.row(_RUN, run=run) or archives.find(db, run))


def open_run(tx: Transaction, caller: Caller, node: str, record: LaunchRecord) -> None:
    """Make a launch's run if the hub lacks it, and refuse if it is closed."""
    run = record.run_id
    if found := tx.row(_RUN, run=run):
        return runs.check_open(found)
    if not re.fullmatch(_RUN_ID, run):
        raise Refusal("bad-node", "Its run's id does not fit.")
    name = f"{record.run[:60]}-{run[4:]}" if runs.open_named(tx, record.run) else record.run
    runs.add(tx, name, run=run)
    audit.record(tx, caller, "run.create", run, name)
    text = f"The run {name} was made since. Its settings are lost: it has no caps, and waking is off."
    return gaps.note(tx, node, run, f"run {run}", text)


def _free_label(tx: Transaction, node: str, held: HeldLaunch) -> str | None:
    """Return the agent's label if it can have it. One that is stopping gives it up."""
    record = held.record
    for holder in members.called(tx, record.label or "", record.run_id):
        if holder["state"] == "stopping" and holder["label"] == record.label:
            members.relabel(tx, holder, None)
    try:
        members.check_label(tx, record.run_id, record.label)
    except Refusal as refusal:
        text = f"{record.agent} has lost its label. {refusal.message}"
        gaps.note(tx, node, record.run_id, f"label {record.agent}", text)
        return None
    return record.label


def finish(tx: Transaction, caller: Caller, node: str, detail: str) -> None:
    """End an adoption, and tell each agent that goes on."""
    for name, row in live_on(tx, node).items():
        if row["state"] != "stopping" and not gaps.is_open(tx, f"spool {name}"):
            saves.ask(tx, name)
            notices.send(tx, row["run"], name, "The hub was restored", _NOTICE)
    adoption.release(tx, node)
    gaps.release_sends(tx)
    audit.record(tx, caller, "node.adopt", node, detail)
