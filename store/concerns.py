"""What needs a human, most urgent first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from peewee import SQL, fn

from ..rules.limits import WARN_FROM, Limits, way_out
from . import archives, hub, launches, members, nodes, peers, rejections, runs
from .models import Delivery, Member, Run
from .sql import Row, Session, Statement, slot, timestamp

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
_REFUSAL_SECONDS = 24 * 3600
# Every exchange and submission passes through an uncertain state, so only one that lasts is news.
_DOUBT_SECONDS = 30

_AGENTS = Member.select(Member.name).where(Member.run.in_(Run.select(Run.id)))
_IN_DOUBT = Statement(
    Delivery.select(Delivery.run, Delivery.recipient, fn.COUNT(SQL("*")))
    .where(Delivery.recipient.in_(_AGENTS), ~Delivery.resolved, Delivery.since < slot("before"))
    .where(Delivery.state.in_(["host-uncertain", "uncertain", "adapter-submitted"]))
    .group_by(Delivery.recipient, Delivery.run)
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
    found = [*_of_hub(db, limits), *_of_deliveries(db)]
    for member in members.active(db):
        found += [Concern(*each, member["run"], member["name"]) for each in _of_agent(db, member, limits)]
    return sorted(found, key=lambda concern: get_args(ConcernKind).index(concern.kind))


def _of_hub(db: Session, limits: Limits) -> Iterator[Concern]:
    for usage in hub.usage(db, limits):
        if usage.used >= WARN_FROM * usage.allowed:
            cause = f"{usage.used:,} of {usage.allowed:,} {usage.limit} are used."
            yield Concern("capacity", cause, way_out(usage.limit))
    for node in nodes.every(db):
        if node.detail and node.state != "lost":
            yield Concern("node", f"The node {node.name} is {node.state}: {node.detail}")
        if node.archives >= WARN_FROM * limits.node_archives:
            cause = f"{node.name} holds {node.archives:,} of {limits.node_archives:,} archived spools."
            yield Concern("capacity", cause, way_out("node_archives"))
    for each in archives.every(db):
        if each.step != "done":
            remedy = f"Run `runbus bus-archive --run {each.id} --output {each.output} --confirm`."
            yield Concern("archive", f"The archival of {each.name} is not done.", remedy)
    for peer in peers.view(db).peers:
        if peer.queued and peer.detail:
            yield Concern("peer", f"{peer.queued:,} message(s) are queued for {peer.origin}: {peer.detail}")
    for run in runs.every(db):
        if run.state == "open" and (run.wakes.held or run.wakes.paused):
            why, flag = ("are paused", "--resume") if run.wakes.paused else ("are used up", "--add N")
            cause = f"The wakes of {run.name} {why}, and {run.wakes.held:,} wait."
            yield Concern("wakes", cause, f"Run `runbus run wakes {run.name} {flag}`.", run.id)


def _of_deliveries(db: Session) -> Iterator[Concern]:
    for run, name, count in db.rows(_IN_DOUBT, before=timestamp(-_DOUBT_SECONDS)):
        cause = f"Nothing proves that {name} got {count:,} {'message' if count == 1 else 'messages'}."
        yield Concern("uncertain", cause, f"See `runbus receipts --run {run} --unresolved`.", run, name)


def _of_agent(db: Session, member: Row, limits: Limits) -> Iterator[tuple[ConcernKind, str, str]]:
    name, lapse = member["name"], launches.grant_lapse(member)
    if member["waiting"]:
        yield "grant" if lapse else "outbox", f"The outbox of {name} waits: {member['waiting']}", ""
    elif lapse:
        yield "grant", lapse.message, ""
    elif member["expires"] and member["expires"] < timestamp(_GRANT_WARNING_SECONDS):
        cause = f"The grant of {name} expires at {member['expires']}."
        yield "grant", cause, f"Run `runbus agent regrant {name}`."
    if members.presence(member) == "approval":
        where = f"`runbus agent terminal {name}`" if member["node"] else "its window"
        yield "approval", f"{name} waits for approval.", f"Answer it in {where}."
    if member["detail"]:
        yield "agent", f"{name} is {member['state']}: {member['detail']}", ""
    elif member["state"] == "exited" and member["exit_code"]:
        yield "agent", f"{name} exited with status {member['exit_code']}.", f"See `runbus agent logs {name}`."
    for last in rejections.latest(db, name)[-1:] if member["rejects"] else []:
        if last.ts > timestamp(-_REFUSAL_SECONDS):
            cause = f"The hub refused {member['rejects']:,} of {name}'s sends. The latest: {last.message}"
            yield "refusal", cause, f"See `runbus agent show {name}`."
    for count, limit in (("unresolved", "unresolved_per_recipient"), ("rejects", "rejects")):
        if member[count] >= WARN_FROM * (allowed := getattr(limits, limit)):
            yield "capacity", f"{name} has {member[count]:,} of {allowed:,} {count}.", way_out(limit)
