"""Claude Code, launched: its window is given the bus's server and hooks through flags alone."""

import json
import os
import shlex
import time
from typing import Optional

from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import exists, publish
from .adapter import SERVER, RuntimeStatus, StartContext, StartPlan, Unsupported
from .claude_window import ALWAYS_LOAD, Entry, Window, config_folder, transcript_path
from .flags import Flags, two_prompts
from .hooks import NOTICE_EVENTS, hook_group
from .probes import HelpText

_SOCKET_SECONDS = 15
_TASK_SECONDS = 15


class Claude(Window):
    def __init__(self, setting: StartContext, env: dict[str, str]) -> None:
        super().__init__(config_folder(env), self._was_launched)
        self._setting, self._env = setting, env
        self._settings = f"{setting.folder}/claude-settings.json"
        self._opened = f"{setting.folder}/session-opened"
        self._first_seen = self._opened_seen = 0.0

    def plan(self) -> StartPlan:
        setting, flags = self._setting, Flags(self._setting.record.command)
        one_shot, usage = flags.has("-p", "--print"), HelpText(setting.record, self._env)
        if lack := usage.lacking("--mcp-config", "--settings"):
            return StartPlan(flags.command(prompt=setting.task), needs_terminal=False, inbox_only=lack)
        if setting.task and flags.has_prompt(usage.arities()):
            raise two_prompts()
        publish(setting.folder, self._settings, encode(self._merged(flags.take("--settings"))), durable=False)
        os.utime(self._settings, (time.time(), time.time()))  # this clock, not a file server's
        server = {"command": setting.tool, "args": ["mcp"]}
        servers = {"mcpServers": {SERVER: server | ALWAYS_LOAD}}
        added = ["--mcp-config", json.dumps(servers), "--settings", self._settings]
        if setting.resume:
            flags.drop_prompt(usage.arities())
            flags.take("--resume", "-r", "--session-id", "--from-pr")
            flags.drop("--continue", "-c", "--fork-session")
            # A session in which nothing was said has no transcript, and cannot be resumed.
            added += [
                "--resume" if transcript_path(self._config, setting.resume) else "--session-id",
                setting.resume,
            ]
        command = flags.command(*added, prompt=setting.task)
        lack = Unsupported("with --print, Claude Code ends after one answer") if one_shot else None
        return StartPlan(command, needs_terminal=not one_shot, inbox_only=lack)

    def look(self) -> Optional[RuntimeStatus]:
        sight = super().look()
        if sight is None and not self._socket and exists(self._opened):
            self._opened_seen = self._opened_seen or time.monotonic()
            if time.monotonic() - self._opened_seen > _SOCKET_SECONDS:
                raise Unsupported("this Claude Code opened a session, but no inbox socket for it")
        if sight and self._setting.task:
            # The socket opens a moment before the task is taken up, and mail must not overtake that.
            self._first_seen = self._first_seen or time.monotonic()
            early = time.monotonic() - self._first_seen < _TASK_SECONDS
            if early and not transcript_path(self._config, sight.session):
                return sight._replace(accepting=False)
        return sight

    def _was_launched(self, entry: Entry) -> bool:
        started_since = entry["startedAt"] / 1000 >= os.stat(self._settings).st_mtime - 1
        return started_since and os.getpgid(entry["pid"]) == self._setting.group

    def _merged(self, given: Optional[str]) -> Entry:
        """Only the last --settings counts, so the user's own are carried in ours."""
        record = self._setting.record
        notice = shlex.join([self._setting.tool, "notice", "--format", "claude"])
        hooks = [(event, notice) for event in NOTICE_EVENTS]
        hooks.append(("SessionStart", shlex.join(["touch", self._opened])))
        try:
            if given and not given.lstrip().startswith("{"):
                with open(os.path.join(record.workspace, given), encoding="utf-8") as file:
                    given = file.read()
            settings = json.loads(given or "{}")
            for event, command in hooks:
                settings.setdefault("hooks", {}).setdefault(event, []).append(hook_group(event, command))
            if record.allow_bus_tools:
                settings.setdefault("permissions", {}).setdefault("allow", []).append(f"mcp__{SERVER}")
        except (ValueError, AttributeError) as error:
            raise Refusal(
                "invalid", f"its --settings are not Claude Code's JSON settings ({error})."
            ) from None
        return settings | ({"crossSessionInbound": "accept"} if record.accept_inbound else {})
