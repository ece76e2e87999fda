"""Finds what needs a human. To add a concern, `add` it to the survey here or in `capacity_concerns`.

Readers make their own survey, so they are current even when nothing can be written.
"""

import shlex

from peewee import SQL, fn

from ...rules import records
from ...rules.engines import is_queued
from ...rules.limits import WARN_FROM, Limits, or_raise
from ...rules.link.checkouts import is_preparing
from ...rules.mail import TRANSFERRING
from ...rules.text.phrases import being, counted, sentence
from ...rules.wakes import DEFAULT_BUDGET
from ...rules.work.concerns import Concern
from ..agents import grants, rejections, restarts
from ..db.models import Archive, Delivery, Member, Node, Run
from ..db.sql import Row, Session, Statement, slot, timestamp
from ..federation import peers
from ..mail import wakes
from ..retention import archives, finishing
from ..retention.snapshots import records as snapshots
from ..roster import credentials, identities, member_views, members, nodes
from ..runs import runs
from . import (
    approval_concerns,
    capacity_concerns,
    concern_rows,
    notifications,
    question_concerns,
    restart_concerns,
    save_concerns,
    task_concerns,
    turn_concerns,
    usage_concerns,
    workspace_concerns,
)
from .concern_survey import ConcernKey, Survey

_GRANT_WARNING_SECONDS = 3 * 24 * 3600
_REFUSAL_SECONDS = 24 * 3600
# Every exchange and submission passes through an uncertain state, so only one that lasts is a concern.
_UNCERTAIN_SECONDS = 30
_MOST_NAMED = 5
_NODE_REMEDY = "To try it now, run `runbus node login {}`."

_FAILING_NODES = Statement(Node.select().where(Node.detail != "", Node.state != "lost").order_by(Node.name))
_ARCHIVING = Statement(Archive.select().where(Archive.step != "done").order_by(Archive.started))
_OPEN_RUNS = Statement(Run.select().where(Run.state == "open").order_by(Run.created))
_AGENTS = Member.select(Member.name).where(Member.run.in_(Run.select(Run.id)))
_OVERDUE = fn.SUM(Delivery.since <= slot("before"))
_UNCERTAIN = Statement(
    Delivery.select(Delivery.run, Delivery.recipient, fn.MIN(Delivery.since), _OVERDUE)
    .where(Delivery.recipient.in_(_AGENTS), ~Delivery.resolved)
    .where(Delivery.state.in_(["host-uncertain", "uncertain", "adapter-submitted"]))
    .group_by(Delivery.recipient, Delivery.run)
)
_UNREAD_BY = Statement(
    Delivery.select(Delivery.run, fn.COUNT(SQL("*")))
    .where(Delivery.recipient == slot("name"), ~Delivery.resolved, Delivery.state == "host-stored")
    .group_by(Delivery.run)
)


def every(db: Session, limits: Limits) -> list[Concern]:
    """Return the concerns that hold now and were not dismissed, most urgent first."""
    return concern_rows.identified(db, survey_hub(db, limits))


def survey_hub(db: Session, limits: Limits) -> Survey:
    """Run every check. This follows commits a few times a second, so no check may read history."""
    survey = Survey(db, limits)
    approval_concerns.check(survey)
    _check_snapshots(survey)
    for check in (_check_links, _check_runs, _check_deliveries, capacity_concerns.check_hub):
        check(survey)
    usage_concerns.check(survey)
    question_concerns.check_questions(survey)
    notifications.check_targets(survey)
    restart_concerns.check(survey)
    save_concerns.check(survey)
    workspace_concerns.check(survey, active := members.active(db))
    for member in active:
        if member["parking"] == "done" or (member["parking"] and member["state"] == "exited"):
            continue
        for check in (_check_sending, _check_runtime, turn_concerns.check, _check_refusals):
            check(survey, member)
    return survey


def _check_snapshots(survey: Survey) -> None:
    for scheduled, cause in snapshots.faults(survey.db):
        by_hand = "Take another with `runbus snapshot --output DIR`."
        remedy = "The controller tries again." if scheduled else by_hand
        survey.add(ConcernKey("snapshot", "scheduled" if scheduled else "by hand"), cause, remedy)


def _check_links(survey: Survey) -> None:
    for node in (nodes.view(survey.db, row) for row in survey.db.rows(_FAILING_NODES)):
        cause = f"The node {node.name} {being(node.state)}. {sentence(node.detail or '')}"
        cause = cause.replace(" NODE`", f" {node.name}`")  # the dialer's commands cannot name it
        remedy = "" if "`runbus " in cause or not node.target else _NODE_REMEDY.format(node.name)
        survey.add(ConcernKey("node", node.name), cause + _cut_off(survey.db, node), remedy)
    for peer in peers.view(survey.db).peers:
        if peer.queued and peer.detail:
            cause = f"{peer.origin} has {counted(peer.queued, 'message')} queued. {sentence(peer.detail)}"
            remedy = f"To try again now, run `runbus peer check {shlex.quote(peer.origin)}`."
            survey.add(ConcernKey("peer", peer.origin), cause, remedy)


def _cut_off(db: Session, node: records.Node) -> str:
    """Return the sentence that names the agents behind a node's broken link, if there are any."""
    agents = [members.known_as(row) for row in members.active(db) if row["node"] == node.name]
    if node.state == "connected" or not agents:
        return ""
    rest = f", and {len(agents) - _MOST_NAMED:,} more" * (len(agents) > _MOST_NAMED)
    return f" This cuts off {', '.join(agents[:_MOST_NAMED])}{rest}."


def _check_runs(survey: Survey) -> None:
    for run in finishing.unfinished(survey.db):
        key = ConcernKey("archive", "finish", run["id"])
        remedy = f"If it was interrupted, run `{run['resume']}`."
        survey.add_unfinished(key, f"The finish of {run['name']} is not done.", remedy, run["finishing"])
    for row in survey.db.rows(_ARCHIVING):
        remedy = f"Run `{archives.command(row['run'], row['output'])}`."
        cause = f"The archival of {row['name']} is not done."
        survey.add_unfinished(ConcernKey("archive", row["run"]), cause, remedy, row["started"])
    for run in survey.db.rows(_OPEN_RUNS):
        task_concerns.check(survey, run["id"])
        if wakes.why_held(run) == "cap":  # the concern about its usage says so
            continue
        if (held := wakes.held(survey.db, run["id"])) or run["paused"] or not run["budget"]:
            why, flag = ("paused", "--resume") if run["paused"] else ("used up", f"--add {DEFAULT_BUDGET}")
            cause = f"The wakes of {run['name']} are {why}, with {counted(held, 'wake')} held."
            if not (held or run["paused"]):
                cause = f"The wakes of {run['name']} are used up, so no agent can wake another."
            remedy = f"Run `runbus run wakes {run['name']} {flag}`."
            survey.add(ConcernKey("wakes", why, run["id"]), cause, remedy)


def _check_deliveries(survey: Survey) -> None:
    db = survey.db
    for run, name, oldest, overdue in db.rows(_UNCERTAIN, before=timestamp(-_UNCERTAIN_SECONDS)):
        if overdue:
            cause = (
                f"Nothing proves that {members.describe(db, name, run)} got {counted(overdue, 'message')}."
            )
            survey.add(ConcernKey("uncertain", "", run, name), cause, _see_receipts(db, run))
        else:
            survey.changes_at(oldest, _UNCERTAIN_SECONDS)
    for name in sorted({*identities.operators(db)} - {*credentials.recipients(db)}):
        for run, count in db.rows(_UNREAD_BY, name=name):
            mail = f"{counted(count, 'unread message')} in {runs.by_id(db, run)['name']}"
            cause = f"{name} has {mail}, and no token that does more than observe."
            survey.add(ConcernKey("capacity", f"unread by {name}", run), cause, _see_receipts(db, run))


def _see_receipts(db: Session, run: str) -> str:
    # Only an open run has unresolved mail, so its name is unambiguous.
    return f"See `runbus receipts --run {runs.by_id(db, run)['name']} --unresolved`."


def _check_sending(survey: Survey, member: Row) -> None:
    name, run, waiting, expires = member["name"], member["run"], member["waiting"], member["expires"]
    if lapse := grants.lapse(member):
        cause = lapse.message + " Until then, mail waits in its outbox." * bool(waiting)
        survey.add(ConcernKey("grant", "ended", run, name), cause)
    elif expires and expires < timestamp(_GRANT_WARNING_SECONDS):
        cause = f"{members.known_as(member)} may send only until {expires}, when its grant expires."
        remedy = f"Run `runbus agent regrant {name}`."
        survey.add(ConcernKey("grant", "expiring", run, name), cause, remedy, hidden=bool(waiting))
        survey.changes_at(expires)
    elif expires:
        survey.changes_at(expires, -_GRANT_WARNING_SECONDS)
    if waiting and waiting != TRANSFERRING:
        cause = f"{members.known_as(member)} has mail held in its outbox. {waiting}"
        survey.add(ConcernKey("outbox", "", run, name), cause, hidden=bool(lapse))


def _check_runtime(survey: Survey, member: Row) -> None:
    name, run, who, state = member["name"], member["run"], members.known_as(member), member["state"]
    approval_concerns.check_unreported(survey, member)
    subject, remedy = ("exit", f"See `runbus agent logs {name}`.") if state == "exited" else ("error", "")
    if state == "exited" and (next_try := restarts.announcement(survey.db, name)):
        subject, remedy = "restarting", next_try
    key = ConcernKey("agent", subject, run, name)
    if member["detail"] and not (is_preparing(state, member["detail"]) or is_queued(state, member["detail"])):
        shown = member_views.shown_state(member)
        survey.add(key, f"{who} {being(shown)}. {sentence(member['detail'])}", remedy)
    elif state == "exited" and member["exit_code"]:
        survey.add(key, f"{who} exited with status {member['exit_code']}.", remedy)


def _check_refusals(survey: Survey, member: Row) -> None:
    name, run, count, allowed = member["name"], member["run"], member["rejects"], survey.limits.rejects
    who, clear = members.known_as(member), f"`runbus agent clear-rejects {name}`"
    if count and (unseen := rejections.unseen(survey.db, name, timestamp(-_REFUSAL_SECONDS))):
        sends = "a send" if len(unseen) == 1 else f"{len(unseen):,} sends"
        cause = f"The hub refused {sends} of {who}, which may not know. The latest: {unseen[-1].message}"
        remedy = f"See `runbus agent show {name}`; {clear} ends this warning."
        survey.add(ConcernKey("refusal", "", run, name), cause, remedy)
        survey.changes_at(unseen[-1].ts, _REFUSAL_SECONDS)
    if count >= WARN_FROM * allowed:
        cause = f"{who} has {count:,} of {allowed:,} refusals. At the limit its outbox waits."
        remedy = f"{clear} clears them. {or_raise('rejects')}"
        survey.add(ConcernKey("capacity", "rejects", run, name), cause, remedy)
