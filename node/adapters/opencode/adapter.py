"""OpenCode: its terminal UI also serves its HTTP API, on loopback and behind a password."""

import json
import re
import secrets
import threading
import time
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import Any, Optional

from ....rules.link.reports import Answer, Report
from ....rules.refusal import Refusal
from ...disk import exists, read, remove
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
from ..probes import HelpText, notice, short_lived
from .api import HOST, MALFORMED, Api, Json, free_port
from .prompts import Prompts
from .sessions import Sessions, working_sessions

_PASSWORD = "OPENCODE_SERVER_PASSWORD"
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_START_SECONDS = 300  # it may install the user's plugins first
_MOST_EVENT_BYTES = 1024 * 1024
_TELLING = re.compile(
    rb'"type":"(session\.(status|error|compacted)|message\.updated|(permission|question)\.\w+)"'
)
# The flags whose value the user chooses freely, so that it can look like a subcommand.
_ARITIES: dict[str, float] = dict.fromkeys(("--agent", "--prompt", "--model", "-m", "--session", "-s"), 1)


class OpenCode:
    def __init__(self, context: StartContext, env: dict[str, str]) -> None:
        self._context, self._env = context, env
        self._flags = Flags(context.record.command)
        self._api: Optional[Api] = None
        self._watcher: Optional[threading.Thread] = None
        self._inputs: dict[str, dict[str, tuple[Optional[str], int]]] = {}
        self._sessions = Sessions(context.since)
        self._prompts = Prompts(context)

    def plan(self) -> StartPlan:
        context, flags, prompt = self._context, self._flags, self._context.first_prompt
        if prompt and flags.has("--prompt"):
            raise two_prompts()
        env = {_CONFIG: self._config()}
        if flags.has_subcommand(_ARITIES, "run"):
            lack = Unsupported("`opencode run` ends after one answer")
            return StartPlan(flags.command(prompt=prompt), env, needs_terminal=False, inbox_only=lack)
        lack = HelpText(context.record, self._env, "attach").lacking(_PASSWORD, "--session")
        serves = flags.has_subcommand(_ARITIES, "attach", "serve", "web")
        if serves or flags.has("--port", "--hostname", "--mdns", "--fork"):
            lack = Unsupported("its command chooses a server or a fork of its own")
        if lack:
            added = [f"--prompt={prompt}"] if prompt else []
            return StartPlan(flags.command(*added), env, inbox_only=lack)
        env |= {_PASSWORD: secrets.token_urlsafe(32), "OPENCODE_SERVER_USERNAME": "opencode"}
        # The terminal ignores --prompt in a session that exists, so the bridge hands it over.
        prompt, chosen = flags.take("--prompt") or prompt, flags.take("--session", "-s")
        if prompt and not context.resume:
            context.write("first-prompt", prompt.encode())
        session = context.resume or chosen or self._open_session({**self._env, **env})
        flags.drop("--continue", "-c")
        port = str(free_port())
        context.write("session", session.encode())
        context.write("port", port.encode())
        return StartPlan(flags.command("--session", session, "--hostname", HOST, "--port", port), env)

    def look(self) -> Optional[RuntimeStatus]:
        api = self._connect()
        session = self._saved("session")
        try:
            if exists(unsent := f"{self._context.folder}/first-prompt"):
                body = self._prompt(session, {"type": "text", "text": read(unsent).decode()})
                remove(unsent)  # only now, since until the next request it has certainly not arrived
                _post(api, session, body)
            working = working_sessions(api)
            self._prompts.look(api, bool(working))
            busy, asking = session in working, self._prompts.any_open()
        except Refusal as refusal:
            raise Unsupported(refusal.message.rstrip(".")) from None
        return RuntimeStatus(session, "approval" if asking else "busy" if busy else "idle", not asking)

    def submit(self, submission: RuntimeInput) -> None:
        part = {"type": "text", "text": submission.text, "metadata": {SERVER: submission.key}}
        _post(self._connect(), submission.session, self._prompt(submission.session, part))

    def proves(self, submission: RuntimeInput) -> bool:
        """Return whether a reply to the prompt has begun. Being stored, which is immediate, is no proof."""
        known = self._inputs.setdefault(submission.session, {})
        messages: list[Any] = []
        limit = 0
        while len(messages) >= limit and not any(each["info"]["id"] in known for each in messages):
            limit = 8 * (limit or 1)
            try:
                messages = self._connect().call("GET", f"/session/{submission.session}/message?limit={limit}")
            except Refusal:
                return False
        answered, reached = {each["info"].get("parentID") for each in messages}, False
        for each in reversed(messages):
            reached = reached or each["info"]["id"] in answered
            if reached and each["info"]["role"] == "user" and each["parts"]:
                part = each["parts"][0]
                known[each["info"]["id"]] = (part.get("metadata", {}).get(SERVER), hash(part.get("text")))
        return (submission.key, hash(submission.text)) in known.values()

    def reports(self) -> list[Report]:
        read: list[Report] = []
        if self._api:
            with suppress(OSError):  # what was not read stays marked as changed
                read = self._sessions.reports(self._api, self._saved("session"))
        return sorted([*self._prompts.reports(), *read], key=lambda report: report.at)

    def answer(self, answer: Answer) -> bool:
        return self._prompts.answer(self._connect(), answer)

    def interrupt(self) -> bool:
        """Abort the turn. OpenCode would leave queued mail unanswered, so start a turn for that."""
        api, session = self._connect(), self._saved("session")
        if session not in working_sessions(api):
            return False
        api.call("POST", f"/session/{session}/abort")
        with suppress(*MALFORMED):
            if queued := _queued_mail(api, session):
                # The same id with no parts adds nothing to the conversation.
                _post(api, session, {**self._prompt(session), "messageID": queued})
        return True

    def _prompt(self, session: str, *parts: Json) -> Json:
        """Build a prompt for the session's agent and model, since the default agent may be allowed more."""
        last = self._connect().call("GET", f"/session/{session}")
        body: Json = {"parts": parts}
        if agent := last.get("agent") or self._flags.value("--agent"):
            body["agent"] = agent
        if model := last.get("model"):
            body["model"] = {"providerID": model["providerID"], "modelID": model["id"]}
            body |= {"variant": model["variant"]} if model.get("variant", "default") != "default" else {}
        elif named := self._flags.value("--model", "-m"):
            body["model"] = dict(zip(("providerID", "modelID"), named.split("/", 1)))
        return body

    def _connect(self) -> Api:
        self._api = self._api or Api(int(self._saved("port")), self._env[_PASSWORD])
        if not (self._watcher and self._watcher.is_alive()):
            events = self._api.request("GET", "/event")
            self._sessions.note_all()  # events were missed until now
            self._watcher = threading.Thread(target=self._follow, args=(self._api, events), daemon=True)
            self._watcher.start()
        return self._api

    def _follow(self, api: Api, events: HTTPResponse) -> None:
        """Wake the bridge at each event that can change a report."""
        with suppress(OSError, HTTPException, Refusal), events:
            if self._context.resume:
                self._instruct(with_claims=True)
            while line := events.readline(_MOST_EVENT_BYTES):
                if line.startswith(b"data:") and _TELLING.search(line, 0, 200):
                    try:
                        self._on_event(api, json.loads(line.removeprefix(b"data:")))
                    except (*MALFORMED, RecursionError):
                        self._sessions.note_all()
                    wake_bridge(self._env)

    def _on_event(self, api: Api, event: Json) -> None:
        """Also track the session that last became busy, since the terminal does not say which it shows."""
        facts = event["properties"]
        session = str(facts["sessionID"])
        if event["type"] == "session.compacted" and session == self._saved("session"):
            self._instruct(with_claims=True)
        is_other = event["type"] == "session.status" and session != self._saved("session")
        is_working = is_other and facts["status"]["type"] == "busy"
        if is_working and not api.call("GET", f"/session/{session}").get("parentID"):
            self._context.write("session", session.encode())
        self._sessions.note(session, facts["error"] if event["type"] == "session.error" else None)

    def _open_session(self, env: dict[str, str]) -> str:
        """Open a session with a short-lived server, since the terminal makes one only at its first prompt."""
        port, continues = free_port(), self._flags.has("--continue", "-c")
        command = [self._flags.program, "serve", "--hostname", HOST, "--port", str(port)]
        deadline = time.monotonic() + _START_SECONDS
        with short_lived(command, self._context.record.workspace, env, _START_SECONDS) as server:
            assert server.stdin and server.stdout
            server.stdin.close()
            server.stdout.readline()  # it listens a moment before it says so, and loses what comes then
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    api = Api(port, env[_PASSWORD])
                    last: list[Any] = api.call("GET", "/session?roots=true&limit=1") if continues else []
                    # With a title, it makes no model call for one, whose tokens it would not record.
                    new = {"title": self._context.record.agent}
                    return (last[0] if last else api.call("POST", "/session", new))["id"]
                time.sleep(0.1)
        raise Refusal("runtime", "`opencode serve` opened no session.", "Run it by hand to see why.")

    def _config(self) -> str:
        context = self._context
        instructions = self._instruct(with_claims=False)
        try:
            config = json.loads(self._env.get(_CONFIG) or "{}")
            config.setdefault("mcp", {})[SERVER] = {"type": "local", "command": [context.tool, "mcp"]}
            config.setdefault("instructions", []).append(instructions)
            given = config.get("permission", {})
            rules = {"*": given} if isinstance(given, str) else given
            # With the star, this adds to the user's own `external_directory` and does not replace it.
            config["permission"] = {
                **rules,
                "external_directory*": {f"{received_folder(self._env)}/*": "allow"},
            }
            if context.record.allow_bus_tools:
                config["permission"][f"{SERVER}_*"] = "allow"
        except (ValueError, AttributeError, TypeError):
            raise Refusal("invalid", f"${_CONFIG} is not plain JSON, so runbus cannot add to it.") from None
        return json.dumps(config)

    def _instruct(self, *, with_claims: bool) -> str:
        """Write the agent's name and brief to a file that OpenCode reads at each step. Return its path."""
        text = notice(self._context, self._env, with_claims=with_claims)
        return self._context.write("identity.md", text.encode())

    def _saved(self, name: str) -> str:
        return read(f"{self._context.folder}/{name}").decode()


def _queued_mail(api: Api, session: str) -> Optional[str]:
    """Return the id of the newest prompt that is mail and that no reply has begun to."""
    answered = None
    for message in api.messages(session):
        info = message["info"]
        answered = answered or info.get("parentID")
        if info["id"] == answered:
            break
        if info["role"] == "user" and any(SERVER in part.get("metadata", {}) for part in message["parts"]):
            return info["id"]
    return None


def _post(api: Api, session: str, prompt: Json) -> None:
    api.call("POST", f"/session/{session}/prompt_async", prompt)
