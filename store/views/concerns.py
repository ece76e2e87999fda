"""What needs a human, most urgent first."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from peewee import SQL, fn

from ...rules.limits import Limits
from ...rules.text.phrases import being, counted, sentence
from ...rules.wakes import DEFAULT_BUDGET
from ..agents import grants
from ..db.models import Delivery, Member, Run
from ..db.sql import Row, Session, Statement, slot, timestamp
from ..federation import peers
from ..retention import archives, finishing
from ..roster import credentials, identities, member_views, members, nodes
from ..runs import runs
from . import capacity_concerns

# In order of urgency.
ConcernKind = Literal[
    "approval",
    "node",
    "peer",
    "agent",
    "uncertain",
    "outbox",
    "refusal",
    "grant",
    "wakes",
    "capacity",
    "archive",
]

_GRANT_WARNING_SECONDS = 3 * 24 * 3600
# Every exchange and submission passes through an uncertain state, so only one that lasts is news.
_DOUBT_SECONDS = 30

_AGENTS = Member.select(Member.name).where(Member.run.in_(Run.select(Run.id)))
_IN_DOUBT = Statement(
    Delivery.select(Delivery.run, Delivery.recipient, fn.COUNT(SQL("*")))
    .where(Delivery.recipient.in_(_AGENTS), ~Delivery.resolved, Delivery.since < slot("before"))
    .where(Delivery.state.in_(["host-uncertain", "uncertain", "adapter-submitted"]))
    .group_by(Delivery.recipient, Delivery.run)
)
_UNREAD_BY = Statement(
    Delivery.select(Delivery.run, fn.COUNT(SQL("*")))
    .where(Delivery.recipient == slot("name"), ~Delivery.resolved, Delivery.state == "host-stored")
    .group_by(Delivery.run)
)


@dataclass(frozen=True)
class Concern:
    """`remedy` is the next step at a command line. `run_id` and `agent` say whom it is about."""

    kind: ConcernKind
    cause: str
    remedy: str = ""
    run_id: str | None = None
    agent: str | None = None


def every(db: Session, limits: Limits) -> list[Concern]:
    found = [*_of_hub(db), *_of_deliveries(db)]
    for member in members.active(db):
        found += [Concern(*each, member["run"], member["name"]) for each in _of_agent(db, member)]
    found += [Concern(*each) for each in capacity_concerns.every(db, limits)]
    return sorted(found, key=lambda concern: get_args(ConcernKind).index(concern.kind))


def _of_hub(db: Session) -> Iterator[Concern]:
    for node in nodes.every(db):
        if node.detail and node.state != "lost":
            yield Concern("node", f"The node {node.name} {being(node.state)}. {sentence(node.detail)}")
    for row in finishing.unfinished(db):
        remedy = f"If it was interrupted, run `{row['resume']}`."
        yield Concern("archive", f"The finish of {row['name']} is not done.", remedy, row["id"])
    for each in archives.every(db):
        if each.step != "done":
            remedy = f"Run `{archives.command(each.id, each.output)}`."
            yield Concern("archive", f"The archival of {each.name} is not done.", remedy)
    for peer in peers.view(db).peers:
        if peer.queued and peer.detail:
            cause = f"{peer.origin} has {counted(peer.queued, 'message')} queued. {sentence(peer.detail)}"
            yield Concern(
                "peer", cause, f"To try again now, run `runbus peer check {shlex.quote(peer.origin)}`."
            )
    for run in runs.every(db):
        if run.state == "open" and (run.wakes.held or run.wakes.paused):
            why, flag = ("paused", "--resume") if run.wakes.paused else ("used up", f"--add {DEFAULT_BUDGET}")
            cause = f"The wakes of {run.name} are {why}, with {counted(run.wakes.held, 'wake')} held."
            yield Concern("wakes", cause, f"Run `runbus run wakes {run.name} {flag}`.", run.id)


def _of_deliveries(db: Session) -> Iterator[Concern]:
    for run, name, count in db.rows(_IN_DOUBT, before=timestamp(-_DOUBT_SECONDS)):
        cause = f"Nothing proves that {members.describe(db, name, run)} got {counted(count, 'message')}."
        yield Concern("uncertain", cause, _see_receipts(db, run), run, name)
    absent = {*identities.operators(db)} - {*credentials.recipients(db)}
    for name in sorted(absent):
        for run, count in db.rows(_UNREAD_BY, name=name):
            mail = f"{counted(count, 'unread message')} in {runs.by_id(db, run)['name']}"
            cause = f"{name} has {mail}, and no token that does more than observe."
            yield Concern("capacity", cause, _see_receipts(db, run), run)


def _see_receipts(db: Session, run: str) -> str:
    """Only an open run has unresolved mail, so its name is enough."""
    return f"See `runbus receipts --run {runs.by_id(db, run)['name']} --unresolved`."


def _of_agent(db: Session, member: Row) -> Iterator[tuple[ConcernKind, str, str]]:
    name, who, lapse = member["name"], members.known_as(member), grants.lapse(member)
    if lapse:
        yield "grant", lapse.message + " Until then, mail waits in its outbox." * bool(member["waiting"]), ""
    elif member["waiting"]:
        yield "outbox", f"{who} has mail held in its outbox. {member['waiting']}", ""
    elif member["expires"] and member["expires"] < timestamp(_GRANT_WARNING_SECONDS):
        cause = f"{who} may send only until {member['expires']}, when its grant expires."
        yield "grant", cause, f"Run `runbus agent regrant {name}`."
    if member_views.presence(member) == "approval":
        where = f"`runbus agent terminal {name}`" if member["node"] else "its window"
        yield "approval", f"{who} waits for approval.", f"Answer it in {where}."
    exited = member["state"] == "exited"
    look = f"See `runbus agent logs {name}`." if exited else ""
    if member["detail"]:
        yield "agent", f"{who} {being(member['state'])}. {sentence(member['detail'])}", look
    elif exited and member["exit_code"]:
        yield "agent", f"{who} exited with status {member['exit_code']}.", look
