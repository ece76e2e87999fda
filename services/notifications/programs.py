"""Checks a target, and hands it one notification. Either runs in a process of its own, with a time limit.

No text from here holds a URL, a command's arguments or its output, since any of them may be secret.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from ...rules.refusal import Refusal
from ...rules.work.concerns import NewTarget, Notification

_SECONDS = 20
_LONGEST_ADDRESS = 8192
_APPRISE = [sys.executable, "-P", str(Path(__file__).with_name("apprise_child.py"))]
# All that a command gets of the controller's environment, which may hold keys and tokens.
_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_APPRISE_VARIABLES = (*_VARIABLES, *_PROXIES, *map(str.upper, _PROXIES), "REQUESTS_CA_BUNDLE", "PYTHONPATH")


class _Failed(Exception):
    """A program did not run to a good end. The text says why."""


async def check(request: NewTarget) -> tuple[NewTarget, str]:
    """Return a target as it is stored, and the name of its service or program. Nothing is sent."""
    if bool(request.url) == bool(request.command):
        raise Refusal("invalid", "A target is either a URL or a command.", "Give exactly one.")
    text = request.url or "".join(request.command or ())
    if len(text) > _LONGEST_ADDRESS or "\0" in text:
        raise Refusal("invalid", f"A target has at most {_LONGEST_ADDRESS:,} characters, and no NUL.")
    if request.command:
        program = shutil.which(request.command[0])
        if not program or not os.path.isabs(program):
            raise Refusal(
                "invalid", "The controller finds no such program.", "Give an executable's full path."
            )
        return NewTarget(None, [program, *request.command[1:]], request.words), os.path.basename(program)
    try:
        name = (await _apprise(url=text))["name"] if text.split() == [text] else None
    except _Failed as failed:
        raise Refusal("unavailable", f"The URL could not be checked: {failed}.", "Try again.") from None
    if not name:
        remedy = "Give one such as ntfys://ntfy.sh/TOPIC, or jsons://HOST/PATH for a webhook."
        raise Refusal("invalid", "Apprise cannot use this URL.", remedy)
    return replace(request, command=None), name


async def deliver(target: NewTarget, notification: Notification) -> str | None:
    """Send a notification. Return why that failed, or None if the target took it."""
    try:
        if target.command:
            await _run(target.command, notification, _VARIABLES, subprocess.DEVNULL)
            return None
        return (await _apprise(url=target.url, title=notification.title, body=notification.body))["failure"]
    except _Failed as failed:
        return str(failed)


async def _apprise(**request: str | None) -> dict[str, str | None]:
    printed = await _run(_APPRISE, request, _APPRISE_VARIABLES, subprocess.PIPE)
    return msgspec.json.decode(printed.splitlines()[-1])


async def _run(command: list[str], document: object, variables: tuple[str, ...], output: int) -> bytes:
    """Run a program with a line of JSON on its standard input, and return what it printed to `output`."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in variables if name in os.environ},
            cwd="/",
            start_new_session=True,
        )
    except OSError as error:
        raise _Failed(f"it cannot be started: {error.strerror}") from None
    # A thread of its own, or targets that hang would fill a shared pool.
    thread = ThreadPoolExecutor(1, "notification")
    try:
        async with asyncio.timeout(_SECONDS):
            running = thread.submit(process.communicate, msgspec.json.encode(document) + b"\n")
            printed, _ = await asyncio.shield(asyncio.wrap_future(running))
    except TimeoutError:
        raise _Failed(f"it did not finish within {_SECONDS} s") from None
    finally:
        thread.shutdown(wait=False)
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    if status := process.returncode:
        raise _Failed(
            f"it exited with status {status}" if status > 0 else f"it was ended by signal {-status}"
        )
    return printed
