"""The controller process: puts the parts together, runs them, and takes them down in order."""

import asyncio
import gc
import signal
import sqlite3
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import peewee
import uvloop
from loguru import logger

from ..actors.base import call_on
from ..actors.room import Room
from ..rules.platform.processes import share_one_heap
from ..rules.platform.system import allow_many_files
from ..rules.refusal import Refusal
from ..services.automatic_archival import archive_automatically
from ..services.blobs import sweep_blobs
from ..services.caps import enforce_caps
from ..services.code.landings import run_landings, send_landing_notices
from ..services.code.saving import save_checkouts
from ..services.controller import Controller
from ..services.enrolment import Enrolment
from ..services.health import track_concerns
from ..services.notices import send_notices
from ..services.notifications.sending import sending_notifications
from ..services.restarts import restart_agents
from ..services.snapshots import take_scheduled
from ..services.tasks import offer_tasks
from ..services.templates import remove_left_over
from ..store.db import hub, statedir
from ..store.db.disk import Reserve
from ..store.db.sql import timestamp
from ..store.federation import peers
from ..store.roster import nodes
from ..transport.federation.gateway import Gateway
from ..transport.http import internal_calls
from ..transport.http.app import make_app
from ..transport.http.call import ON_OWNER_SOCKET, SITE, Site
from ..transport.http.listeners import Listener, OwnerSocket, tcp_socket, url_of
from ..transport.http.origins import with_origin_check
from ..transport.http.send_fast_path import with_send_fast_path
from ..transport.http.settings import Settings, read_settings
from ..transport.ssh.dialer import SshDialer
from .logs import start_logging
from .upkeep import keep_running, repair_disk, run_upkeep

# Each follows the store, so one that is started again goes on where it left off.
_JOBS = (
    track_concerns,
    enforce_caps,
    send_notices,
    offer_tasks,
    sweep_blobs,
    restart_agents,
    run_landings,
    send_landing_notices,
    save_checkouts,
    remove_left_over,
    archive_automatically,
)


def serve(
    state: Path,
    *,
    host: str | None,
    port: int | None,
    public_url: str | None,
    on_ready: Callable[[str], None],
    log_to_stderr: bool,
) -> None:
    """Run the controller until SIGTERM, SIGINT or the shutdown route."""
    share_one_heap()
    state = state.resolve()
    settings = read_settings(state, host=host, port=port, public_url=public_url)
    try:
        with statedir.hold(state) as database:
            start_logging(state, log_to_stderr)
            Reserve(state).fill()
            allow_many_files()  # each client and node takes a descriptor
            uvloop.run(_run_as_process(state, database, settings, on_ready))
    except (sqlite3.OperationalError, peewee.OperationalError, OSError) as error:
        cause = f"The controller cannot use {state}: {error}."
        raise Refusal("storage", cause, "Check that disk's free space.") from None


def tune_collector() -> None:
    """Make garbage collection rare but complete. Lost links and dropped streams leave old cycles behind."""
    gc.freeze()  # what start-up made stays, and need not be scanned again and again
    gc.collect()  # a full pass waits for growth by a quarter, which must not count what is frozen
    gc.set_threshold(20_000, 0, 0)


async def _run_as_process(
    state: Path, database: Path, settings: Settings, on_ready: Callable[[str], None]
) -> None:
    def ready(url: str) -> None:
        tune_collector()
        on_ready(url)

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await run_hub(state, database, settings, ready, stopping)


async def run_hub(
    state: Path, database: Path, settings: Settings, on_ready: Callable[[str], None], stopping: asyncio.Event
) -> None:
    """Run the actors and the API until `stopping` is set."""
    loop, app = asyncio.get_running_loop(), make_app()
    fast_app = with_send_fast_path(app)

    def marked_app(**marks: bool) -> Any:
        async def enter(scope: Any, receive: Any, send: Any) -> None:
            scope.update(marks, **{SITE: site})
            await fast_app(scope, receive, send)

        return enter

    controller = Controller(
        database,
        settings.limits,
        SshDialer(),
        partial(internal_calls.answer, marked_app()),
        settings.federation,
        Room(settings.archive.folder),
    )
    async with AsyncExitStack() as stack:
        gateway = Gateway(controller, state)
        stack.push_async_callback(gateway.close)
        stack.push_async_callback(controller.stop)
        server, saved = settings.server, hub.facts(controller.db)
        owner = stack.enter_context(closing(OwnerSocket(state)))
        tcp = stack.enter_context(tcp_socket(server, saved["port"]))
        unix = stack.enter_context(owner.bind())
        port = tcp.getsockname()[1]
        url = url_of(server, port)
        site = Site(
            controller, Enrolment(controller), gateway, state, url, timestamp(), stopping.set, marked_app()
        )
        app.state.server = server
        app.state.snapshots = settings.snapshots
        listeners = [
            Listener(with_origin_check(marked_app(), server, site), tcp, server.tls_cert, server.tls_key),
            Listener(marked_app(**{ON_OWNER_SOCKET: True}), unix),
        ]
        await controller.start(str(state / nodes.LOCAL), died=partial(call_on, loop, stopping.set))
        await controller.write(lambda tx: peers.set_url_at_start(tx, server.public_url, url, port))
        controller.connect_nodes()
        for listener in listeners:
            await listener.open()
        await gateway.start_peers()  # only now, since a peer calls back for the key
        logger.info("Listening at {}", url)
        on_ready(url)
        await stack.enter_async_context(sending_notifications(controller))
        jobs = (*_JOBS, partial(run_upkeep, owner=owner, listener=listeners[1]))
        jobs += (partial(take_scheduled, schedule=settings.snapshots),)
        tasks = [asyncio.create_task(keep_running(job, controller)) for job in jobs]
        await stopping.wait()
        for task in tasks:
            task.cancel()
        await repair_disk(controller)
        logger.info("Stopping")
        controller.signals.close()
        await asyncio.gather(*(listener.shutdown() for listener in listeners))
        if not controller.supervised:
            raise Refusal(
                "internal", "The controller's supervisor failed.", "See controller.log, and start it again."
            )
