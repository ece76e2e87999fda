"""One call at a time through each interface, and a fair way to time several against each other."""

import json
import subprocess
import time
from collections.abc import Callable, Hashable, Sequence
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import msgspec

from runbus.rules.draft import new_key
from support.hub import BIN

from .arrivals import Void
from .cluster import PATIENCE

K = TypeVar("K", bound=Hashable)
AGENT_TOOL = BIN / "runbus-agent"
_FEWEST_TURNS = 3
_KEEP_ALIVE_SECONDS = 2


def in_turns(calls: dict[K, Callable[[], object]], turns: int, seconds: float = PATIENCE) -> dict[K, float]:
    """Each call's median in milliseconds. They take turns, so a busy moment falls on all alike.

    The first turn is not counted. Slow calls get fewer turns, to end within about `seconds`.
    """
    times: dict[K, list[float]] = {name: [] for name in calls}
    deadline = time.monotonic() + seconds
    for turn in range(1 + turns):
        if turn > _FEWEST_TURNS and time.monotonic() > deadline:
            break
        for name, call in calls.items():
            began = time.perf_counter()
            call()
            times[name].append((time.perf_counter() - began) * 1000)
    return {name: median(each[1:]) for name, each in times.items()}


class Line:
    """A keep-alive connection. Calling it makes a GET, or with a document a POST, and returns the answer."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._connection = HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE)
        self._headers = {"Content-Type": "application/json", **headers}
        self._used = 0.0

    @classmethod
    def bearing(cls, url: str, token: str) -> "Line":
        return cls(url, {"Authorization": f"Bearer {token}"})

    def __call__(self, path: str, document: object = None) -> Any:
        if time.monotonic() - self._used > _KEEP_ALIVE_SECONDS:
            self._connection.close()
        method, body = ("GET", None) if document is None else ("POST", msgspec.json.encode(document))
        self._connection.request(method, path, body, {**self._headers, "Idempotency-Key": new_key()})
        response = self._connection.getresponse()
        answer, self._used = response.read(), time.monotonic()
        if response.status >= 300:
            raise Void(f"{method} {path} answered {response.status}: {answer.decode()}")
        return msgspec.json.decode(answer) if "json" in response.headers["Content-Type"] else answer


def execute(command: Sequence[str | Path], env: dict[str, str], cwd: Path | None = None) -> str:
    # No `timeout`: with one, the wait for the exit polls, which adds a millisecond.
    done = subprocess.run(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Void(f"`{Path(command[0]).name} {command[1]}` failed: {done.stdout}{done.stderr}")
    return done.stdout


class StdioMcp:
    """A running `runbus-agent mcp` that has answered `initialize`. Use it with `with`."""

    def __init__(self, env: dict[str, str], cwd: Path | None = None) -> None:
        self._process = subprocess.Popen(
            [AGENT_TOOL, "mcp"], env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        client = {"name": "benchmark", "version": "1"}
        self(_request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client))

    def __call__(self, request: dict[str, Any]) -> Any:
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        return json.loads(self._process.stdout.readline())

    def __enter__(self) -> "StdioMcp":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate(timeout=PATIENCE)


def use_tool(server: Callable[[dict[str, Any]], Any], tool: str, **arguments: object) -> None:
    answer = server(_request("tools/call", name=tool, arguments=arguments))
    if "error" in answer or answer["result"].get("isError"):
        raise Void(f"The MCP tool {tool} failed: {answer}")


def _request(method: str, **parameters: object) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": new_key(), "method": method, "params": parameters}
