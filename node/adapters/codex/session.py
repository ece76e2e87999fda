"""A running Codex, as a second client of its app-server sees it."""

import json
import time
from collections import deque
from contextlib import suppress
from typing import Any, Optional

from ....rules.link.reports import Answer, Report, TurnReport
from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ...disk import exists, read_text
from ...launch.polling import wait_until
from ...layout import LaunchFolder, Spool
from ..adapter import RuntimeInput, RuntimeStatus, StartContext, Unsupported, wake_bridge
from ..failures import Retries
from ..held_socket import HeldSocket
from .inputs import Inputs
from .probe import HELLO
from .prompts import Prompts
from .requests import TOOLS
from .rollouts import MALFORMED, Rollouts
from .websocket_rpc import WebSocketRpc

_THREADS = "codex-threads.json"
_NO_SUCH_METHOD = "-32601"
_FIRST_PROMPT_SECONDS = 15
_TURN_SECONDS = 2
_NEWS = {*TOOLS, "serverRequest/resolved", "thread/status/changed", "turn/started", "turn/completed"}
_STREAMS = [
    *(f"item/{each}/delta" for each in ("agentMessage", "plan")),
    *(f"item/{each}/outputDelta" for each in ("commandExecution", "fileChange")),
    *(f"item/reasoning/{each}" for each in ("summaryTextDelta", "textDelta")),
    "turn/diff/updated",
]
# Without `experimentalApi`, a command's request leaves out the extra permissions that it asks for.
_HELLO = {**HELLO, "capabilities": {"experimentalApi": True, "optOutNotificationMethods": _STREAMS}}


class Session:
    """It never replies to a request unless an operator has answered it: even an error would reject it."""

    def __init__(self, context: StartContext, env: dict[str, str], socket: str) -> None:
        self._context, self._env = context, env
        self._rpc = WebSocketRpc(HeldSocket(socket).address, _HELLO, self._note)
        self._spool = Spool(env["RUNBUS_SPOOL"])
        self._inputs = Inputs(LaunchFolder(self._spool).own, self._rpc)
        self._prompts, self._rollouts = Prompts(context), Rollouts(context)
        # The loaded threads in the order that they appeared, and whether each is the user's conversation.
        self._threads: dict[str, bool] = json.loads(read_text(f"{context.folder}/{_THREADS}") or "{}")
        self._retries = Retries()
        self._retried: deque[Report] = deque()
        self._subscribed: set[str] = set()
        self._connection = 0
        self._checked: Optional[str] = None
        self._thread: dict[str, Any] = {}
        self._has_news = True
        self._status: Optional[RuntimeStatus] = None

    def look(self) -> Optional[RuntimeStatus]:
        self._status = None
        try:
            self._status = self._look()
        except Unsupported:
            raise
        except Refusal as refusal:
            if refusal.code == _NO_SUCH_METHOD and self._checked is None:
                raise Unsupported(f"this Codex's app-server says: {refusal.message}") from None
        return self._status

    def submit(self, submission: RuntimeInput) -> None:
        self._has_news = True
        self._inputs.submit(submission, is_busy=bool(self._status and self._status.presence != "idle"))

    def proves(self, submission: RuntimeInput) -> bool:
        """Return whether the thread shows it. If its turn dropped it, also send it again."""
        with suppress(Refusal):
            if self._inputs.proves(submission):
                return True
            if self._may_start_turn(submission.session):
                self._inputs.send_again_if_dropped(submission)
        return False

    def reports(self) -> list[Report]:
        prompts: list[Report] = []
        if self._status:  # without a subscription, a prompt that is not seen may still be open
            with suppress(OSError):
                prompts = self._prompts.take(self._rpc)
        retried = [self._retried.popleft() for _ in range(len(self._retried))]
        return sorted(self._rollouts.take() + retried, key=lambda report: report.at) + prompts

    def answer(self, answer: Answer) -> bool:
        if not self.look():
            raise ConnectionError("Codex is out of reach")
        return self._prompts.answer(self._rpc, answer)

    def interrupt(self) -> bool:
        """End the turns of the thread and of its sub-agents, which would otherwise work on."""
        if not self.look():
            raise ConnectionError("Codex is out of reach")
        return any([self._interrupt(each) for each in sorted(self._subscribed)])  # noqa: C419

    def _interrupt(self, thread: str) -> bool:
        """End its turn. One that has just begun is not listed yet, and one may end or begin meanwhile."""
        ended: list[str] = []

        def is_settled() -> bool:
            with suppress(Refusal):
                if not self._is_active(thread):
                    return True
                if turn := self._inputs.running_turn(thread):
                    self._rpc.call("turn/interrupt", threadId=thread, turnId=turn)
                    ended.append(turn)
            return bool(ended)

        if not wait_until(is_settled, _TURN_SECONDS):
            raise Refusal("runtime", "Codex did not end its turn.", "Press Esc in its terminal.")
        return bool(ended)

    def _note(self, message: dict[str, Any]) -> None:
        with suppress(*MALFORMED):
            self._prompts.note(message)
            if message["params"].get("threadId") == self._checked:
                self._note_retries(message["method"], message["params"])
            if message["method"] in _NEWS:
                self._has_news = True
                wake_bridge(self._env)

    def _note_retries(self, method: str, params: dict[str, Any]) -> None:
        """Report a model call that keeps failing. Without a network, Codex retries and fails no turn."""
        now, turn = time.time(), None
        if method == "error" and params["willRetry"]:
            error = params["error"]
            turn = self._retries.add(f"{error['message']} {error.get('additionalDetails') or ''}", now, now)
        elif method == "turn/completed":
            self._retries.end()
        elif method == "item/started" and self._retries.end():
            turn = TurnReport("started")
        if turn:
            self._retried.append(Report(f"codex:retries:{now}", now, turn))

    def _look(self) -> Optional[RuntimeStatus]:
        current = self._current()
        if current is None:
            return None
        if self._has_news or self._thread.get("id") != current or self._thread["status"]["type"] == "active":
            self._has_news, self._thread = False, {}
            self._thread = self._read(current)
        thread, status = self._thread, self._thread["status"]
        if current != self._checked:
            self._check(thread)
        self._subscribe(current)
        if status["type"] != "active":
            # After a failure it takes input too. The report of that turn makes its presence `error`.
            has_failed = status["type"] == "systemError"
            self._rollouts.await_end(thread.get("path") or "", has_failed, lambda: self._is_active(current))
        if status.get("activeFlags") or self._prompts.are_open():
            return RuntimeStatus(current, "approval", accepting=False)
        # The terminal sends the first prompt a moment after it has opened the thread.
        awaits_prompt = self._context.first_prompt and not thread.get("preview")
        if awaits_prompt and time.time() - thread["createdAt"] < _FIRST_PROMPT_SECONDS:
            self._has_news = True
            return RuntimeStatus(current, "busy", accepting=False)
        return RuntimeStatus(current, "busy" if status["type"] == "active" else "idle", accepting=True)

    def _may_start_turn(self, thread: str) -> bool:
        is_current = self._status is not None and self._status.session == thread
        is_idle = is_current and self._thread["status"]["type"] == "idle"
        return is_idle and not exists(self._spool.paused)

    def _is_active(self, thread: str) -> bool:
        return self._read(thread)["status"]["type"] == "active"

    def _read(self, thread: str) -> dict[str, Any]:
        return self._rpc.call("thread/read", threadId=thread)["thread"]

    def _current(self) -> Optional[str]:
        """Return the user's newest loaded thread. After /new, the one before stays loaded for a while."""
        loaded = self._rpc.call("thread/loaded/list")["data"]
        if self._connection != self._rpc.connections:
            self._connection, self._subscribed, self._has_news = self._rpc.connections, set(), True
            self._prompts.forget()
        threads = {each: own for each, own in self._threads.items() if each in loaded}
        for each in sorted(set(loaded) - set(threads)):
            thread = self._read(each)
            is_side_thread = thread.get("ephemeral") or thread.get("parentThreadId")
            threads[each] = not is_side_thread and thread.get("threadSource") in ("user", None)
            self._rollouts.follow(thread.get("path"), own=threads[each])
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

    def _subscribe(self, current: str) -> None:
        """Get the requests of this thread and of sub-agents. Leave a replaced thread, or it stays loaded."""
        wanted = {each for each, own in self._threads.items() if each == current or not own}
        for each in self._subscribed - wanted:
            with suppress(Refusal):
                self._rpc.call("thread/unsubscribe", threadId=each)
            self._subscribed.remove(each)
            self._prompts.forget(each)
        for each in wanted - self._subscribed:
            try:
                # The server repeats waiting requests after its reply, so they have come by the second.
                for _ in range(2):
                    self._rpc.call("thread/resume", threadId=each, excludeTurns=True)
            except Refusal:
                if each == current:
                    raise
            self._subscribed.add(each)
