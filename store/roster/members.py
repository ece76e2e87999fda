"""The members of runs: finding them by name or label, and changing their rows."""

from collections import defaultdict
from typing import cast

import msgspec
from peewee import JOIN, SQL

from ...rules import names
from ...rules.authority import Caller
from ...rules.draft import ALL, split_names
from ...rules.federation import alias_of, split_address
from ...rules.refusal import Refusal, quote
from ...rules.roster import HUB
from ...rules.states import AGENT_MOVES, FINAL, AgentState
from ..db import audit, topics
from ..db.models import Credential, Identity, Launch, Member, Node, Run, Shelved
from ..db.sql import Row, Session, Statement, Transaction, given, slot, slots
from . import identities

_MOST_SENDERS = 64

_FULL = (
    Member.select(
        Member,
        Identity,
        Run.name.alias("run_name"),
        Launch.node,
        Launch.record,
        Launch.exit_code,
        Launch.job,
        Launch.granted_by,
        Launch.credential,
        Launch.expires,
        Launch.orphaned,
        Launch.spawned_by,
        Launch.waiting,
        Launch.reject_waiting,
        Credential.revoked,
        Node.state.alias("node_state"),
    )
    .join_from(Member, Identity, on=Identity.name == Member.name)
    .join_from(Member, Run, on=Run.id == Member.run)
    .join_from(Member, Launch, JOIN.LEFT_OUTER, on=Launch.name == Member.name)
    .join_from(Launch, Credential, JOIN.LEFT_OUTER, on=Credential.id == Launch.credential)
    .join_from(Launch, Node, JOIN.LEFT_OUTER, on=Node.name == Launch.node)
    .order_by(SQL("t1.rowid"))
)
_ACTIVE = Member.state.in_([state for state in AGENT_MOVES if state not in FINAL])
_THIS = (Member.run == slot("run")) & (Member.name == slot("name"))

_OF_RUN = Statement(_FULL.where(Member.run == slot("run")))
_ALL_ACTIVE = Statement(_FULL.where(_ACTIVE))
_CALLED = Statement(_FULL.where((Member.name == slot("agent")) | (Member.label == slot("agent"))))
_CURRENT = Statement(_FULL.where(Member.name == slot("name"), Member.state.not_in(FINAL)))
_CONDITIONS = Statement(
    Member.select(Member.name, Member.state, Member.direct, Member.presence, Member.error, Member.turn_began)
    .select_extend(Member.parking, Identity.kind, Identity.seen, Node.state.alias("node_state"))
    .join_from(Member, Identity, on=Identity.name == Member.name)
    .join_from(Member, Launch, JOIN.LEFT_OUTER, on=Launch.name == Member.name)
    .join_from(Launch, Node, JOIN.LEFT_OUTER, on=Node.name == Launch.node)
    .where(Member.run == slot("run"), Member.name.in_(given()))
)
_SHELVED = Statement(Shelved.select().where(Shelved.agent == slot("agent")))
_SET_LABEL = Statement(Member.update(**slots("label")).where(_THIS))
_SET_ROLE = Statement(Member.update(**slots("role")).where(_THIS))
_SET_RUNTIME = Statement(Member.update(**slots("direct", "presence")).where(_THIS))
_SET_SESSION = Statement(Member.update(**slots("session")).where(_THIS))
_STATE = Statement(Member.select(Member.state).where(_THIS))
_SET_STATE = Statement(Member.update(**slots("state", "detail")).where(_THIS))
_SET_DETAIL = Statement(Member.update(**slots("detail")).where(_THIS))


def rows_of_run(db: Session, run: str) -> list[Row]:
    return db.rows(_OF_RUN, run=run)


def present(db: Session, run: str) -> list[Row]:
    """Return the run's members that have not stopped, left or been lost."""
    return _present(rows_of_run(db, run))


def active(db: Session) -> list[Row]:
    return db.rows(_ALL_ACTIVE)


def conditions(db: Session, run: str, names: list[str]) -> list[Row]:
    """Return just the columns that decide these members' presence."""
    return db.rows(_CONDITIONS, run=run, rows=msgspec.json.encode(names))


def called(db: Session, agent: str, run: str | None) -> list[Row]:
    """Return the members with this name or label, oldest first, in one run or in all."""
    return [row for row in db.rows(_CALLED, agent=agent) if run in (None, row["run"])]


def known_as(row: Row) -> str:
    """Return how a sentence names this member to a person."""
    return names.known_as(row["name"], row["label"], row["run_name"])


def describe(db: Session, name: str, run: str | None = None) -> str:
    """Return `known_as` for a name. An operator's name or a remote address stays as it is."""
    rows = called(db, name, run)
    return known_as((_present(rows) or rows)[-1]) if rows else name


def name_of(db: Session, who: str, run: str | None) -> str:
    """Return the sender's name for an agent's name or label, an operator's name, or a remote address."""
    if who == ALL:
        raise Refusal("invalid", f"{ALL} stands only for recipients.", "To mean any sender, name none.")
    if "@" in who:
        return alias_of("@".join(split_address(who)))
    return who if who in (HUB, *identities.operators(db)) else find(db, who, run)["name"]


def names_of(db: Session, written: list[str], run: str | None) -> list[str]:
    """Return `name_of` for several senders, each of which may be a list such as `a,b`."""
    if len(senders := split_names(written)) > _MOST_SENDERS:
        raise Refusal("invalid", f"Name at most {_MOST_SENDERS} senders.")
    return list(dict.fromkeys(name_of(db, who, run) for who in senders))


def find(db: Session, agent: str, run: str | None = None) -> Row:
    """Return the member with this name or label, or refuse. One that is still in a run is preferred."""
    found = called(db, agent, run)
    found = _present(found) or found
    if not found and not run and (known := identities.find(db, agent)) and known["kind"] == "joined":
        # Its runs are archived, but its name and token outlive them.
        unplaced = {**dict(known), "state": "left", "role": "agent", "run": "", "run_name": ""}
        return cast(Row, defaultdict(lambda: None, unplaced))
    if not found:
        _refuse_archived(db, agent)
        rows = rows_of_run(db, run) if run else active(db)
        known = [each for row in rows for each in (row["name"], row["label"]) if each]
        remedy = names.suggest(agent, known, "List the run's agents.")
        raise Refusal("unknown-agent", f"There is no agent {quote(agent)}.", remedy)
    if not run and len({row["name"] for row in found}) > 1:
        cause = f"Several agents are labelled {agent}: {', '.join(map(known_as, found[:20]))}."
        raise Refusal("ambiguous", cause, "Use a name, or --run.")
    return found[-1]


def _present(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["state"] not in FINAL]


def _refuse_archived(db: Session, agent: str) -> None:
    known = identities.find(db, agent)
    if not known or known["kind"] != "launched" or called(db, agent, None):
        return
    remedy = f"`runbus archive-history` leaves its log on its node, as history/{agent}.log.gz."
    if (spool := db.row(_SHELVED, agent=agent)) and not spool["copy"]:
        remedy += (
            f" `runbus node archives pull {spool['node']} --output DIR` fetches its spool,"
            f" and `runbus node archives write-off {spool['node']} --reason TEXT`"
            " gives up those that cannot be fetched."
        )
    raise Refusal("unknown-agent", f"{agent} was archived with its run.", remedy)


def find_joined(db: Session, agent: str) -> Row:
    if (found := find(db, agent))["kind"] != "joined":
        cause = f"{known_as(found)} was launched, and stays in its run for life."
        raise Refusal("not-joined", cause, "Stop it instead.")
    return found


def current(db: Session, name: str) -> Row | None:
    """Return the agent's row in the run that it is in now, if any."""
    return db.row(_CURRENT, name=name)


def own(db: Session, caller: Caller) -> Row:
    if not (found := current(db, caller.name)):
        raise in_no_run()
    return found


def in_no_run() -> Refusal:
    cause = "You are in no run. You left yours, or an operator finished it or took you out."
    return Refusal("unknown-run", cause, "Join one with `runbus-agent join`.")


def end_command(name: str, kind: str) -> str:
    """Return the command that takes an agent out of its run."""
    return f"runbus agent {'revoke' if kind == 'joined' else 'stop'} {name}"


def check_label(db: Session, run: str, label: str | None) -> None:
    if label is None:
        return
    identities.check_unreserved(label)
    if identities.find(db, names.check_name(label, "a label")):
        raise Refusal("name-taken", f"{label} is someone's name, so it cannot be a label.", "Pick another.")
    if holders := _present(called(db, label, run)):
        end = end_command(holders[0]["name"], holders[0]["kind"])
        remedy = f"Pick another, or have an operator free it with `{end}`."
        raise Refusal("name-taken", f"{known_as(holders[0])} already has this label.", remedy)


def relabel(tx: Transaction, member: Row, label: str | None) -> None:
    if label != member["label"]:
        check_label(tx, member["run"], label)
        tx.change(_SET_LABEL, run=member["run"], name=member["name"], label=label)


def set_role(tx: Transaction, caller: Caller, name: str, role: str) -> None:
    if not (member := current(tx, name)):
        raise Refusal("agent-gone", f"{describe(tx, name)} is in no run any more.")
    tx.change(_SET_ROLE, run=member["run"], name=name, role=role)
    audit.record(tx, caller, "agent.role", name, role)


def set_runtime(tx: Transaction, member: Row, direct: bool, presence: str | None) -> None:
    tx.change(_SET_RUNTIME, run=member["run"], name=member["name"], direct=direct, presence=presence)
    tx.topics.add(topics.TASKS)


def set_session(tx: Transaction, member: Row, session: str | None) -> None:
    tx.change(_SET_SESSION, run=member["run"], name=member["name"], session=session)


def move(tx: Transaction, run: str, name: str, state: AgentState, detail: str | None = None) -> None:
    """Change a member's state, unless `AGENT_MOVES` forbids that move."""
    if state in AGENT_MOVES[tx.value(_STATE, run=run, name=name)]:
        tx.change(_SET_STATE, run=run, name=name, state=state, detail=detail)
        tx.topics.add(topics.AGENTS)


def explain(tx: Transaction, run: str, name: str, detail: str | None) -> None:
    """Set the detail that explains a member's state."""
    tx.change(_SET_DETAIL, run=run, name=name, detail=detail)
    tx.topics.add(topics.AGENTS)
