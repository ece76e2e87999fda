"""Warnings of what is filling up, each with who holds it and a command that frees it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...rules.limits import WARN_FROM, Limits, or_raise
from ...rules.link.space import low_space
from ...rules.states import FINAL
from ..agents import rejections
from ..db import disk, hub
from ..db.sql import Row, Session, timestamp
from ..mail import backlog
from ..roster import members, nodes
from ..runs import runs

_MOST_NAMED = 3
_REFUSAL_SECONDS = 24 * 3600


class Filling(NamedTuple):
    """The fields of a concern."""

    kind: Literal["capacity", "refusal"]
    cause: str
    remedy: str
    run_id: str | None = None
    agent: str | None = None


def every(db: Session, limits: Limits) -> list[Filling]:
    holders = backlog.largest(db)
    return [
        *_of_disks(db),
        *_of_hub(db, limits, holders),
        *_of_recipients(db, limits, holders),
        *_of_archives(db, limits),
        *(
            each
            for member in members.active(db)
            if member["rejects"]
            for each in _of_rejects(db, limits, member)
        ),
    ]


def _of_disks(db: Session) -> Iterator[Filling]:
    if (free := low_space(folder := disk.folder_of(db))) is not None:
        cause = f"The disk that holds {folder} has {free:,} MiB free."
        yield Filling("capacity", cause, "Free some space there: once it is full, sends are refused.")
    for name, free in disk.low_nodes(db):
        if name != nodes.LOCAL:  # its folder is in the state folder
            cause = f"The disk of the node {name} has {free:,} MiB free."
            yield Filling("capacity", cause, "Free some space there: once it is full, its mail waits.")


def _of_hub(db: Session, limits: Limits, holders: list[Row]) -> Iterator[Filling]:
    for usage in hub.usage(db, limits):
        if usage.used < WARN_FROM * usage.allowed:
            continue
        limit = usage.limit
        if limit == "unresolved":
            cause = f"{usage.used:,} of {usage.allowed:,} deliveries are unresolved: "
            cause += ", ".join(f"{each['count']:,} for {_holder(db, each)}" for each in holders[:_MOST_NAMED])
            cause += (
                f", and more for {len(holders) - _MOST_NAMED:,} others." if holders[_MOST_NAMED:] else "."
            )
            remedy = _to_resolve(db, holders[0]) if holders else ""
        else:
            holder, remedy = _to_archive(db, limit)
            cause = f"{usage.used:,} of {usage.allowed:,} {limit} are used{holder}."
        yield Filling("capacity", cause, f"{remedy} {or_raise(limit)}")


def _to_archive(db: Session, limit: str) -> tuple[str, str]:
    """Which run holds most, and how to archive the largest closed run or, with none, that one."""
    every_run = runs.every(db)
    if not every_run:
        return "", "An archival that is under way frees them."
    held = {
        run.id: sum(run.deliveries.values()) if limit == "deliveries" else run.messages for run in every_run
    }
    by_size = sorted(every_run, key=lambda run: -held[run.id])
    holder = "" if limit == "runs" else f", of which the run {by_size[0].name} holds {held[by_size[0].id]:,}"
    run = next((run for run in by_size if run.state == "closed" and (held[run.id] or limit == "runs")), None)
    if run:
        command = f"runbus bus-archive --run {run.id} --output {run.name}-{run.id} --confirm"
        return holder, f"`{command}` archives the closed run {run.name}."
    run = by_size[0]
    return (
        holder,
        f"`runbus run finish {run.name} --archive {run.name}-{run.id}` ends and archives {run.name}.",
    )


def _of_recipients(db: Session, limits: Limits, holders: list[Row]) -> Iterator[Filling]:
    allowed = limits.unresolved_per_recipient
    for each in holders:
        if each["count"] < WARN_FROM * allowed:
            return
        cause = f"{_holder(db, each)} has {each['count']:,} of {allowed:,} unresolved deliveries."
        remedy = f"{_to_resolve(db, each)} {or_raise('unresolved_per_recipient')}"
        yield Filling(
            "capacity", cause, remedy, each["run"], each["recipient"] if _member(db, each) else None
        )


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


def _of_archives(db: Session, limits: Limits) -> Iterator[Filling]:
    for node in nodes.every(db):
        if node.archives >= WARN_FROM * limits.node_archives:
            cause = f"{node.name} holds {node.archives:,} of {limits.node_archives:,} archived spools."
            command = f"runbus node archives pull {node.name} --output {node.name}-spools"
            yield Filling("capacity", cause, f"`{command}` frees them. {or_raise('node_archives')}")


def _of_rejects(db: Session, limits: Limits, member: Row) -> Iterator[Filling]:
    name, who = member["name"], members.known_as(member)
    clear = f"`runbus agent clear-rejects {name}`"
    if unseen := rejections.unseen(db, name, timestamp(-_REFUSAL_SECONDS)):
        sends = "a send" if len(unseen) == 1 else f"{len(unseen):,} sends"
        cause = f"The hub refused {sends} of {who}, which may not know. The latest: {unseen[-1].message}"
        yield Filling(
            "refusal",
            cause,
            f"See `runbus agent show {name}`; {clear} ends this warning.",
            member["run"],
            name,
        )
    if member["rejects"] >= WARN_FROM * limits.rejects:
        cause = (
            f"{who} has {member['rejects']:,} of {limits.rejects:,} refusals. At the limit its outbox waits."
        )
        yield Filling("capacity", cause, f"{clear} clears them. {or_raise('rejects')}", member["run"], name)
