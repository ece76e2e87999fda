"""The runner's work for an agent with an adapter: starting the runtime, its server and its bridge."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Optional

from ...rules.backoff import Backoff
from ...rules.link.launches import LaunchRecord
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import exists, publish, read_json, read_text
from ..launch import attempts, output, tmux
from ..launch.attempts import Attempt
from ..launch.binding import BridgeStatus, SessionBinding
from ..launch.polling import once_possible, wait_until
from ..launch.process_group import end_group, start_group
from ..launch.shim import python_command
from ..layout import LaunchFolder
from ..notify_fifo import notify_helper
from .adapter import StartContext, make_adapter
from .headless_terminal import HeadlessTerminal

_SERVER_SECONDS = 60
_SLOW_START_SECONDS = 40
_STABLE_SECONDS = 10  # a bridge that ran this long is restarted at once
_DIALOGS = {
    r"trust (the files in )?this (folder|dir|repo)|do you trust": "asks whether you trust the workspace",
    r"sign in with|select login method|use this API key|needs you to log in": "asks you to log in",
    r"choose the text style": "asks its first-run questions",
    r"enter (to )?(confirm|continue)": "shows a dialog",
}


class RuntimeProcesses(ExitStack):
    """One attempt's processes. Leaving the `with` block ends the server and the bridge."""

    def __init__(self, launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, log: int) -> None:
        super().__init__()
        self._launch, self._record, self._attempt, self._log = launch, record, attempt, log
        self._binding = SessionBinding(launch, attempt.number)
        self._ended = threading.Event()
        self._screen: Callable[[], bytes] = lambda: tmux.capture(record, attempt)

    def start(self, folder: str, tool: str, env: dict[str, str]) -> "subprocess.Popen[bytes]":
        launch, record = self._launch, self._record
        resume = read_text(launch.session)
        earlier = (SessionBinding(launch, number).status() for number in range(1, self._attempt.number))
        first_prompt = None if resume or any(earlier) else record.task
        if not exists(launch.since):
            publish(launch.own, launch.since, encode(time.time()))
        since = read_json(float, launch.since)
        context = StartContext(record, folder, tool, first_prompt, resume, os.getpgrp(), since)
        plan = make_adapter(context, env).plan()
        env = {**env, **plan.env}
        server = self._start_server(plan.server, plan.server_ready, env) if plan.server else None
        if exists(launch.stopped):
            raise Refusal("stopped", "The agent was stopped.")
        keyboard, screen = None, self._log if record.headless else None
        if record.headless and plan.needs_terminal:
            terminal = HeadlessTerminal()
            self.enter_context(output.keeping_screen(launch, terminal.latest, terminal.latest))
            keyboard = screen = self.enter_context(terminal).end
            self._screen, env = terminal.opening, {**env, "TERM": "xterm-256color"}
        # Before the start: a full disk is no reason to abandon a running command.
        saved = context.write("context.json", encode(context))
        runtime = subprocess.Popen(
            plan.command, cwd=record.workspace, env=env, stdin=keyboard, stdout=screen, stderr=screen
        )
        if plan.inbox_only:  # it has no session to wait for
            with suppress(subprocess.TimeoutExpired):
                runtime.wait(attempts.AT_ONCE_SECONDS)
                return runtime
            status = BridgeStatus(inbox_only=plan.inbox_only.message)
            self.enter_context(
                once_possible(lambda: (self._report_ready(None), self._binding.report(status)))
            )
            return runtime
        self.enter_context(once_possible(lambda: self._report_ready(None)))
        if server:
            threading.Thread(target=lambda: (server.wait(), runtime.terminate()), daemon=True).start()
        arguments = (launch.spool.path, self._attempt.number, saved)
        self._thread(lambda: self._run_bridge(python_command("node.adapters.spool_queue", *arguments), env))
        self._thread(self._watch_start)
        self.callback(self._ended.set)
        return runtime

    def _thread(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        self.callback(thread.join)

    def _start_server(self, command: list[str], ready: str, env: dict[str, str]) -> "subprocess.Popen[bytes]":
        server = start_group(command, env, self._log, self._record.workspace)
        self.callback(end_group, server)
        wait_until(lambda: exists(ready) or server.poll() is not None, _SERVER_SECONDS)
        if not exists(ready):
            logs = f"See `runbus agent logs {self._record.agent}`."
            raise Refusal("runtime", "The runtime's server did not come up.", logs)
        return server

    def _run_bridge(self, command: list[str], env: dict[str, str]) -> None:
        """Restart the bridge whenever it fails, until the runtime ends."""
        backoff = Backoff(0.1, longest=10)
        while not self._ended.wait(backoff.pause) and not exists(self._launch.stopped):
            began = time.monotonic()
            with suppress(OSError):
                bridge = start_group(command, env, self._log)
                while bridge.poll() is None and not self._ended.wait(0.5):
                    pass
                if end_group(bridge) == 0:
                    return
            if time.monotonic() - began > _STABLE_SECONDS:
                backoff.reset()
            else:
                backoff.next()

    def _watch_start(self) -> None:
        """Report what a start waits for, once a dialog has stayed on the screen or much time has passed."""
        began, seen, reported = time.monotonic(), None, None
        while not self._ended.wait(1) and self._binding.status() is None:
            with suppress(OSError, Refusal):
                before, seen = seen, self._dialog()
                slow = "has not opened a session" if time.monotonic() - began > _SLOW_START_SECONDS else None
                reason = seen if seen and seen == before else slow
                if reason != reported:
                    self._report_ready(reason)
                    reported = reason

    def _dialog(self) -> Optional[str]:
        screen = " ".join(self._screen().decode(errors="replace").split())
        return next((words for pattern, words in _DIALOGS.items() if re.search(pattern, screen, re.I)), None)

    def _report_ready(self, reason: Optional[str]) -> None:
        record = self._record
        remedy = (
            "A headless agent has no terminal to answer in: stop it, and launch it without --headless."
            if record.headless
            else f"Open its terminal with `runbus agent terminal {record.agent}`."
        )
        detail = reason and f"{os.path.basename(record.command[0])} {reason}. {remedy}"
        attempts.update(self._launch, replace(self._attempt, state="ready", detail=detail))
        notify_helper(self._launch.spool)
