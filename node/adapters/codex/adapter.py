"""Codex: its terminal UI and the bridge are both clients of an app-server that is the agent's own.

The terminal opens the thread, so the user's flags and Codex's own dialogs apply. The bridge never subscribes
to it, and so is never asked for an approval.
"""

import json
import os
import shlex
import time
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Optional

from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import read_text
from ..adapter import SERVER, RuntimeInput, RuntimeStatus, StartContext, StartPlan, Unsupported
from ..flags import Flags
from ..held_socket import HeldSocket
from ..hooks import NOTICE_EVENTS, hook_group
from ..probes import HelpText
from . import server_flags
from .permissions import lost_when_remote
from .probe import HELLO, CodexSettings, read_profile, read_settings
from .server_flags import toml

if TYPE_CHECKING:
    from .websocket_rpc import WebSocketRpc

_THREADS = "codex-threads.json"
_NO_SUCH_METHOD = "-32601"
_FIRST_PROMPT_SECONDS = 15
# The first prompt waits for the server, and the model is shown its tools without a search.
_LOADED_AT_ONCE = {"required": True, "startup_timeout_sec": 60, "omit_tools_from": ["deferred"]}


class Codex:
    def __init__(self, context: StartContext, env: dict[str, str]) -> None:
        self._context, self._env = context, env
        self._socket = f"{context.folder}/codex.sock"
        self._listener = HeldSocket(self._socket)
        # The loaded threads in the order that they appeared, and whether each is the user's conversation.
        self._threads: dict[str, bool] = json.loads(read_text(f"{context.folder}/{_THREADS}") or "{}")
        self._checked: Optional[str] = None
        self._inputs: dict[str, dict[str, tuple[Optional[str], int]]] = {}

    @cached_property
    def _rpc(self) -> "WebSocketRpc":
        from .websocket_rpc import WebSocketRpc  # it needs zlib, which a Python built by hand may lack

        return WebSocketRpc(self._listener.address, HELLO)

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
        if flags.has_subcommand(usage.arities(), "exec", "e", "review"):
            lack = Unsupported("this Codex command ends after one answer")
            if not usage.lacking("--add-dir"):
                flags.words[:0] = ["--add-dir", self._env["RUNBUS_SPOOL"]]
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
        roots = server_flags.take_roots(flags, folder)
        app_server = [flags.program, "app-server", *server_flags.for_server(flags, usage), *bus]
        found, hooks = self._probe(app_server, folder)
        if lack := lost_when_remote(found, local, local.has_subcommand(usage.arities(), "resume", "fork")):
            return StartPlan(local.command(*bus, *hooks, prompt=prompt), inbox_only=lack)
        app_server += [*hooks, *server_flags.writable(found.config, roots, self._env["RUNBUS_SPOOL"])]
        app_server += ["--listen", f"unix://{self._socket}"]
        added = ("--remote", f"unix://{self._socket}", "--cd", folder)
        command = flags.command(*added, prompt=prompt)
        return StartPlan(command, server=app_server, server_ready=self._socket)

    def look(self) -> Optional[RuntimeStatus]:
        try:
            current = self._current()
            if current is None:
                return None
            thread = self._rpc.call("thread/read", threadId=current)["thread"]
            if current != self._checked:
                self._check(thread)
        except Unsupported:
            raise
        except Refusal as refusal:
            if refusal.code == _NO_SUCH_METHOD and self._checked is None:
                raise Unsupported(f"this Codex's app-server says: {refusal.message}") from None
            return None
        status = thread["status"]
        presence = (
            "approval" if status.get("activeFlags") else "busy" if status["type"] == "active" else "idle"
        )
        # The terminal sends the first prompt a moment after it has opened the thread.
        awaits_prompt = self._context.first_prompt and not thread.get("preview")
        if presence == "idle" and awaits_prompt and time.time() - thread["createdAt"] < _FIRST_PROMPT_SECONDS:
            presence = "busy"
        # Input that joins a running turn is lost if the user interrupts that turn.
        return RuntimeStatus(current, presence, presence == "idle")

    def submit(self, submission: RuntimeInput) -> None:
        text = [{"type": "text", "text": submission.text}]
        self._rpc.call(
            "turn/start", threadId=submission.session, input=text, clientUserMessageId=submission.key
        )

    def proves(self, submission: RuntimeInput) -> bool:
        known = self._inputs.setdefault(submission.session, {})
        with suppress(Refusal):
            known.update(self._newer_inputs(submission.session, set(known)))
        return (submission.key, hash(submission.text)) in known.values()

    def _newer_inputs(self, thread: str, known: set[str]) -> dict[str, tuple[Optional[str], int]]:
        found: dict[str, tuple[Optional[str], int]] = {}
        cursor = None
        while True:
            page = self._rpc.call(
                "thread/items/list", threadId=thread, sortDirection="desc", limit=25, cursor=cursor
            )
            for item in (entry["item"] for entry in page["data"]):
                if item["id"] in known:
                    return found
                if item["type"] == "userMessage" and item["content"]:
                    found[item["id"]] = (item.get("clientId"), hash(item["content"][0].get("text")))
            if not (cursor := page.get("nextCursor")):
                return found

    def _current(self) -> Optional[str]:
        """Return the user's newest loaded thread. After /new, the one before stays loaded for a while."""
        loaded = self._rpc.call("thread/loaded/list")["data"]
        threads = {each: own for each, own in self._threads.items() if each in loaded}
        for each in sorted(set(loaded) - set(threads)):
            thread = self._rpc.call("thread/read", threadId=each)["thread"]
            is_side_thread = thread.get("ephemeral") or thread.get("parentThreadId")
            threads[each] = not is_side_thread and thread.get("threadSource") in ("user", None)
        if threads != self._threads:
            self._context.write(_THREADS, encode(threads))
            self._threads = threads
        return next((each for each in reversed(threads) if threads[each]), None)

    def _check(self, thread: dict[str, Any]) -> None:
        # An empty thread can be neither listed nor resumed until it has a name.
        if not thread.get("name"):
            record = self._context.record
            name = f"{record.label or record.agent} in {record.run}"
            self._rpc.call("thread/name/set", threadId=thread["id"], name=name)
        self._rpc.call("thread/items/list", threadId=thread["id"], limit=1)
        self._checked = thread["id"]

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
