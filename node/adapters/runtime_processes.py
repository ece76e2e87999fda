"""The runner's part for an agent with an adapter: what it starts beside the runtime, and keeps going."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Optional

from ...rules.link.wire import LaunchRecord
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import exists, publish
from ..launch import attempts, output, tmux
from ..launch.attempts import Attempt
from ..launch.binding import BridgeStatus, SessionBinding, bound_session
from ..launch.shim import python_command
from ..layout import LaunchFolder
from ..notify_fifo import notify_helper
from .adapter import StartContext, make_adapter
from .headless_terminal import HeadlessTerminal
from .process_group import end_group

_SERVER_SECONDS = 60
_SLOW_START_SECONDS = 40
_DIALOGS = {
    r"trust (this|the files in this) (folder|directory)|do you trust": "asks whether you trust the workspace",
    r"sign in with|select login method|use this API key|needs you to log in": "asks you to log in",
    r"choose the text style": "asks its first-run questions",
    r"enter (to )?(confirm|continue)": "shows a dialog",
}


class RuntimeProcesses(ExitStack):
    """Leaving the `with` block ends all that it started."""

    def __init__(self, launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, log: int) -> None:
        super().__init__()
        self._launch, self._record, self._attempt, self._log = launch, record, attempt, log
        self._binding = SessionBinding(launch, attempt.number)
        self._over = threading.Event()
        self._screen: Callable[[], bytes] = lambda: tmux.capture(record, attempt)

    def start(self, folder: str, tool: str, env: dict[str, str]) -> "subprocess.Popen[bytes]":
        launch, record = self._launch, self._record
        resume = bound_session(launch)
        earlier = (SessionBinding(launch, number).status() for number in range(1, self._attempt.number))
        task = None if resume or any(earlier) else record.task
        setting = StartContext(record, folder, tool, task, resume, os.getpgrp())
        plan = make_adapter(setting, env).plan()
        env = {**env, **plan.env}
        server = self._serve(plan.server, plan.server_ready, env) if plan.server else None
        if exists(launch.stopped):
            raise Refusal("stopped", "The agent was stopped.")
        keyboard, screen = None, self._log if record.headless else None
        if record.headless and plan.needs_terminal:
            terminal = HeadlessTerminal()
            self.enter_context(output.keeping_screen(launch, terminal.latest, terminal.latest))
            keyboard = screen = self.enter_context(terminal).end
            self._screen, env = terminal.opening, {**env, "TERM": "xterm-256color"}
        # Before the start: a full disk is no reason to abandon a running command.
        publish(folder, f"{folder}/setting.json", encode(setting), durable=False)
        runtime = subprocess.Popen(
            plan.command, cwd=record.workspace, env=env, stdin=keyboard, stdout=screen, stderr=screen
        )
        if plan.inbox_only:  # it has no session to wait for
            with suppress(subprocess.TimeoutExpired):
                runtime.wait(attempts.AT_ONCE_SECONDS)
                return runtime
        with suppress(OSError):
            self._say(None)
            if plan.inbox_only:
                self._binding.report(BridgeStatus(inbox_only=plan.inbox_only.message))
        if plan.inbox_only:
            return runtime
        if server:
            threading.Thread(target=lambda: (server.wait(), runtime.terminate()), daemon=True).start()
        arguments = (launch.spool.path, self._attempt.number, f"{folder}/setting.json")
        self._thread(lambda: self._keep(python_command("node.adapters.spool_queue", *arguments), env))
        self._thread(self._watch_start)
        self.callback(self._over.set)
        return runtime

    def _thread(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        self.callback(thread.join)

    def _spawn(self, command: list[str], env: dict[str, str], cwd: str) -> "subprocess.Popen[bytes]":
        """Away from the terminal, whose keys and screen are the runtime's."""
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )

    def _serve(self, command: list[str], ready: str, env: dict[str, str]) -> "subprocess.Popen[bytes]":
        server = self._spawn(command, env, self._record.workspace)
        self.callback(end_group, server)
        deadline = time.monotonic() + _SERVER_SECONDS
        while not exists(ready):
            if server.poll() is not None or time.monotonic() > deadline:
                logs = f"See `runbus agent logs {self._record.agent}`."
                raise Refusal("runtime", "The runtime's server did not come up.", logs)
            time.sleep(0.02)
        return server

    def _keep(self, command: list[str], env: dict[str, str]) -> None:
        pause = 0.0
        while not self._over.wait(pause) and not exists(self._launch.stopped):
            began = time.monotonic()
            with suppress(OSError):
                bridge = self._spawn(command, env, "/")
                while bridge.poll() is None and not self._over.wait(0.5):
                    pass
                if end_group(bridge) == 0:
                    return
            pause = 0 if time.monotonic() - began > 10 else min(10, 2 * pause + 0.1)

    def _watch_start(self) -> None:
        """Says what a start waits for, once a dialog has stayed on the screen or much time has passed."""
        began, seen, said = time.monotonic(), None, None
        while not self._over.wait(1) and self._binding.status() is None:
            with suppress(OSError, Refusal):
                before, seen = seen, self._dialog()
                slow = "has not opened a session" if time.monotonic() - began > _SLOW_START_SECONDS else None
                reason = seen if seen and seen == before else slow
                if reason != said:
                    self._say(reason)
                    said = reason

    def _dialog(self) -> Optional[str]:
        screen = " ".join(self._screen().decode(errors="replace").split())
        return next((words for pattern, words in _DIALOGS.items() if re.search(pattern, screen, re.I)), None)

    def _say(self, reason: Optional[str]) -> None:
        record = self._record
        remedy = (
            "A headless agent has no terminal to answer in: stop it, and launch it without --headless."
            if record.headless
            else f"Open its terminal with `runbus agent terminal {record.agent}`."
        )
        detail = reason and f"{os.path.basename(record.command[0])} {reason}. {remedy}"
        attempts.update(self._launch, replace(self._attempt, state="ready", detail=detail))
        notify_helper(self._launch.spool)
