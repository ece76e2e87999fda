"""Starts, stops and inspects launched agents. Each step can be cut short and repeated."""

import os
import threading
import time
from contextlib import suppress
from typing import Optional

from ..rules.link.launches import (
    AnswerPrompt,
    Interrupt,
    LaunchRecord,
    Park,
    PlanCheckout,
    Rebind,
    Start,
    Stop,
    Tail,
    Terminal,
)
from ..rules.link.wire import ProcessState
from ..rules.names import known_as
from ..rules.refusal import Refusal
from ..rules.shapes import encode
from . import controls
from .disk import FileBatch, exists, make_folder, publish, remove, remove_folder, sync
from .engines.choice import engine_of, process_of
from .exchange import require_spool
from .fence import Fence
from .launch import attempts, environment, output, temporary
from .launch.attempts import Attempt, record_of
from .launch.binding import SessionBinding
from .launch.polling import wait_until
from .layout import LaunchFolder, Spool
from .marks import Marker
from .notify_fifo import notify_tools
from .relays import relays_of
from .spool.attachments import remove_unused

_START_SECONDS = 10


class Launcher:
    def __init__(self, fence: Fence, marker: Marker, home: Optional[str] = None) -> None:
        self._fence, self._marker, self._home = fence, marker, home or fence.home
        self._locks: dict[str, threading.Lock] = {}

    def start(self, op: Start) -> ProcessState:
        """Create the agent's spool and begin attempt `op.attempt`, unless that has begun already."""
        self._marker.advance(op.clock)
        launch, engine = self._launch(op.record.agent), engine_of(op.record)
        with self._lock(launch):
            self._make(launch, op.record)
            before = process_of(launch)
            if before.attempt < op.attempt:
                if op.replace and before.state != "unknown":
                    engine.end(launch, op.record, op.attempt - 1)
                elif before.attempt and before.state != "exited":
                    raise Refusal(
                        "still-running",
                        f"{_display_name(op.record)} may still be running. {before.detail or ''}".strip(),
                        "Only an agent that has exited can be resumed.",
                    )
                try:
                    self._begin(launch, op)
                except Refusal as refusal:
                    engine.fail(launch, op.attempt, refusal.message)
            return _await_start(launch, _START_SECONDS)

    def plan_checkout(self, op: PlanCheckout) -> bool:
        from .git.preparing import take_plan  # most helpers never run git

        launch = self._launch(op.record.agent)
        taken = take_plan(launch, self._fence.staging, op)  # with no lock, since a start waits for it
        if exists(launch.stopped):
            remove(launch.checkout_plan)
        return taken

    def park(self, op: Park) -> ProcessState:
        """End the attempt's processes. Its spool, variables and conversation stay."""
        launch = self._launch(op.record.agent)
        require_spool(launch.spool)
        with self._lock(launch):
            before = process_of(launch)
            _refuse_elsewhere(before)
            if before.attempt <= op.attempt:
                with suppress(OSError):  # only an adoption reads it
                    publish(self._fence.staging, launch.parked, b"%d" % before.attempt)
                engine_of(op.record).end(launch, op.record, op.attempt)
            return process_of(launch)

    def stop(self, op: Stop) -> ProcessState:
        """End the agent's processes for good, and seal its spool."""
        self._marker.advance(op.clock)
        launch = self._launch(op.record.agent)
        with self._lock(launch):
            if op.origin and (forgotten := attempts.forgotten(launch, op.origin)):
                _refuse_elsewhere(forgotten)
            self._make(launch, op.record)
            _refuse_elsewhere(process_of(launch))
            with suppress(OSError):  # a full disk must not keep the agent running
                self._mark_stopped(launch)
            if not exists(launch.jobs) and attempts.latest(launch):
                _refuse_elsewhere(_await_start(launch, 2))
            engine_of(op.record).end(launch, op.record)
            remove(launch.env)
            remove(launch.local_env)
            temporary.clear(launch)
            self._mark_stopped(launch)
            remove(launch.checkout_plan)
            sync(launch.path)
            remove_folder(launch.spool.tmp)
            sync(launch.spool.path)
            remove_unused(launch)
            notify_tools(launch.spool)
            return process_of(launch)

    def rebind(self, op: Rebind) -> ProcessState:
        launch = self._launch(op.agent)
        require_spool(launch.spool)
        with self._lock(launch):
            process = process_of(launch)
            _refuse_elsewhere(process)
            if process.state == "suspended":
                SessionBinding(launch, process.attempt).rebind()
            return process_of(launch)

    def answer_prompt(self, op: AnswerPrompt) -> str:
        taken = self._control(op.agent, controls.Control(op.answer))
        return "unknown" if taken is None else "taken" if taken else "closed"

    def interrupt(self, op: Interrupt) -> bool:
        ran = self._control(op.agent, controls.Control())
        if ran is None:
            cause = "The runtime did not say whether it ended the turn."
            raise Refusal("outcome-unknown", cause, f"See `runbus agent show {op.agent}`.")
        return ran

    def tail(self, op: Tail) -> str:
        launch = self._launch(op.agent)
        require_spool(launch.spool)
        screen = None
        with suppress(Refusal):
            record, attempt = _running(launch)
            screen = engine_of(record).screen(launch, record, attempt)
        return output.tail(launch, op.lines, screen)

    def terminal(self, op: Terminal) -> list[str]:
        launch = self._launch(op.agent)
        require_spool(launch.spool)
        record, attempt = _running(launch)
        if command := engine_of(record).terminal(launch, record, attempt, op.for_console):
            return command
        raise _no_terminal(launch, "is headless")

    def _control(self, agent: str, control: controls.Control) -> Optional[bool]:
        launch = self._launch(agent)
        require_spool(launch.spool)
        return controls.send(launch, control)

    def _launch(self, agent: str) -> LaunchFolder:
        self._fence.check()
        return LaunchFolder(Spool.of(self._home, agent))

    def _lock(self, launch: LaunchFolder) -> threading.Lock:
        return self._locks.setdefault(launch.path, threading.Lock())

    def _mark_stopped(self, launch: LaunchFolder) -> None:
        if not exists(launch.stopped):
            publish(self._fence.staging, launch.stopped, b"")

    def _make(self, launch: LaunchFolder, record: LaunchRecord) -> None:
        make_folder(launch.attempts)
        spool = launch.spool
        if not exists(spool.path):
            staged = Spool(f"{self._fence.staging}/{os.urandom(8).hex()}")
            # Not `make_folder`, which would bring a deleted staging folder back.
            for folder in (staged.path, *staged.folders):
                os.mkdir(folder, 0o700)
            publish(staged.tmp, staged.record, encode(record))
            make_folder(os.path.dirname(spool.path))
            os.rename(staged.path, spool.path)
        sync(os.path.dirname(spool.path))

    def _begin(self, launch: LaunchFolder, op: Start) -> None:
        if exists(launch.stopped) or launch.spool.is_sealed():
            raise Refusal("stopped", "The agent was stopped, which is final.")
        make_folder(launch.received)
        relays_of(self._fence).prepare(launch, op.record)
        batch = FileBatch(self._fence.staging)
        batch.put({launch.record: encode(op.record), **environment.files_to_save(launch, op)})
        batch.sync()
        engine_of(op.record).start(launch, op.record, op.attempt)


def _display_name(record: LaunchRecord) -> str:
    return known_as(record.agent, record.label, record.run)


def _running(launch: LaunchFolder) -> tuple[LaunchRecord, Attempt]:
    process = process_of(launch)
    _refuse_elsewhere(process)
    attempt = attempts.numbered(launch, process.attempt)
    if attempt is None or process.state == "exited":
        raise _no_terminal(launch, "is not running")
    return record_of(launch), attempt


def _no_terminal(launch: LaunchFolder, cause: str) -> Refusal:
    agent = launch.spool.agent
    called = _display_name(record_of(launch)) if exists(launch.record) else agent
    remedy = f"See its output with `runbus agent logs {agent}`."
    return Refusal("no-terminal", f"{called} {cause}, so it has no terminal.", remedy)


def _refuse_elsewhere(process: ProcessState) -> None:
    if process.state == "unknown" and not process.job:
        raise attempts.other_host(process)


def _await_start(launch: LaunchFolder, seconds: float) -> ProcessState:
    """Wait until the command runs. A runtime may need far longer to be ready, which the watcher reports.

    So may a checkout, which is given a tenth of the time. A job that is queued is not waited for.
    """
    patience = time.monotonic() + seconds / 10

    def runs() -> bool:
        process = process_of(launch)
        if process.state != "starting" or process.queued:
            return True
        attempt = attempts.numbered(launch, process.attempt)
        return bool(attempt and (attempt.bridged or (attempt.detail and time.monotonic() > patience)))

    wait_until(runs, seconds)
    return process_of(launch)
