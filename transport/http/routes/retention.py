"""Finishing and archiving runs, and write-offs. Whatever names a path on the controller is the owner's."""

from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody

from ....rules.mail import Receipt
from ....rules.records import Node
from ....rules.retention import (
    Archive,
    ArchiveClosed,
    ArchivedRuns,
    Confirmed,
    Finish,
    Finished,
    FinishPlan,
    NewArchive,
    PullArchives,
    Pulled,
    RetiredHistory,
)
from ....rules.roster import AgentRecord
from ....services import archival, finishing, history, pulling
from ....store.db.sql import Transaction
from ....store.retention import archives, losses
from ....store.roster import members
from ..call import ADMIN, OBSERVE, OWNER, Call, Confirmation, DeliveryId, InRun
from ..request_keys import Keyed, once_in_memory
from .agents import change_agent
from .nodes import retire


@get("/v1/runs/{run:str}/finish", access=OBSERVE)
async def plan_finish(
    request: Call,
    run: FromPath[str],
    successor: FromQuery[str | None] = None,
    cancel_unread: FromQuery[bool] = False,
    archive: FromQuery[str | None] = None,
) -> FinishPlan:
    """What finishing the run would stop, remove and cancel, or why it would refuse."""
    wanted = Finish(False, successor, cancel_unread, archive)
    return await finishing.plan(request.controller, request.caller, run, wanted)


@post("/v1/runs/{run:str}/finish", access=ADMIN, status_code=200)
async def finish_run(
    request: Call, run: FromPath[str], data: JSONBody[Finish], once: Keyed, confirmation: Confirmation = None
) -> Finished:
    """Stop launched agents, remove joined ones, cancel unread mail, and close the run."""
    return await once_in_memory(
        request,
        once,
        lambda: finishing.finish(request.controller, request.caller, run, data, confirmation, once),
    )


@post("/v1/archives", access=OWNER, status_code=200)
async def archive_run(request: Call, data: JSONBody[NewArchive], once: Keyed) -> Archive:
    """Export a finished run, have its nodes retain their spools, verify both, and delete its rows."""
    return await once_in_memory(
        request, once, lambda: archival.archive(request.controller, request.caller, data)
    )


@post("/v1/archives/closed", access=OWNER, status_code=200)
async def archive_closed(request: Call, data: JSONBody[ArchiveClosed], once: Keyed) -> ArchivedRuns:
    """Archive each closed run to a folder of its own. One that is refused is listed, and stops no other."""
    return await once_in_memory(
        request, once, lambda: archival.archive_closed(request.controller, request.caller, data)
    )


@get("/v1/archives", access=OBSERVE)
async def list_archives(request: Call) -> list[Archive]:
    """Every archival, and how far it has got."""
    return await request.controller.read(archives.every)


@post("/v1/history/archive", access=OWNER, status_code=200)
async def archive_history(request: Call, once: Keyed) -> RetiredHistory:
    """Retire the terminals and logs of archived agents, on every node."""
    return await once_in_memory(
        request, once, lambda: history.retire_history(request.controller, request.caller)
    )


@post("/v1/nodes/{node:str}/archives/pull", access=OWNER, status_code=200)
async def pull_archives(
    request: Call, node: FromPath[str], data: JSONBody[PullArchives], once: Keyed
) -> Pulled:
    """Copy a node's archived spools to the controller, verify them, and free them there."""
    return await once_in_memory(
        request, once, lambda: pulling.pull(request.controller, request.caller, node, data.output)
    )


@post("/v1/nodes/{node:str}/archives/write-off", access=OWNER, status_code=200)
async def write_off_archives(
    request: Call, node: FromPath[str], data: JSONBody[Confirmed], once: Keyed
) -> Node:
    """Give up every archived spool on a node that was not pulled. No file is deleted."""

    write_off = once(Node, lambda tx: losses.write_off_archives(tx, request.caller, node, data))
    return await request.controller.write(write_off)


@post("/v1/nodes/{node:str}/lost", access=OWNER, status_code=200)
async def lose_node(request: Call, node: FromPath[str], data: JSONBody[Confirmed], once: Keyed) -> Node:
    """Give a machine up for good. Its agents become `lost`, and publish nothing if it returns."""

    return await retire(request, node, once, lambda tx: losses.lose_node(tx, request.caller, node, data))


@post("/v1/deliveries/{delivery:int}/write-off", access=OWNER, status_code=200)
async def write_off_delivery(
    request: Call, delivery: DeliveryId, data: JSONBody[Confirmed], once: Keyed
) -> Receipt:
    """An unresolved delivery to an agent that is gone keeps its state, but blocks nothing any more."""
    return await request.controller.write(
        once(Receipt, lambda tx: losses.write_off_delivery(tx, request.caller, delivery, data))
    )


@post("/v1/agents/{agent:str}/write-off/mail", access=OWNER, status_code=200)
async def write_off_mail(
    request: Call, agent: FromPath[str], data: JSONBody[Confirmed], once: Keyed, run: InRun = None
) -> list[Receipt]:
    """Write off every unresolved delivery to an agent that is gone."""
    run = request.run_filter(run)

    def write_off(tx: Transaction) -> list[Receipt]:
        return losses.write_off_mail(tx, request.caller, members.find(tx, agent, run), data)

    return await request.controller.write(once(list[Receipt], write_off))


@post("/v1/agents/{agent:str}/write-off/spool", access=OWNER, status_code=200)
async def write_off_spool(
    request: Call, agent: FromPath[str], data: JSONBody[Confirmed], once: Keyed, run: InRun = None
) -> AgentRecord:
    """Give up a damaged spool, so that stopping and archival go on without it."""
    return await change_agent(request, agent, run, once, losses.write_off_spool, data)
