"""The client of an ACP agent, in the agent's terminal. It shows the conversation and takes typed prompts.

It outlives the bridge, and only the person at this terminal answers the agent's requests for permission.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import termios
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any, Optional

from ....rules.shapes import encode, load
from ....rules.text.wrapper import one_line, printable
from ...disk import read
from ...launch.process_group import end_group
from ..adapter import SERVER, RuntimeInput, RuntimeStatus, StartContext
from ..probes import notice
from .adapter import host_socket

Json = dict[str, Any]

_PROTOCOL = 1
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


def _show(text: str, end: str = "\n") -> None:
    with suppress(OSError):
        print(printable(text), end=end, flush=True)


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
        self._approvals: deque[Json] = deque()
        self._included: list[str] = []
        self._notice = notice(context, dict(os.environ))

    def run(self) -> None:
        signal.signal(signal.SIGINT, lambda _number, _frame: self._work.put(self._cancel))
        for each in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, lambda _number, _frame: self._work.put(None))
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(host_socket(self._context))
        listener.listen()
        self._pump(self._from_agent, self._on_agent_line, last=True)
        self._pump(open(0, "rb", 0, closefd=False), self._on_typed)  # noqa: SIM115
        self._pump(iter(lambda: listener.accept()[0], None), self._serve)
        self._call("initialize", {"protocolVersion": _PROTOCOL, "clientCapabilities": {}}, self._on_ready)
        while work := self._work.get():
            work()
            self._next_turn()
        with suppress(OSError):
            self._to_agent.close()

    def _pump(self, source: Iterable[Any], handle: Callable[[Any], None], last: bool = False) -> None:
        def forward() -> None:
            with suppress(OSError):
                for each in source:
                    self._work.put(partial(handle, each))
            if last:
                self._work.put(None)

        threading.Thread(target=forward, daemon=True).start()

    def _send(self, **message: object) -> None:
        with suppress(BrokenPipeError):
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
        self._open(self._context.resume if result.get("agentCapabilities", {}).get("loadSession") else None)

    def _open(self, earlier: Optional[str]) -> None:
        def opened(reply: Json) -> None:
            if "error" not in reply:
                self._session = earlier or reply["result"]["sessionId"]
                _show(f"\n{self._context.record.agent} is ready. Type a prompt; Ctrl-C cancels a turn.")
                return
            _show(f"The agent opened no session: {one_line(reply['error'])}")
            if earlier:
                self._included.clear()
                self._open(None)
            else:
                _show("If it needs you to log in, do so with its own command, then press Enter here.")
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
        blocks = [{"type": "text", "text": each} for each in (self._notice, text) if each]
        self._notice = ""
        self._call(
            "session/prompt", {"sessionId": self._session, "prompt": blocks}, partial(self._on_turn_end, text)
        )
        _show(f"\n> {text}")

    def _on_turn_end(self, text: str, reply: Json) -> None:
        self._busy = False
        self._approvals.clear()
        if reply.get("result", {}).get("stopReason") in _KEPT:
            self._included.append(text)
            _show("")
        else:
            _show(f"\nThe turn was cut short: {one_line(reply.get('error') or reply.get('result'))}")

    def _on_agent_line(self, line: bytes) -> None:
        try:
            message: Json = {**json.loads(line)}
        except (ValueError, TypeError):
            _show(line.decode(errors="replace"), "")
            return
        method = message.get("method")
        if method == "session/update":
            self._update(message["params"]["update"])
        elif method == "session/request_permission":
            self._approvals.append(message)
            if len(self._approvals) == 1:
                self._show_approval()
        elif method and "id" in message:
            self._send(id=message["id"], error={"code": -32601, "message": "Method not found"})
        elif not method and (then := self._callbacks.pop(message.get("id"), None)):
            then(message)

    def _update(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if kind == "agent_message_chunk":
            _show(update["content"].get("text", ""), "")
        elif kind == "user_message_chunk":  # the agent replays its conversation
            self._included.append(update["content"].get("text", ""))
            _show(f"\n> {self._included[-1]}")
        elif kind == "tool_call":
            _show(f"\n[{update.get('title')}]")

    def _show_approval(self) -> None:
        with suppress(termios.error):
            termios.tcflush(0, termios.TCIFLUSH)  # half-typed text must not count as an answer
        params = self._approvals[0]["params"]
        call = params.get("toolCall", {})
        _show(f"\nThe agent asks for permission: {one_line(call.get('title'))}")
        for detail in filter(None, (call.get("rawInput"), call.get("content"))):
            _show(f"  {one_line(detail)}")
        for number, option in enumerate(params["options"], 1):
            _show(f"  {number}. {one_line(option['name'])}")
        _show("Type a number, then Enter.")

    def _on_typed(self, line: bytes) -> None:
        text = line.decode(errors="replace").strip()
        if self._retry:
            retry, self._retry = self._retry, None
            retry()
        elif self._approvals:
            options = {str(at): each for at, each in enumerate(self._approvals[0]["params"]["options"], 1)}
            if text in options:
                self._decide({"outcome": "selected", "optionId": options[text]["optionId"]})
            if self._approvals:
                self._show_approval()
        elif text:
            self._prompts.append(text)

    def _decide(self, outcome: Json) -> None:
        self._send(id=self._approvals.popleft()["id"], result={"outcome": outcome})

    def _cancel(self) -> None:
        if self._busy:
            self._send(method="session/cancel", params={"sessionId": self._session})
        while self._approvals:
            self._decide({"outcome": "cancelled"})

    def _serve(self, bridge: socket.socket) -> None:
        bridge.settimeout(2)
        with suppress(OSError, ValueError), bridge, bridge.makefile("rb") as questions:
            question, about = json.loads(questions.readline())
            answer = self._status() if question == "look" else self._answer(question, RuntimeInput(*about))
            bridge.sendall(encode(answer) + b"\n")

    def _status(self) -> Optional[RuntimeStatus]:
        presence = "approval" if self._approvals else "busy" if self._busy else "idle"
        return RuntimeStatus(self._session, presence, presence == "idle") if self._session else None

    def _answer(self, question: str, submission: RuntimeInput) -> bool:
        if submission.session != self._session:
            return False
        if question == "proves":
            return any(submission.text in each for each in reversed(self._included))
        self._prompts.append(submission.text)
        return True
