"""The runner: the parent of an agent's command. It outlives the helper, and records how the command ended."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Optional

from ..rules.link.launches import LaunchRecord
from ..rules.refusal import Refusal
from .disk import exists
from .launch import attempts, environment, output, temporary, tmux
from .launch.attempts import Attempt, record_of
from .launch.machine import this_machine
from .launch.output import LogPipe
from .launch.polling import once_possible, repeating
from .launch.processes import MARK
from .launch.shim import shim_folder
from .layout import VERSION, LaunchFolder, Spool, host_name
from .notify_fifo import NotifyFifo, notify_helper

_RECENT_LINES = 200
_QUIET_SECONDS = 15  # Linux notes the time of a terminal's output only every 8 s

_signals: set[int] = set()  # those that this runner has received


def main(spool: str, number: int) -> None:
    launch = LaunchFolder(Spool(spool))
    # The command shares this process group. Unlike ignoring a signal, a handler is not inherited.
    for each in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda number, _frame: _signals.add(number))
    alive = NotifyFifo(attempts.alive_path(launch, number))
    socket = os.environ.pop("TMUX", "").rsplit(",", 2)[0] or None  # or `tmux` in the agent would mean ours
    pane = os.environ.pop("TMUX_PANE", None)
    attempt = Attempt(
        number, host_name(), "starting", os.getpid(), socket, pane, machine=this_machine(), version=VERSION
    )
    record, log = record_of(launch), LogPipe(launch)
    try:
        if attempts.claim(launch, attempt):
            _run_and_record(launch, record, attempt, log)
    finally:
        tmux.close(record, attempt)
        alive.wake()  # a job ends now, whatever the command left running
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    log.finish()


def _run_and_record(launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, log: LogPipe) -> None:
    try:
        code = _run(launch, record, attempt, log)
        detail = f"A signal ended it ({signal.strsignal(-code)})." if code < 0 else None
        ended = replace(attempt, state="exited", exit_code=128 - code if code < 0 else code, detail=detail)
        # A runtime may exit with 0 when its machine shuts down. Its work is not done, so that is no success.
        if code == 0 and _signals & {signal.SIGTERM, signal.SIGHUP} and not exists(launch.stopped):
            ended = replace(ended, exit_code=None, detail="It was told to end, and did.")
    except (OSError, ValueError, Refusal) as error:
        cause = str(error) if isinstance(error, Refusal) else f"{error}."
        ended = replace(attempt, state="exited", detail=f"It could not start. {cause[:1].upper()}{cause[1:]}")
    log.flush()
    attempts.update(launch, ended)
    notify_helper(launch.spool)


def _run(launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, log: LogPipe) -> int:
    output.log_earlier_screen(launch)
    with shim_folder(launch) as shim, temporary.short_folder(launch) as short, ExitStack() as stack:
        env = _environment(launch, record, shim, short)
        if record.repository and not exists(launch.stopped):
            from .git.preparing import prepare

            env |= prepare(launch, record, attempt, env, log.end)
        # A stop writes its mark and then looks for claims. We claimed first, so one sees the other.
        if exists(launch.stopped):
            raise Refusal("stopped", "The agent was stopped.")
        if not record.headless:
            stack.enter_context(repeating(partial(tmux.restore_socket, attempt, os.getppid())))
            recent, whole = partial(_recent_screen, record, attempt), partial(_whole_screen, record, attempt)
            stack.enter_context(output.keeping_screen(launch, recent, whole))
        if record.adapter == "generic":
            printed = log.end if record.headless else None
            command = subprocess.Popen(
                record.command, cwd=record.workspace, env=env, stdout=printed, stderr=printed
            )
        else:
            from .adapters.runtime_processes import RuntimeProcesses  # slow, so only when needed

            folder = stack.enter_context(temporary.scratch_link(launch, short))
            processes = RuntimeProcesses(launch, record, replace(attempt, bridged=True), log.end)
            command = stack.enter_context(processes).start(folder, f"{shim}/runbus-agent", env)
        # When the terminal closes, only the leader of its session is told.
        signal.signal(signal.SIGHUP, lambda number, _frame: _pass_on(number, command))
        with suppress(subprocess.TimeoutExpired):
            return command.wait(attempts.AT_ONCE_SECONDS)
        if record.adapter == "generic":  # a full disk is no reason to abandon a running command
            stack.enter_context(
                once_possible(partial(attempts.update, launch, replace(attempt, state="ready")))
            )
        notify_helper(launch.spool)
        return command.wait()


def _pass_on(number: int, command: "subprocess.Popen[bytes]") -> None:
    _signals.add(number)
    command.send_signal(number)


def _environment(launch: LaunchFolder, record: LaunchRecord, shim: str, short: str) -> dict[str, str]:
    # Its tmux and screen sessions are its own, so that the user's never join them and end with them.
    env = environment.of_agent(launch, record, {"TMUX_TMPDIR": short, "SCREENDIR": f"{short}/screen"})
    return {
        **env,
        "PATH": shim + os.pathsep + env["PATH"],
        "PWD": record.workspace,
        "RUNBUS_SPOOL": launch.spool.path,
        "RUNBUS_AGENT": record.agent,
        "RUNBUS_RUN": record.run,
        MARK: launch.path,
    }


def _recent_screen(record: LaunchRecord, attempt: Attempt) -> Optional[bytes]:
    """Return the terminal's last lines, or None while it is quiet, which saves a call to tmux."""
    quiet = time.time() - os.fstat(1).st_mtime > _QUIET_SECONDS
    return None if quiet else tmux.capture(record, attempt, _RECENT_LINES)


def _whole_screen(record: LaunchRecord, attempt: Attempt) -> bytes:
    screen = tmux.capture(record, attempt)
    for _ in range(10):  # tmux may still be reading the last output
        earlier, screen = screen, tmux.capture(record, attempt)
        if earlier == screen:
            break
    return screen
