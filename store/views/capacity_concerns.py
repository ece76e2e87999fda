"""Finds what is filling up, who holds it, and a command that frees it."""

from peewee import SQL, fn

from ...rules.limits import WARN_FROM, or_raise
from ...rules.link.space import low_space
from ...rules.records import Run
from ...rules.states import FINAL
from ...rules.text.phrases import counted
from ...rules.work.attachments import in_units
from ..agents.arrivals import HELD
from ..db import disk, hub, models
from ..db.models import Delivery, Node, Shelved
from ..db.sql import Row, Session, Statement
from ..mail import backlog
from ..retention import closed_runs
from ..roster import members, nodes
from ..runs import runs
from .concern_survey import ConcernKey, Survey

_MOST_NAMED = 3
_AGAIN = "It is tried again by itself."

# The folder of the node `local` is in the state folder, which is checked already.
_LOW_NODES = Statement(
    Node.select().where(Node.low_space.is_null(False), Node.state != "lost", Node.name != nodes.LOCAL)
)
_ARCHIVED_SPOOLS = Statement(
    Shelved.select(Shelved.node, fn.COUNT(SQL("*")))
    .where(Shelved.copy.is_null(), Shelved.node.in_(Node.select(Node.name)))
    .group_by(Shelved.node)
)
_FILES_WAIT = Statement(
    Delivery.select(Delivery.run, Delivery.recipient, Delivery.detail)
    .where(Delivery.write_off.is_null())
    .where(Delivery.state == "host-stored", Delivery.detail.between(HELD, f"{HELD}\U0010ffff"))
)
_FILE_BYTES = Statement(models.Run.select(models.Run.id, models.Run.file_bytes))


def check_hub(survey: Survey) -> None:
    """Add the disks and limits that are nearly full."""
    holders = backlog.largest(survey.db)
    _check_disks(survey)
    _check_arrivals(survey)
    _check_totals(survey, holders)
    _check_recipients(survey, holders)
    _check_archives(survey)
    _check_automatic_archival(survey)


def _check_disks(survey: Survey) -> None:
    if (free := low_space(folder := disk.folder_of(survey.db))) is not None:
        cause = f"The disk that holds {folder} has {free:,} MiB free."
        remedy = "Free some space there: once it is full, sends are refused."
        survey.add(ConcernKey("capacity", "disk"), cause, remedy)
    for node in survey.db.rows(_LOW_NODES):
        key = ConcernKey("capacity", f"disk of {node['name']}")
        cause = f"The disk of the node {node['name']} has {node['low_space']:,} MiB free."
        remedy = "Free some space there: once it is full, its mail waits."
        survey.add(key, cause, remedy, hidden=node["state"] != "connected")


def _check_arrivals(survey: Survey) -> None:
    for run, name, detail in survey.db.rows(_FILES_WAIT):
        who = members.describe(survey.db, name, run)
        cause = f"The files or commits of a message cannot reach {who}. {detail.removeprefix(HELD)}"
        survey.add(ConcernKey("capacity", f"files for {name}", run, name), cause)


def _check_totals(survey: Survey, holders: list[Row]) -> None:
    db, named, others = survey.db, holders[:_MOST_NAMED], holders[_MOST_NAMED:]
    for usage in hub.usage(db, survey.limits):
        if usage.used < WARN_FROM * usage.allowed:
            continue
        if usage.limit == "unresolved":
            cause = f"{usage.used:,} of {usage.allowed:,} deliveries are unresolved: "
            cause += ", ".join(f"{each['count']:,} for {_holder(db, each)}" for each in named)
            cause += f", and more for {len(others):,} others." if others else "."
            remedy = _to_resolve(db, holders[0]) if holders else ""
        elif usage.limit == "total_file_bytes":
            holder, remedy = _to_free_files(db)
            cause = f"Files take {in_units(usage.used)} of {in_units(usage.allowed)}{holder}."
        else:
            holder, remedy = _to_archive(db, usage.limit)
            cause = f"{usage.used:,} of {usage.allowed:,} {usage.limit} are used{holder}."
        survey.add(ConcernKey("capacity", usage.limit), cause, f"{remedy} {or_raise(usage.limit)}")


def _to_archive(db: Session, limit: str) -> tuple[str, str]:
    """Say which run holds most, and how to archive the largest closed run or, with none, that one."""
    every_run = runs.every(db)
    if not every_run:
        return "", "An archival that is under way frees them."
    held = {
        run.id: sum(run.deliveries.values()) if limit == "deliveries" else run.messages for run in every_run
    }
    by_size = sorted(every_run, key=lambda run: -held[run.id])
    holder = "" if limit == "runs" else f", of which the run {by_size[0].name} holds {held[by_size[0].id]:,}"
    return holder, _archive_command(
        [run for run in by_size if held[run.id] or limit == "runs"] or by_size[:1]
    )


def _to_free_files(db: Session) -> tuple[str, str]:
    held = {row[0]: row[1] for row in db.rows(_FILE_BYTES)}
    by_size = sorted((run for run in runs.every(db) if held.get(run.id)), key=lambda run: -held[run.id])
    if not by_size:
        return "", "Uploads that no message names are deleted after a day."
    holder = f", of which the run {by_size[0].name} holds {in_units(held[by_size[0].id])}"
    return holder, _archive_command(by_size)


def _archive_command(by_size: list[Run]) -> str:
    if run := next((run for run in by_size if run.state == "closed"), None):
        command = f"runbus bus-archive --run {run.id} --output {run.name}-{run.id} --confirm"
        return f"`{command}` archives the closed run {run.name}."
    run = by_size[0]
    command = f"runbus run finish {run.name} --archive {run.name}-{run.id}"
    return f"`{command}` ends and archives {run.name}."


def _check_recipients(survey: Survey, holders: list[Row]) -> None:
    db, allowed = survey.db, survey.limits.unresolved_per_recipient
    for each in holders:
        if each["count"] >= WARN_FROM * allowed:
            name = each["recipient"]
            key = ConcernKey("capacity", f"inbox of {name}", each["run"], name if _member(db, each) else None)
            cause = f"{_holder(db, each)} has {each['count']:,} of {allowed:,} unresolved deliveries."
            survey.add(key, cause, f"{_to_resolve(db, each)} {or_raise('unresolved_per_recipient')}")


def _member(db: Session, holder: Row) -> Row | None:
    return next(iter(members.called(db, holder["recipient"], holder["run"])), None)


def _holder(db: Session, holder: Row) -> str:
    member = _member(db, holder)
    return members.known_as(member) if member else f"{holder['recipient']} in {holder['run_name']}"


def _to_resolve(db: Session, holder: Row) -> str:
    name, run, member = holder["recipient"], holder["run_name"], _member(db, holder)
    if "@" in name:
        return (
            f"It ends when that peer answers, or retries end: see `runbus receipts --run {run} --unresolved`."
        )
    if not member:
        return f"As {name}, read it with `runbus read --all --run {run}`."
    if member["state"] in FINAL:
        return f"`runbus agent write-off {name} --run {run} --reason gone --confirm` gives it up."
    end = f"`runbus agent {'stop' if member['node'] else 'revoke'} {name}`"
    if member["state"] == "exited":
        return f"`runbus agent resume {name}` lets it read; {end} cancels its unread mail."
    return f"If it will not read, {end} ends it and cancels its unread mail."


def _check_archives(survey: Survey) -> None:
    allowed = survey.limits.node_archives
    for node, count in survey.db.rows(_ARCHIVED_SPOOLS):
        if count >= WARN_FROM * allowed:
            cause = f"{node} holds {count:,} of {allowed:,} archived spools."
            remedy = f"`runbus node archives pull {node} --output {node}-spools` frees them."
            key = ConcernKey("capacity", f"archives of {node}")
            survey.add(key, cause, f"{remedy} {or_raise('node_archives')}")


def _check_automatic_archival(survey: Survey) -> None:
    # One concern for all the runs, since a folder that cannot be used fails each of them.
    if failed := closed_runs.failed_runs(survey.db):
        first, others = failed[0], f" and {counted(len(failed) - 1, 'other run')}" * (len(failed) > 1)
        cause = f"Automatic archival failed for {first['name']} ({first['id']}){others}."
        survey.add(
            ConcernKey("capacity", "automatic archival"), f"{cause} {first['archive_failure']}", _AGAIN
        )
    elif failure := hub.facts(survey.db)["archive_failure"]:
        cause = f"Automatic archival cannot use its folder. {failure}"
        survey.add(ConcernKey("capacity", "automatic archival"), cause, _AGAIN)
    for node, failure in closed_runs.failed_nodes(survey.db):
        cause = f"Automatic archival could not clear the node {node}. {failure}"
        survey.add(ConcernKey("archive", f"spools of {node}"), cause, _AGAIN)
