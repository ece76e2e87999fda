"""The client of an ACP agent, in the agent's terminal. It shows the conversation and takes typed prompts.

It outlives the bridge. A request for permission takes the first answer, from this terminal or an operator.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, Optional

from ....rules.link.reports import Answer
from ....rules.refusal import Refusal
from ....rules.shapes import encode, load
from ....rules.text.wrapper import one_line
from ...disk import read
from ...launch.process_group import end_group
from ..adapter import SERVER, RuntimeInput, RuntimeStatus, StartContext, wake_bridge
from ..probes import notice
from .adapter import host_socket
from .gemini_usage import GeminiUsage
from .permissions import Json, Permissions, show
from .reports import Reports

_PROTOCOL = 1
_LINGER_SECONDS = 1
_LONGEST_SESSION = 1024
_MOST_LINE_BYTES = 64 * 1024 * 1024
# A turn that was refused is left out of the conversation, and so may be one that was cancelled.
_KEPT = ("end_turn", "max_tokens", "max_turn_requests")


def main(config_path: str) -> int:
    config = json.loads(read(config_path))
    # Its own session, so that Ctrl-C cancels a turn and does not end the agent.
    agent = subprocess.Popen(
        config["command"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    try:
        _Host(load(StartContext, config["context"]), agent).run()
    finally:
        with suppress(subprocess.TimeoutExpired):
            agent.wait(1)
        code = end_group(agent)
    return 128 - code if code < 0 else code


def _session_of(reply: Json) -> str:
    """Return the id of a new session, which must be fit to be stored."""
    session = load(str, reply["result"]["sessionId"], strict=True)
    if not 0 < len(session) <= _LONGEST_SESSION:
        raise ValueError("this is no session's id")
    return session


class _Host:
    """An event loop. Threads only read input and queue it, and `run` handles each piece in turn."""

    def __init__(self, context: StartContext, agent: "subprocess.Popen[bytes]") -> None:
        assert agent.stdin and agent.stdout
        self._context, self._to_agent, self._from_agent = context, agent.stdin, agent.stdout
        self._work: SimpleQueue[Optional[Callable[[], object]]] = SimpleQueue()
        self._ids = count(1)
        self._callbacks: dict[object, Callable[[Json], None]] = {}
        self._session: Optional[str] = None
        self._retry: Optional[Callable[[], None]] = None
        self._busy = False
        self._prompts = deque([context.first_prompt] if context.first_prompt else [])
        self._reports = Reports(partial(wake_bridge, dict(os.environ)))
        self._permissions = Permissions(self._reports, self._send)
        self._usage: Optional[GeminiUsage] = None
        self._denials: list[str] = []
        self._is_cancelling = False
        self._included: list[str] = []
        self._notice = notice(context, dict(os.environ), with_claims=bool(context.resume))

    def run(self) -> None:
        signal.signal(signal.SIGINT, lambda _number, _frame: self._work.put(self._cancel))
        for each in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, lambda _number, _frame: self._work.put(None))
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(host_socket(self._context))
        listener.listen()
        self._pump(
            iter(partial(self._from_agent.readline, _MOST_LINE_BYTES), b""), self._on_agent_line, last=True
        )
        self._pump(open(0, "rb", 0, closefd=False), self._on_typed)  # noqa: SIM115
        self._pump(iter(lambda: listener.accept()[0], None), self._serve)
        self._call("initialize", {"protocolVersion": _PROTOCOL, "clientCapabilities": {}}, self._on_ready)
        while work := self._work.get():
            work()
            self._next_turn()
        with suppress(OSError):
            self._to_agent.close()
        self._await_bridge()

    def _await_bridge(self) -> None:
        """Give the bridge a moment to fetch the last reports, such as the failure that ended the agent."""
        self._count_usage()
        self._session, deadline = None, time.monotonic() + _LINGER_SECONDS
        with suppress(Empty):
            while self._reports.any_kept() and (left := deadline - time.monotonic()) > 0:
                if work := self._work.get(timeout=left):
                    work()

    def _pump(self, source: Iterable[Any], handle: Callable[[Any], None], last: bool = False) -> None:
        def forward() -> None:
            with suppress(OSError):
                for each in source:
                    self._work.put(partial(handle, each))
            if last:
                self._work.put(None)

        threading.Thread(target=forward, daemon=True).start()

    def _send(self, **message: object) -> None:
        with suppress(BrokenPipeError, ValueError):  # the second, once it is closed
            self._to_agent.write(encode({"jsonrpc": "2.0", **message}) + b"\n")
            self._to_agent.flush()

    def _call(self, method: str, params: Json, then: Callable[[Json], None]) -> None:
        number = next(self._ids)
        self._callbacks[number] = then
        self._send(id=number, method=method, params=params)

    def _on_ready(self, reply: Json) -> None:
        result = reply.get("result", {})
        if result.get("protocolVersion") != _PROTOCOL:
            sys.exit(f"The agent does not speak version {_PROTOCOL} of ACP: {one_line(reply)}")
        if "gemini" in str(result.get("agentInfo")):
            self._usage = GeminiUsage(os.environ, self._context.since)
        self._open(self._context.resume if result.get("agentCapabilities", {}).get("loadSession") else None)

    def _open(self, earlier: Optional[str]) -> None:
        def opened(reply: Json) -> None:
            if "error" not in reply:
                self._session = earlier or _session_of(reply)
                self._count_usage()
                show(f"\n{self._context.record.agent} is ready. Type a prompt; Ctrl-C cancels a turn.")
                return
            show(f"The agent opened no session: {one_line(reply['error'])}")
            if earlier:
                self._included.clear()
                self._open(None)
            else:
                show("If it needs you to log in, do so with its own command, then press Enter here.")
                self._retry = partial(self._open, self._context.resume)

        server = {"name": SERVER, "command": self._context.tool, "args": ["mcp"], "env": list[object]()}
        params = {"cwd": self._context.record.workspace, "mcpServers": [server]}
        if earlier:
            self._call("session/load", {**params, "sessionId": earlier}, opened)
        else:
            self._call("session/new", params, opened)

    def _next_turn(self) -> None:
        """Send the next prompt, but never during a turn, which some agents would cancel for it."""
        if self._busy or not (self._session and self._prompts):
            return
        text, self._busy = self._prompts.popleft(), True
        blocks = [{"type": "text", "text": each} for each in (self._notice, *self._denials, text) if each]
        self._notice, self._denials, self._is_cancelling = "", [], False
        self._reports.start_turn()
        self._call(
            "session/prompt", {"sessionId": self._session, "prompt": blocks}, partial(self._on_turn_end, text)
        )
        show(f"\n> {text or blocks[-1]['text']}")

    def _on_turn_end(self, text: str, reply: Json) -> None:
        self._busy = False
        self._permissions.cancel()
        self._count_usage()
        if self._reports.end_turn(reply, self._is_cancelling) in _KEPT:
            self._included.append(text)
            if self._denials and not (self._prompts or self._is_cancelling):
                self._prompts.append("")  # ACP's denial has no text, so the reason is a prompt of its own
            show("")
        else:
            show(f"\nThe turn was cut short: {one_line(reply.get('error') or reply.get('result'))}")

    def _count_usage(self) -> None:
        if self._usage and self._session:
            with suppress(OSError):
                for report in self._usage.reports(self._session):
                    self._reports.add(report)

    def _on_agent_line(self, line: bytes) -> None:
        try:
            message: Json = {**json.loads(line)}
            hash(message.get("id"))  # a list or an object names no request, and may be too deep to send back
        except (ValueError, TypeError, RecursionError):
            show(line[:10_000].decode(errors="replace"), "")
            return
        try:
            self._on_message(message)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError, Refusal):
            show("\nThe agent sent a malformed message.")
            if "method" in message and "id" in message:
                self._send(id=message["id"], error={"code": -32602, "message": "Invalid params"})
            elif "method" not in message and not self._session:
                sys.exit(1)

    def _on_message(self, message: Json) -> None:
        method = message.get("method")
        if method == "session/update":
            self._update(message["params"]["update"])
        elif method == "session/request_permission":
            self._count_usage()
            self._permissions.add(message)
            if self._is_cancelling:
                self._permissions.cancel()
        elif method and "id" in message:
            self._send(id=message["id"], error={"code": -32601, "message": "Method not found"})
        elif not method and (then := self._callbacks.pop(message.get("id"), None)):
            then(message)

    def _update(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if self._busy:
            self._reports.update(update)
        if kind in ("tool_call", "tool_call_update"):
            self._permissions.update(update)
            self._count_usage()
        if kind == "agent_message_chunk":
            show(update["content"].get("text", ""), "")
        elif kind == "user_message_chunk":  # the agent replays its conversation
            self._included.append(load(str, update["content"].get("text", "")))
            show(f"\n> {self._included[-1]}")
        elif kind == "tool_call":
            show(f"\n[{update.get('title')}]")

    def _on_typed(self, line: bytes) -> None:
        text = line.decode(errors="replace").strip()
        if self._retry:
            retry, self._retry = self._retry, None
            retry()
        elif not self._permissions.take_typed(text) and text:
            self._prompts.append(text)

    def _cancel(self) -> bool:
        if self._busy:
            self._is_cancelling = True
            self._send(method="session/cancel", params={"sessionId": self._session})
        self._permissions.cancel()
        return self._busy

    def _serve(self, bridge: socket.socket) -> None:
        bridge.settimeout(2)
        with suppress(OSError, ValueError), bridge, bridge.makefile("rb") as questions:
            bridge.sendall(encode(self._reply(*json.loads(questions.readline()))) + b"\n")

    def _reply(self, question: str, about: Any) -> object:
        if question == "look":
            if self._busy:
                self._count_usage()  # a sub-agent's calls cause no update
            return [self._status(), *self._reports.after(about)]
        if question == "answer":
            return self._answer(Answer(**about))
        return self._cancel() if question == "interrupt" else self._on_mail(question, RuntimeInput(*about))

    def _status(self) -> Optional[RuntimeStatus]:
        presence = "approval" if self._permissions.any_open() else "busy" if self._busy else "idle"
        is_idle = presence == "idle"
        return RuntimeStatus(self._session, presence, is_idle, drained=is_idle) if self._session else None

    def _answer(self, answer: Answer) -> Optional[bool]:
        taken = self._permissions.answer(answer)
        if taken and answer.reason and not answer.allow:
            self._denials.append(f"An operator denied your request for permission: {one_line(answer.reason)}")
        return taken

    def _on_mail(self, question: str, submission: RuntimeInput) -> bool:
        if submission.session != self._session:
            return False
        if question == "proves":
            return any(submission.text in each for each in reversed(self._included))
        self._prompts.append(submission.text)
        return True
