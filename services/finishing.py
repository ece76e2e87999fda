"""Finishing a run: stop its agents, cancel its unread mail, close it, and archive it if asked."""

import asyncio
from contextlib import nullcontext, suppress
from functools import partial
from itertools import starmap

from ..rules.authority import Access, Caller
from ..rules.link.launches import Tail
from ..rules.refusal import Refusal
from ..rules.retention import Finish, Finished, FinishPlan
from ..store.db import confirmations
from ..store.db.results import UNKEYED, Once
from ..store.db.sql import Row, Transaction
from ..store.retention import archives, finishing
from ..store.roster import members, newcomers, nodes
from ..store.runs import blockers, runs
from ..store.runs.repositories import Prepared
from . import archival, lifecycle
from .code.creation import for_successor
from .controller import Controller


async def plan(controller: Controller, caller: Caller, run: str, request: Finish) -> FinishPlan:
    """Return what finishing the run would stop, remove and cancel."""
    found, begun = await _to_finish(controller, caller, run, request)
    if begun:
        return FinishPlan(found["run"], found["name"], False, [], [], {}, [])
    for node in _agent_on_each_node(controller, found["id"]):
        await controller.node(node)  # just after a start, this waits for its link
    return await controller.read(lambda db: finishing.plan(db, found))


async def finish(
    controller: Controller,
    caller: Caller,
    run: str,
    request: Finish,
    confirmation: str | None = None,
    once: Once = UNKEYED,
) -> Finished:
    """Finish a run. A repeat goes on with the run that its key began on, under the first confirmation."""
    confirmations.require(request.confirm, "Finishing stops the run's agents and cancels its unread mail.")
    db = controller.db
    if first := once.recall(db, FinishPlan):
        run, confirmation = first.id, None if newcomers.being_finished(db, first.id) else confirmation
    found, begun = await _to_finish(controller, caller, run, request)
    run = found["run" if begun else "id"]
    if not begun and found["state"] == "open":
        await _close(controller, caller, run, request, confirmation, UNKEYED if first else once)
    late, refused = finishing.late_mail(db, run) if not begun or found["step"] != "done" else ({}, [])
    output = None if request.archive is None else archival.absolute(request.archive)
    archived = await archival.run_archival(controller, caller, run, output) if output else None
    successor = runs.open_named(db, request.successor) if request.successor else None
    state = "archived" if archived else "closed"
    return Finished(
        run, found["name"], state, runs.view(db, successor) if successor else None, archived, late, refused
    )


async def _to_finish(controller: Controller, caller: Caller, run: str, request: Finish) -> tuple[Row, bool]:
    """Return the run's row or, with True, that of its archival. Raises every refusal that can be foreseen."""
    db, output = controller.db, None
    if request.archive is not None:
        Access("owner").check(caller)
        output = archival.absolute(request.archive)
        record = archives.resumed(db, run, output)
        # A folder that was filled earlier must not make a later run of that name look finished.
        if record and not (record["step"] == "done" and runs.open_named(db, run)):
            return record, True
    found = runs.find_exactly(db, run, to_close=True)
    check = partial(finishing.check, run=found, request=request, limit=controller.limits.runs)
    await controller.room.retrying(partial(controller.read, check))
    if output:
        archival.check_archivable(controller, found["id"], output)
    return found, False


async def _close(
    controller: Controller, caller: Caller, run: str, request: Finish, confirmation: str | None, once: Once
) -> None:
    def close(made: Prepared | None, tx: Transaction) -> None:
        finishing.finish(tx, caller, planned, request, made)
        if request.archive:  # in the same commit, so that a repeat finds this run, not its successor
            archives.begin(tx, caller, run, archival.absolute(request.archive))

    await _check_links(controller, run)
    planned = await controller.write(
        once(FinishPlan, lambda tx: finishing.begin(tx, run, request, confirmation))
    )
    try:
        # Nothing waited in an outbox at the start. Last sends that would wait are refused, and reported.
        await lifecycle.stop_all(
            controller, caller, [agent.name for agent in planned.stop], reject_waiting=True
        )
        async with for_successor(controller, run) if request.successor else nullcontext() as made:
            await controller.end_run(run, partial(close, made))
    except Refusal:
        with suppress(Refusal):  # if the store cannot write, the run opens again by itself
            await controller.write(lambda tx: newcomers.forget_finish(tx, run))
        raise


def _agent_on_each_node(controller: Controller, run: str) -> dict[str, str]:
    return {row["node"]: row["name"] for row in members.present(controller.db, run) if row["node"]}


async def _check_links(controller: Controller, run: str) -> None:
    """Refuse unless each node answers, since a link that has just died still shows as connected."""

    async def probe(node: str, agent: str) -> str | None:
        await controller.node(node)
        try:
            if nodes.find(controller.db, node)["state"] == "connected":  # else the plan says so
                await lifecycle.ask_node(controller, agent, Tail(agent, 1))
        except Refusal as refusal:
            if refusal.code in ("link-lost", "node-down"):
                return f"{node} does not answer: {refusal.message}"
        return None

    found = await asyncio.gather(*starmap(probe, _agent_on_each_node(controller, run).items()))
    blockers.refuse("run-busy", finishing.BLOCKED, filter(None, found))
