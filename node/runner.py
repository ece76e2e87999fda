"""The parent of an agent's command. It outlives the helper, and records how the command ended."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace

from ..rules.refusal import Refusal
from ..rules.shapes import parse
from ..rules.wire import LaunchRecord
from . import attempts, tmux
from .attempts import Attempt, record_of
from .bell import Bell, ring_helper
from .disk import exists, read
from .layout import Launch, Spool, host_name
from .processes import MARK
from .shim import shim_folder


def main(spool: str, number: int) -> None:
    launch = Launch(Spool(spool))
    # The command shares this process group. Unlike ignoring a signal, a handler is not inherited.
    for each in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda _number, _frame: None)
    Bell(attempts.alive_path(launch, number))
    socket = os.environ.pop("TMUX", "").rsplit(",", 2)[0] or None  # or `tmux` in the agent would mean ours
    attempt = Attempt(number, host_name(), "starting", os.getpid(), socket, os.environ.pop("TMUX_PANE", None))
    try:
        if attempts.claim(launch, attempt):
            _see_through(launch, attempt)
    finally:
        tmux.close(launch, attempt)


def _see_through(launch: Launch, attempt: Attempt) -> None:
    try:
        ended = _run(launch, attempt)
    except (OSError, ValueError, Refusal) as error:
        ended = replace(attempt, state="exited", detail=f"It could not start: {error}")
    attempts.update(launch, ended)
    ring_helper(launch.spool)


def open_log(launch: Launch) -> int:
    return os.open(launch.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def held_values(launch: Launch) -> dict[str, str]:
    # Not through `load`, whose refusals quote what they were given.
    return parse(read(launch.env)) if exists(launch.env) else {}


def _run(launch: Launch, attempt: Attempt) -> Attempt:
    # A stop writes its mark and then looks for claims. This is the reverse, so one sees the other.
    if exists(launch.stopped):
        raise Refusal("stopped", "the agent was stopped.")
    record = record_of(launch)
    with shim_folder(launch) as shim, ExitStack() as beside:
        env = _environment(launch, record, shim)
        if record.adapter == "generic":
            command = subprocess.Popen(record.command, cwd=record.workspace, env=env)
            with suppress(OSError):  # a full disk is no reason to abandon a running command
                attempts.update(launch, replace(attempt, state="ready"))
        else:
            from .adapters.escort import Escort  # other agents' starts need not pay for it

            escort = Escort(launch, record, replace(attempt, bridged=True), open_log(launch))
            command = beside.enter_context(escort).start(f"{shim}/runbus-agent", env)
        # When the terminal closes, only the leader of its session is told.
        signal.signal(signal.SIGHUP, lambda _number, _frame: command.send_signal(signal.SIGHUP))
        ring_helper(launch.spool)
        code = command.wait()
    with suppress(OSError, Refusal):
        _save_screen(launch, record, attempt)
    detail = f"It was ended by a signal: {signal.strsignal(-code)}." if code < 0 else None
    return replace(attempt, state="exited", exit_code=128 - code if code < 0 else code, detail=detail)


def _environment(launch: Launch, record: LaunchRecord, shim: str) -> dict[str, str]:
    values = held_values(launch)
    missing = [name for name in record.env if name not in values]
    if missing:
        raise Refusal(
            "missing-env",
            f"the node holds no value for {', '.join(missing)}.",
            f"Give each with `runbus agent resume {record.agent} --env NAME=VALUE`.",
        )
    return {
        **os.environ,
        **values,
        "PATH": shim + os.pathsep + values.get("PATH", record.path),
        "PWD": record.workspace,
        "RUNBUS_SPOOL": launch.spool.path,
        "RUNBUS_AGENT": record.agent,
        "RUNBUS_RUN": record.run,
        MARK: launch.path,
    }


def _save_screen(launch: Launch, record: LaunchRecord, attempt: Attempt) -> None:
    if record.headless:
        return
    screen = tmux.capture(record, attempt)
    for _ in range(10):  # tmux may still be reading the last output
        earlier, screen = screen, tmux.capture(record, attempt)
        if earlier == screen:
            break
    with open(open_log(launch), "ab") as log:
        log.write(screen)
