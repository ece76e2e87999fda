"""Starts Claude Code, giving it the bus's MCP server and hooks through flags alone."""

import json
import os
import shlex
import threading
import time
import uuid
from typing import Optional

from ....rules.link.reports import Answer, Report, TurnReport
from ....rules.platform import remedies
from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import exists, make_folder
from ...launch.polling import wait_until
from ...launch.shim import python_command
from ..adapter import (
    SERVER,
    RuntimeInput,
    RuntimeStatus,
    StartContext,
    StartPlan,
    Unsupported,
    received_folder,
    wake_bridge,
)
from ..flags import Flags, two_prompts
from ..hooks import NOTICE_EVENTS, hook_group
from ..probes import HelpText
from .login import is_logged_out
from .prompts import Facts, Prompts
from .tool_calls import ToolCalls
from .window import ALWAYS_LOAD, Entry, Window, config_folder, may_read, transcript_path

_SETTINGS = "claude-settings.json"
_SOCKET_SECONDS = 15
_FIRST_PROMPT_SECONDS = 15
_HOOK_SECONDS = 2_000_000  # 23 days, which in milliseconds just fits a JavaScript timer
_ROW_SECONDS = 1  # in which a turn's first row is written
_INTERRUPT_SECONDS = 5
_INTERRUPT = "runbus interrupted this turn"


class Claude(Window):
    def __init__(self, context: StartContext, env: dict[str, str]) -> None:
        super().__init__(config_folder(env), self._was_launched, context.since, turns_only=False)
        self._context, self._env = context, env
        self._settings = f"{context.folder}/{_SETTINGS}"
        self._opened = f"{context.folder}/session-opened"
        self._first_seen = self._opened_seen = 0.0
        self._prompt_folder = f"{context.folder}/prompts"
        self._prompts = Prompts(self._prompt_folder)
        self._login_check = threading.Thread(target=self._check_login, daemon=True)
        self._is_logged_out = False

    def plan(self) -> StartPlan:
        context, flags = self._context, Flags(self._context.record.command)
        one_shot, usage = flags.has("-p", "--print"), HelpText(context.record, self._env)
        prompt = context.first_prompt
        if lack := usage.lacking("--mcp-config", "--settings"):
            return StartPlan(flags.command(prompt=prompt), needs_terminal=False, inbox_only=lack)
        if prompt and flags.has_prompt(usage.arities()):
            raise two_prompts()
        make_folder(self._prompt_folder)
        context.write(_SETTINGS, encode(self._merged(flags.take("--settings"), bridged=not one_shot)))
        os.utime(self._settings, (time.time(), time.time()))  # this clock, not a file server's
        servers = {"mcpServers": {SERVER: {"command": context.tool, "args": ["mcp"], **ALWAYS_LOAD}}}
        added = ["--mcp-config", json.dumps(servers), "--settings", self._settings]
        if context.resume:
            flags.drop_prompt(usage.arities())
            flags.take("--resume", "-r", "--session-id", "--from-pr")
            flags.drop("--continue", "-c", "--fork-session")
            # A session in which nothing was said has no transcript, and cannot be resumed.
            flag = "--resume" if transcript_path(self._config, context.resume) else "--session-id"
            added += [flag, context.resume]
        command = flags.command(*added, prompt=prompt)
        lack = Unsupported("with --print, Claude Code ends after one answer") if one_shot else None
        return StartPlan(command, needs_terminal=not one_shot, inbox_only=lack)

    def look(self) -> Optional[RuntimeStatus]:
        status = super().look()
        if status is None and not self._socket and exists(self._opened):
            self._opened_seen = self._opened_seen or time.monotonic()
            if time.monotonic() - self._opened_seen > _SOCKET_SECONDS:
                raise Unsupported("this Claude Code opened a session, but no inbox socket for it")
        if status and self._login_check.ident is None:
            self._login_check.start()
        if status and self._prompts.any_open():  # the registry does not show a background sub-agent's
            status = status._replace(presence="approval")
        if status and self._context.first_prompt:
            # The socket opens a moment before the first prompt is taken up, and mail must not overtake that.
            self._first_seen = self._first_seen or time.monotonic()
            early = time.monotonic() - self._first_seen < _FIRST_PROMPT_SECONDS
            if early and not transcript_path(self._config, status.session):
                return status._replace(accepting=False)
        return status

    def reports(self) -> list[Report]:
        reports = super().reports() + self._prompts.take()
        if self._is_logged_out and self._seen:
            self._is_logged_out, started = False, self._seen["startedAt"] / 1000
            if not self._conversation or self._conversation.turns.last_began < started:
                words = f"Not logged in. Run /login at its terminal.{remedies.for_claude_login()}"
                failed = TurnReport("failed", words, "login")
                reports.append(Report(f"logged-out:{started}", time.time(), failed))
        return reports

    def answer(self, answer: Answer) -> bool:
        return self._prompts.answer(answer, lambda: self._facts(self._catch_up()))

    def interrupt(self) -> bool:
        """End the turn at its prompt, or else by an urgent message, which a hook keeps from the model."""

        def is_idle() -> bool:
            return self._catch_up().get("status") == "idle"

        wait_until(lambda: is_idle() or bool(self._running_turn()), _ROW_SECONDS)
        if is_idle() or not (self._seen and self._conversation and (turn := self._running_turn())):
            return False
        if self._conversation.turns.is_waiting:
            cause = (
                "Its turn waits for sub-agents in the background, which Claude Code lets only its user stop."
            )
            remedy = f"Stop them at its terminal, or run `runbus agent restart {self._context.record.agent}`."
            raise Refusal("runtime", cause, remedy)
        if not self._prompts.interrupt():
            key = str(uuid.uuid4())  # in the text too, since Claude Code drops a repeated one
            self._write(RuntimeInput(self._seen["sessionId"], key, f"{_INTERRUPT} ({key})"), priority="now")
        if not wait_until(lambda: is_idle() or self._running_turn() != turn, _INTERRUPT_SECONDS):
            raise OSError("Claude Code ends the turn only when its running tool call has ended")
        return True

    def _catch_up(self) -> Entry:
        entry = super()._catch_up()
        self._prompts.catch_up(self._facts(entry))
        return entry

    def _facts(self, entry: Entry) -> Facts:
        calls = self._conversation.tool_calls if self._conversation else ToolCalls()
        return Facts(entry.get("status", ""), entry.get("statusUpdatedAt", 0) / 1000, calls)

    def _check_login(self) -> None:
        self._is_logged_out = is_logged_out(self._context.record, self._env, self._settings)
        if self._is_logged_out:
            wake_bridge(self._env)

    def _was_launched(self, entry: Entry) -> bool:
        started_since = entry["startedAt"] / 1000 >= os.stat(self._settings).st_mtime - 1
        return started_since and os.getpgid(entry["pid"]) == self._context.group

    def _merged(self, given: Optional[str], *, bridged: bool) -> Entry:
        """Return the user's --settings with the bus's added, since only the last such flag counts."""
        record = self._context.record
        notice = shlex.join([self._context.tool, "notice", "--format", "claude"])
        hooks = [(event, hook_group(event, notice)) for event in NOTICE_EVENTS]
        hooks.append(("SessionStart", hook_group("SessionStart", shlex.join(["touch", self._opened]))))
        hooks += self._bridge_hooks() if bridged else []
        try:
            if given and not given.lstrip().startswith("{"):
                with open(os.path.join(record.workspace, given), encoding="utf-8") as file:
                    given = file.read()
            settings = json.loads(given or "{}")
            for event, group in hooks:
                settings.setdefault("hooks", {}).setdefault(event, []).append(group)
            allowed = settings.setdefault("permissions", {}).setdefault("allow", [])
            allowed.append(may_read(received_folder(self._env)))
            if record.allow_bus_tools:
                allowed.append(f"mcp__{SERVER}")
        except (ValueError, AttributeError) as error:
            raise Refusal(
                "invalid", f"its --settings are not Claude Code's JSON settings ({error})."
            ) from None
        return settings | ({"crossSessionInbound": "accept"} if record.accept_inbound else {})

    def _bridge_hooks(self) -> list[tuple[str, Entry]]:
        """Return the hooks that pass on a prompt, block an interrupt's message, and wake the bridge."""
        module, spool = "node.adapters.claude_hook", self._env["RUNBUS_SPOOL"]
        terminal = os.ttyname(0) if not self._context.record.headless and os.isatty(0) else None
        ask = f"exec {shlex.join(python_command(module, spool, self._prompt_folder, terminal))}"
        wake = f"cat >/dev/null; {shlex.join(python_command(module, spool))} >/dev/null 2>&1 &"
        asking = ("PermissionRequest", hook_group("PermissionRequest", ask, timeout=_HOOK_SECONDS))
        is_interrupt = shlex.join(["grep", "-F", f'"prompt":"{_INTERRUPT}'])
        blocked = json.dumps({"decision": "block", "reason": _INTERRUPT})
        block = f"if {is_interrupt} >/dev/null; then echo {shlex.quote(blocked)}; fi"
        return [
            asking,
            ("UserPromptSubmit", hook_group("UserPromptSubmit", block)),
            *((event, hook_group(event, wake)) for event in ("Stop", "StopFailure")),
        ]
