"""Codex: its terminal UI and the bridge are both clients of an app-server that is the agent's own.

The terminal opens the thread, so the user's flags and Codex's own dialogs apply.
"""

import os
import shlex
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Optional

from ....rules.link.reports import Answer, Report
from ... import rings
from ...git.layout import Checkout
from ...layout import Spool
from ..adapter import SERVER, RuntimeInput, RuntimeStatus, StartContext, StartPlan, Unsupported
from ..flags import Flags
from ..hooks import NOTICE_EVENTS, hook_group
from ..probes import HelpText
from . import server_flags
from .checkouts import git_roots, inherited_trust
from .permissions import lost_when_remote
from .probe import CodexSettings, read_profile, read_settings
from .server_flags import toml

if TYPE_CHECKING:
    from .session import Session

# The first prompt waits for the server, and the model is shown its tools without a search.
_LOADED_AT_ONCE = {"required": True, "startup_timeout_sec": 60, "omit_tools_from": ["deferred"]}


class Codex:
    def __init__(self, context: StartContext, env: dict[str, str]) -> None:
        self._context, self._env = context, env
        self._socket = f"{context.folder}/codex.sock"

    @cached_property
    def _session(self) -> "Session":
        from .session import Session  # it needs zlib, which a Python built by hand may lack

        return Session(self._context, self._env, self._socket)

    def plan(self) -> StartPlan:
        context, record, flags = self._context, self._context.record, Flags(self._context.record.command)
        usage, prompt = HelpText(record, self._env), context.first_prompt
        if lack := usage.lacking("--config"):
            return StartPlan(flags.command(prompt=prompt), needs_terminal=False, inbox_only=lack)
        server: dict[str, object] = {"command": context.tool, "args": ["mcp"], **_LOADED_AT_ONCE}
        if record.allow_bus_tools:
            server["default_tools_approval_mode"] = "approve"
        bus = ["-c", f"mcp_servers.{SERVER}={toml(server)}"]
        # Codex runs commands in a login shell, whose profile may reset PATH. This puts the launch's back.
        bus += ["-c", f"shell_environment_policy.set.PATH={toml(self._env['PATH'])}"]
        spool = Spool(self._env["RUNBUS_SPOOL"])
        checkout = Checkout.of(spool.home, record)
        own_roots = git_roots(checkout) + [rings.folder_of(spool.home)] * rings.is_used_by(spool)
        if flags.has_subcommand(usage.arities(), "exec", "e", "review"):
            lack = Unsupported("this Codex command ends after one answer")
            if not usage.lacking("--add-dir"):
                flags.words[:0] = [word for it in (spool.path, *own_roots) for word in ("--add-dir", it)]
            return StartPlan(flags.command(*bus, prompt=prompt), needs_terminal=False, inbox_only=lack)
        if not find_spec("zlib"):
            lack = Unsupported("the node's Python has no zlib, which its WebSocket library needs")
        if flags.has("--remote", "--cloud"):
            lack = Unsupported("its session is on a server that is not its own")
        lack = lack or usage.lacking("--remote")
        if lack := lack or HelpText(record, self._env, "app-server").lacking("unix://"):
            return StartPlan(flags.command(*bus, prompt=prompt), inbox_only=lack)

        if context.resume:
            server_flags.resume(flags, context.resume, usage)
        local = Flags(flags.command())
        # Without a folder, a remote terminal does not ask whether the workspace is trusted.
        folder = os.path.normpath(os.path.join(record.workspace, flags.take("-C", "--cd") or "."))
        roots = server_flags.take_roots(flags, folder) + own_roots
        app_server = [flags.program, "app-server", *server_flags.for_server(flags, usage), *bus]
        found, hooks = self._probe(app_server, folder)
        if trust := inherited_trust(checkout, found.config):
            app_server += trust
            found, hooks = self._probe(app_server, folder)  # the project's own settings now apply
        if lack := lost_when_remote(found, local, local.has_subcommand(usage.arities(), "resume", "fork")):
            return StartPlan(local.command(*bus, *hooks, prompt=prompt), inbox_only=lack)
        app_server += [*hooks, *server_flags.writable(found.config, roots, spool.path)]
        # With this feature, mail for a busy agent would discard the model call that is under way.
        if not any("instant_interrupt" in each.get("features", ()) for each in (found.flags, *found.layers)):
            app_server += ["-c", "features.instant_interrupt=false"]
        app_server += ["--listen", f"unix://{self._socket}"]
        added = ("--remote", f"unix://{self._socket}", "--cd", folder)
        command = flags.command(*added, prompt=prompt)
        return StartPlan(command, server=app_server, server_ready=self._socket)

    def look(self) -> Optional[RuntimeStatus]:
        return self._session.look()

    def submit(self, submission: RuntimeInput) -> None:
        self._session.submit(submission)

    def proves(self, submission: RuntimeInput) -> bool:
        return self._session.proves(submission)

    def reports(self) -> list[Report]:
        return self._session.reports()

    def answer(self, answer: Answer) -> bool:
        return self._session.answer(answer)

    def interrupt(self) -> bool:
        return self._session.interrupt()

    def _probe(self, app_server: list[str], folder: str) -> tuple[CodexSettings, list[str]]:
        """Return the user's settings and our hooks' flags. Codex runs a hook only if given its hash too."""
        notice = shlex.join([self._context.tool, "notice", "--format", "codex"])
        hooks = server_flags.overrides({f"hooks.{on}": [hook_group(on, notice)] for on in NOTICE_EVENTS})
        if any(word.startswith("hooks") for word in app_server):
            hooks = []  # they would replace the user's own
        found = read_settings([*app_server, *hooks], folder, self._env)
        hashes = {
            each["key"]: {"trusted_hash": each["currentHash"]}
            for each in found.hooks
            if each.get("command") == notice and each.get("source") == "sessionFlags"
        }
        if profile := Flags(self._context.record.command).value("-p", "--profile"):
            layer = read_profile(profile, app_server, self._context.folder, self._env)
            found.layers.append(layer)
            if not layer:  # without it, the rest does not tell what the terminal would use
                found.config.clear()
            if server_flags.roots_in(layer):
                found.config["sandbox_workspace_write"] = layer["sandbox_workspace_write"]
        return found, [*hooks, *server_flags.overrides({"hooks.state": hashes})] if hashes else []
