"""Starts Claude Code, giving it the bus's MCP server and hooks through flags alone."""

import json
import os
import shlex
import time
from typing import Optional

from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import exists
from ..adapter import SERVER, RuntimeStatus, StartContext, StartPlan, Unsupported
from ..flags import Flags, two_prompts
from ..hooks import NOTICE_EVENTS, hook_group
from ..probes import HelpText
from .window import ALWAYS_LOAD, Entry, Window, config_folder, transcript_path

_SETTINGS = "claude-settings.json"
_SOCKET_SECONDS = 15
_FIRST_PROMPT_SECONDS = 15


class Claude(Window):
    def __init__(self, context: StartContext, env: dict[str, str]) -> None:
        super().__init__(config_folder(env), self._was_launched)
        self._context, self._env = context, env
        self._settings = f"{context.folder}/{_SETTINGS}"
        self._opened = f"{context.folder}/session-opened"
        self._first_seen = self._opened_seen = 0.0

    def plan(self) -> StartPlan:
        context, flags = self._context, Flags(self._context.record.command)
        one_shot, usage = flags.has("-p", "--print"), HelpText(context.record, self._env)
        prompt = context.first_prompt
        if lack := usage.lacking("--mcp-config", "--settings"):
            return StartPlan(flags.command(prompt=prompt), needs_terminal=False, inbox_only=lack)
        if prompt and flags.has_prompt(usage.arities()):
            raise two_prompts()
        context.write(_SETTINGS, encode(self._merged(flags.take("--settings"))))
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
        if status and self._context.first_prompt:
            # The socket opens a moment before the first prompt is taken up, and mail must not overtake that.
            self._first_seen = self._first_seen or time.monotonic()
            early = time.monotonic() - self._first_seen < _FIRST_PROMPT_SECONDS
            if early and not transcript_path(self._config, status.session):
                return status._replace(accepting=False)
        return status

    def _was_launched(self, entry: Entry) -> bool:
        started_since = entry["startedAt"] / 1000 >= os.stat(self._settings).st_mtime - 1
        return started_since and os.getpgid(entry["pid"]) == self._context.group

    def _merged(self, given: Optional[str]) -> Entry:
        """Return the user's --settings with the bus's added, since only the last such flag counts."""
        record = self._context.record
        notice = shlex.join([self._context.tool, "notice", "--format", "claude"])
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
