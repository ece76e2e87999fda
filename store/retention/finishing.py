"""Finishing a run: the plan, the first commit, which keeps new agents out, and the last, which closes it."""

import shlex
from collections import Counter

from ...rules.authority import Caller
from ...rules.refusal import Refusal, in_field
from ...rules.requests import NewRun
from ...rules.retention import Finish, FinishPlan
from ..agents import joins, rejections
from ..db import confirmations
from ..db.models import Delivery, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..mail import deliveries
from ..mail.messages import message_id
from ..roster import member_views, members, newcomers
from ..runs import blockers, repositories, runs, tasks
from ..runs.repositories import Prepared

BLOCKED = "The run cannot be finished yet, so nothing was changed. First clear each of these:"

_ENDED_TASKS = ("done", "cancelled")

_THIS = Run.id == slot("run")
_NEWEST = Statement(Delivery.select(Delivery.id).order_by(Delivery.id.desc()).limit(1))
_BEGIN = Statement(Run.update(**slots("finishing", "planned", "resume")).where(_THIS))
_UNFINISHED = Statement(Run.select().where(Run.state == "open", Run.finishing.is_null(False)))
_LATE = Statement(
    deliveries.RECEIPTS.where(
        Delivery.run == slot("run"), Delivery.id > slot("planned"), Delivery.state == "cancelled"
    ).order_by(Delivery.id)
)


def plan(db: Session, run: Row) -> FinishPlan:
    present = members.present(db, run["id"])
    mail = list(blockers.open_deliveries(db, run["id"]))
    unread = [row for row in mail if not blockers.is_stuck(row)]
    blocked = [why for row in present if (why := blockers.to_stopping(row))]
    blocked += [blockers.of_delivery(row) for row in mail if blockers.is_stuck(row)]
    blocked += blockers.of_landings(db, run["id"])
    return FinishPlan(
        id=run["id"],
        name=run["name"],
        open=run["state"] == "open",
        stop=[member_views.view(row) for row in present if row["kind"] == "launched"],
        remove=[member_views.view(row) for row in present if row["kind"] == "joined"],
        cancel=dict(Counter(row["recipient"] for row in unread)),
        blocked=blockers.shortened(blocked),
        confirmation=confirmations.of(
            [run["id"], *(row["name"] for row in present)], unread[-1]["id"] if unread else 0
        ),
        open_tasks=sum(n for state, n in tasks.counts(db, run["id"]).items() if state not in _ENDED_TASKS),
    )


def check(db: Session, run: Row, request: Finish, limit: int) -> None:
    """Refuse if the successor could not be made, or its joined agents could not move there."""
    if request.successor is None:
        return
    if run["state"] == "open" or not runs.open_named(db, request.successor):  # else this is a repeat
        runs.check_open(run)
        with in_field("successor", "invalid", "name-taken"):
            runs.check_new(db, request.successor, limit, replacing=run["id"])
        if not newcomers.being_finished(db, run["id"]):  # else what is unread came late
            for member in _joined(db, run["id"]):
                joins.check_read(db, member, request.cancel_unread)


def begin(tx: Transaction, run: str, request: Finish, confirmation: str | None) -> FinishPlan:
    """Check the plan and mark the run as finishing, so that nobody enters it. Return the plan."""
    found = runs.by_id(tx, run)
    check(tx, found, request, tx.limits.runs)
    planned = plan(tx, found)
    if planned.open:
        if planned.blocked:
            raise Refusal("run-busy", "\n  ".join([BLOCKED, *planned.blocked]))
        confirmations.check(confirmation, planned.confirmation)
        resumed = newcomers.being_finished(tx, run)
        began, newest = (found["finishing"], found["planned"]) if resumed else (tx.now, tx.value(_NEWEST))
        tx.change(_BEGIN, run=run, finishing=began, planned=newest or 0, resume=_command(run, request))
    return planned


def unfinished(db: Session) -> list[Row]:
    """Return the runs whose finish is under way, or was interrupted."""
    return db.rows(_UNFINISHED)


def finish(
    tx: Transaction, caller: Caller, planned: FinishPlan, request: Finish, made: Prepared | None = None
) -> None:
    """Remove the joined agents, cancel unread mail, close the run, and make any successor.

    The launched agents must be stopped by now.
    """
    run, found = planned.id, runs.by_id(tx, planned.id)
    if found["state"] != "open":
        return
    if made and repositories.require(tx, found).head != made.repository.base:
        raise Refusal("run-busy", "The run's branch moved while its successor was made.", "Finish it again.")
    joined = _joined(tx, run)
    for member in joined:
        if any(member["name"] == each.name for each in planned.remove):  # anyone else refuses the close
            joins.leave(tx, member["name"], cancel_unread=True)
    unsent = (row for row in blockers.open_deliveries(tx, run) if row["state"] in deliveries.AT_HUB)
    deliveries.move(tx, [row["id"] for row in unsent if not row["doubt"]], "cancelled")
    runs.close(tx, caller, run)
    if request.successor is None:
        return
    settings = bool(found["wake"]), found["max_tokens"], found["max_cost"]
    successor = runs.create(tx, caller, NewRun(request.successor, *settings), made)
    for member in joined:
        newcomers.enrol(tx, successor.id, member["name"], member["label"], "ready", direct=member["direct"])
        if member["role"] != "agent":
            members.set_role(tx, caller, member["name"], member["role"])


def late_mail(db: Session, run: str) -> tuple[dict[str, list[str]], list[str]]:
    """Return the mail that came after the plan and was cancelled, and what the hub rejected then."""
    found, late = runs.by_id(db, run), dict[str, list[str]]()
    if not found["finishing"]:
        return {}, []
    for row in db.rows(_LATE, run=run, planned=found["planned"]):
        late.setdefault(message_id(row), []).append(row["recipient"])
    refused = [
        f"{members.known_as(member)}: {each.message}"
        for member in members.rows_of_run(db, run)
        for each in rejections.latest(db, member["name"])
        if each.ts >= found["finishing"]
    ]
    return late, blockers.shortened(refused)


def _command(run: str, request: Finish) -> str:
    """Return the command that resumes the finish, by the run's id: its name may pass to the successor."""
    words = ["runbus", "run", "finish", run]
    words += ["--successor", request.successor] if request.successor else []
    words += ["--cancel-unread"] if request.cancel_unread else []
    words += ["--archive", request.archive] if request.archive else []
    return shlex.join(words)


def _joined(db: Session, run: str) -> list[Row]:
    return [row for row in members.present(db, run) if row["kind"] == "joined"]
