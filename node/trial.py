"""Tries an engine for `runbus doctor`, with a real launch that the hub never hears of."""

import os
from contextlib import suppress
from threading import Lock

from ..rules.engines import EngineTrial, options_of
from ..rules.link.checks import Check, TryEngine
from ..rules.link.launches import LaunchRecord, Resolve, Start, Stop
from ..rules.link.wire import ProcessState
from ..rules.refusal import Refusal
from ..rules.text.wrapper import printable
from .disk import exists, make_folder, remove_folder
from .engines.choice import engine_of, name_of, process_of
from .fence import Fence
from .launch import attempts, output
from .launch.polling import wait_until
from .launch.resolve import Resolver
from .launcher import Launcher
from .layout import LaunchFolder, Spool, launches_in
from .marks import Marker

_SECONDS = 20
_COMMAND = ["/bin/sh", "-c", "runbus-agent --help >/dev/null"]


class Trials:
    """A trial's files are laid out like a node's, in its `trial/`, apart from the hub's agents."""

    def __init__(self, fence: Fence, marker: Marker, resolver: Resolver) -> None:
        self._home, self._resolver = f"{fence.home}/trial", resolver
        self._launcher, self._lock = Launcher(fence, marker, self._home), Lock()

    def run(self, op: TryEngine) -> Check:
        name = name_of(op.trial)
        if not self._lock.acquire(timeout=_SECONDS):
            raise Refusal("unavailable", "Another trial is under way on this node.", "Try again.")
        try:
            try:
                self._clear()
                return self._try(name, op.trial)
            finally:
                self._clear()
        except Refusal as refusal:
            return Check(name, "failed", printable(refusal.message))
        finally:
            self._lock.release()

    def clear(self) -> None:
        """End a trial that an earlier helper left. If that fails, the next trial tries again."""
        with self._lock, suppress(OSError, Refusal):
            self._clear()

    def _clear(self) -> None:
        for launch in launches_in(self._home):
            if exists(launch.record):
                self._launcher.stop(Stop(attempts.record_of(launch)))
        if exists(self._home):
            remove_folder(self._home)

    def _try(self, name: str, trial: EngineTrial) -> Check:
        agent, options = f"trial-{os.urandom(4).hex()}", options_of(trial)
        # A container has a home of its own. A job works in a folder that its host must share anyway.
        make_folder(self._home)
        op = Resolve(_COMMAND[0], None if trial.container else self._home, trial.headless, **options)
        found = engine_of(op).resolve(op, self._resolver)
        record = LaunchRecord(
            *(agent, None, "doctor", "doctor", trial.node, _COMMAND, found.workspace, found.path),
            headless=trial.headless,
            adapter="generic",
            env=[],
            engine_program=found.engine_program,
            **options,
        )
        launch = LaunchFolder(Spool.of(self._home, agent))
        self._launcher.start(Start(record, 1))
        wait_until(lambda: process_of(launch).state == "exited", _SECONDS, pause=0.1)
        return _verdict(name, launch, process_of(launch))


def _verdict(name: str, launch: LaunchFolder, process: ProcessState) -> Check:
    job = f" in {process.job}" if process.job else ""
    if process.exit_code == 0 and (attempt := attempts.latest(launch)):
        return Check(name, "ok", printable(f"`runbus-agent` ran on {attempt.host[:100]}{job}"))
    # The trial's log goes with it, so it is quoted in place of the advice to read it.
    why = (process.detail or "").partition(" See `runbus agent logs")[0]
    if process.queued:
        detail = f"The job was accepted, but still queued after {_SECONDS} s, and is cancelled. {why}"
        return Check(name, "warning", detail.strip(), "Try again with options that start sooner.")
    ending = f"did not end within {_SECONDS} s" if process.state != "exited" else "failed"
    code = f" with exit code {process.exit_code}" if process.exit_code else ""
    printed = output.tail(launch, 10, None)[-2000:].strip()
    fix = printable(f"It printed:\n{printed}") if printed else None
    return Check(name, "failed", f"A trial{job} {ending}{code}. {why}".strip(), fix)
