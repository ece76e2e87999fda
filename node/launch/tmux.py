"""Agents' terminals. Each attempt has a tmux server of its own, which reads nobody's configuration.

A shared server would hand every agent the environment of the first, and take them all with it when it ends.

tmux splits commands at an argument that ends in `;`, and expands `#` in names and folders. So it is given
only the runner, which reads the user's command and workspace from a file.
"""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Optional

from ...rules.link.launches import TERMINAL_SIZE, LaunchRecord
from ...rules.refusal import Refusal
from ..disk import exists, remove
from ..layout import LaunchFolder, host_name
from .attempts import Attempt
from .environment import inherited
from .logout import escape
from .temporary import make_again

_OPTIONS = {
    "history-limit": "10000",
    "default-terminal": "screen-256color",
    "escape-time": "10",
    "focus-events": "on",
    "extended-keys": "on",  # or Shift+Enter is Enter
    "terminal-features[90]": "xterm*:extkeys",
    "mouse": "on",
    "status-left-length": "40",
    "status-right": "Ctrl-b d detaches",
}
# tmux refuses a terminal that the node has no description of.
_KNOWN_TERMINAL = 'tput cup 0 0 >/dev/null 2>&1 || export TERM=xterm-256color; exec "$@"'


def find(path: str) -> Optional[str]:
    return shutil.which("tmux") or shutil.which("tmux", path=path)


def missing() -> Refusal:
    return Refusal(
        "no-tmux", f"tmux is not installed on {host_name()}.", "Install it there, or launch with --headless."
    )


def open_session(
    launch: LaunchFolder, record: LaunchRecord, number: int, command: list[str], *, in_job: bool = False
) -> None:
    """Run the command in a new server. That outlives the login session, but must not leave a job."""
    digest = sha256(os.fsencode(f"{launch.path}/{number}")).hexdigest()[:16]
    server = ["-L", f"runbus-{digest}", "-f", os.devnull]
    options = [word for name, value in _OPTIONS.items() for word in ("set", "-gq", name, value, ";")]
    columns, rows = map(str, TERMINAL_SIZE)
    session = ["-s", _session(record, number), "-n", record.label or record.agent, "-x", columns, "-y", rows]
    start = [*server, "start-server", ";", *options, "new-session", "-d", *session, *command]
    _call(record, start, [] if in_job else escape())


def close(record: LaunchRecord, attempt: Attempt) -> None:
    """End the attempt's tmux session, with any window that an operator added, and remove its socket."""
    if attempt.socket and os.path.exists(attempt.socket):
        with suppress(Refusal):  # the server has gone already
            _call(record, ["-S", attempt.socket, "kill-session", "-t", _target(record, attempt)])
        remove(attempt.socket)


def restore_socket(attempt: Attempt, server: int) -> None:
    """Have the server, which is this process's parent, make its socket again if that was removed."""
    if attempt.socket and not exists(attempt.socket) and os.getppid() == server:
        make_again(os.path.dirname(attempt.socket))
        os.kill(server, signal.SIGUSR1)


def capture(record: LaunchRecord, attempt: Attempt, scrollback: Optional[int] = None) -> bytes:
    """Return the screen as plain text, preceded by `scrollback` lines of history, or all of it."""
    where = ["-S", str(attempt.socket), "capture-pane", "-t", str(attempt.pane)]
    text = _call(record, [*where, "-p", "-J", "-S", f"-{scrollback or ''}"]).rstrip()
    return b"".join(line.rstrip() + b"\n" for line in text.splitlines())


def attach_command(record: LaunchRecord, attempt: Attempt, for_console: bool = False) -> list[str]:
    server = ["-S", str(attempt.socket)]
    attach = ["-u", *server, "attach-session", "-t", _target(record, attempt)]
    if for_console:
        if not re.search(
            rb"^attach-session .*\[-f ", _call(record, [*server, "list-commands"]), re.MULTILINE
        ):
            cause = f"The live terminal needs tmux 3.2 or later on {host_name()}."
            raise Refusal("no-terminal", cause, f"Use `runbus agent terminal {record.agent}`.")
        attach = ["-T", "RGB,bpaste", *attach, "-E", "-f", "ignore-size"]
    return ["/bin/sh", "-c", _KNOWN_TERMINAL, "sh", _program(record), *attach]


def _target(record: LaunchRecord, attempt: Attempt) -> str:
    return f"={_session(record, attempt.number)}"


def _session(record: LaunchRecord, number: int) -> str:
    return f"{record.agent}-{number}".replace(".", "_")


def _program(record: LaunchRecord) -> str:
    program = find(record.path)
    if program is None:
        raise missing()
    return program


def _call(record: LaunchRecord, arguments: list[str], prefix: Sequence[str] = ()) -> bytes:
    """Run tmux. That may start the server, so it gets neither the helper's pipes nor its session."""
    try:
        done = subprocess.run(
            [*prefix, _program(record), "-u", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            env=inherited(),
            start_new_session=True,
            timeout=5,
        )
    except subprocess.TimeoutExpired:
        raise Refusal("tmux", "tmux gave no answer.", "Try again, or launch with --headless.") from None
    if done.returncode:
        raise Refusal("tmux", f"tmux failed: {done.stderr.decode(errors='replace').strip()[:500]}.")
    return done.stdout
