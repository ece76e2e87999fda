"""Starts and stops the controller as a detached process: `spawn` in the parent, `_serve` in the child."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...client import Client
from ...client.channel import unwrap
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load

_STOP_SECONDS = 60


@dataclass(frozen=True)
class Started:
    url: str
    pid: int


def spawn(state: str, environment: Mapping[str, str] | None = None, **listen: object) -> Started:
    """Start the controller with `serve`'s flags, and return when it is ready, or raise its refusal."""
    reading, writing = os.pipe()
    with open(reading) as pipe:
        try:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, state, encode(listen), str(writing)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment,
                pass_fds=[writing],
                start_new_session=True,
            )
        finally:
            os.close(writing)
        line = pipe.readline()
    if not line:
        raise _crash(f"it ended with status {child.wait()}")
    status, document = json.loads(line)
    if status != 200:
        child.wait()  # so that it holds no lock when the caller tries again
    return load(Started, unwrap(status, document))


def shut_down(client: Client) -> int:
    """Stop the controller, wait for its process to end, and return its pid."""
    import psutil

    pid = client.status().pid
    client.shutdown()
    deadline = time.monotonic() + _STOP_SECONDS
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise Refusal(
                    "timeout",
                    f"The controller is still running after {_STOP_SECONDS} s.",
                    f"`kill -9 {pid}` ends it, and loses no acknowledged mail.",
                )
            time.sleep(0.01)
    return pid


def _crash(cause: str) -> Refusal:
    return Refusal("internal", f"The controller did not start: {cause}.", "`runbus serve` shows more.")


def _serve(state: str, listen: dict[str, Any], pipe: int) -> None:
    os.set_inheritable(pipe, False)
    reported = False

    def report(status: int, document: object) -> None:
        nonlocal reported
        if not reported:
            reported = True
            with suppress(BrokenPipeError), open(pipe, "wb") as parent:
                parent.write(encode([status, document]) + b"\n")

    try:
        from ...server.process import serve

        serve(
            Path(state),
            **listen,
            on_ready=lambda url: report(200, Started(url, os.getpid())),
            log_to_stderr=False,
        )
    except Exception as error:
        report(500, (error if isinstance(error, Refusal) else _crash(repr(error))).document())
        raise


if __name__ == "__main__":
    _serve(sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3]))
