"""Ending everything that an agent started, and nothing else.

No pid is trusted from a file alone. A process is the agent's if it descends from a runner that is provably
alive, or carries the launch's mark in its environment. It is then followed by pid and start time together.
A daemon that serves the whole account is not the agent's, although the agent was the first to need it.
"""

import os
import re
import signal
import threading
import time
from contextlib import suppress
from typing import Optional

from ...rules.platform.processes import pipes, variables
from ...rules.refusal import Refusal
from ..layout import LaunchFolder
from . import temporary
from .attempts import Attempt, is_alive
from .polling import wait_until
from .process_table import ProcessEntry, listing, parents_first, with_descendants

MARK = "RUNBUS_LAUNCH"

_GRACE_SECONDS = 5
_KILL_SECONDS = 3
_SSH_MASTER = re.compile(r"ssh: .* \[mux\]")
_DAEMON = re.compile(
    r"(\S*/)?(gpg-agent|dirmngr|keyboxd|ssh-agent (-\w )*-a|git[ -]credential-cache--daemon|watchman"
    r"|emacs\S* --(bg-)?daemon|adb .*fork-server|dbus-(daemon|launch) .*--autolaunch)"
)
_DEFAULT_TMUX = re.compile(r"(\S*/)?tmux (?!(.* )?-\w*[LS])")


class _Scanner:
    """Lists all processes, each with its marks. Stops that ask at once share a scan, as a team's do."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._begun = self._finished = 0
        self._found: dict[ProcessEntry, list[str]] = {}

    def scan(self) -> dict[ProcessEntry, list[str]]:
        """Return a scan that began after this call did. An older one could lack a new process."""
        earlier = self._begun
        with self._lock:
            if self._finished <= earlier:
                self._begun += 1
                self._found = {
                    entry: [it for it in variables(entry.pid) if it.startswith(MARK)] for entry in listing()
                }
                self._finished = self._begun
            return self._found


_SCANNER = _Scanner()


def end_all(launch: LaunchFolder, attempt: Optional[Attempt]) -> None:
    """End the agent's processes with SIGTERM, then SIGKILL. With no `attempt`, no runner's pid is known.

    A runner ignores SIGTERM until it has recorded the exit code, and is the last to be killed.
    """
    processes, runners = _find_processes(launch, attempt, set())
    _send(processes, signal.SIGTERM)
    _send(processes, signal.SIGCONT)
    began = time.monotonic()
    while processes:
        waited = time.monotonic() - began
        if waited > _GRACE_SECONDS + _KILL_SECONDS:
            pids = ", ".join(sorted(str(entry.pid) for entry in processes))
            raise Refusal("node-error", f"These processes survive SIGKILL: {pids}.", "Stop it again later.")
        if waited > _GRACE_SECONDS:
            _send(processes - runners if waited < _GRACE_SECONDS + 2 else processes, signal.SIGKILL)
        time.sleep(0.2 if waited > _GRACE_SECONDS else min(0.2, 0.01 + waited / 4))
        processes, runners = _find_processes(launch, attempt, processes)
        _send(runners, signal.SIGTERM)
    if attempt:  # a dying runner leaves the listing a moment before its last thread closes its files
        wait_until(lambda: not is_alive(launch, attempt), 2)


def end_marked(variable: str) -> None:
    """Kill the processes that have this NAME=VALUE and their descendants, except the account's daemons."""
    table = listing()
    marked = {entry for entry in table if variable in variables(entry.pid)}
    _send(with_descendants(table, marked) - with_descendants(table, _shared(table, marked)), signal.SIGKILL)


def _send(entries: set[ProcessEntry], which: int) -> None:
    """Signal parents first: one whose children ended first could exit or go on before it is told."""
    for entry in parents_first(entries):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(entry.pid, which)


def _find_processes(
    launch: LaunchFolder, attempt: Optional[Attempt], known: set[ProcessEntry]
) -> tuple[set[ProcessEntry], set[ProcessEntry]]:
    """Return all of the agent's processes, and the runners among them."""
    table = list(marks_of := _SCANNER.scan())
    # Asked after the listing: if the runner lives now, its pid was its own all along.
    alive = attempt.pid if attempt and is_alive(launch, attempt) else None
    runners = {entry for entry in table if entry.pid == alive or entry.is_runner_of(launch)}
    followed = {(entry.pid, entry.started) for entry in known}
    certain = with_descendants(table, runners | {e for e in table if (e.pid, e.started) in followed})
    groups = {runner.pid for runner in runners}
    # The node's folder may have moved since they started.
    original = (LaunchFolder(runs[0]) for runner in runners if (runs := runner.runs()))
    marks = {f"{MARK}={each.path}" for each in (launch, *original)}
    detached = {e for e in set(table) - certain if e.group in groups or marks.intersection(marks_of[e])}
    shared = with_descendants(table, _shared(table, detached))
    return certain | (with_descendants(table, detached) - shared), runners


def _shared(table: list[ProcessEntry], detached: set[ProcessEntry]) -> set[ProcessEntry]:
    """Return those that serve the whole account: its daemons, and shared SSH connections with proxies."""
    masters = {entry for entry in table if _SSH_MASTER.match(entry.command)}
    to_proxies = {pipe for master in masters for pipe in pipes(master.pid).values()}
    return {
        entry
        for entry in detached
        if entry in masters
        or _DAEMON.match(entry.command)
        or _is_users_tmux(entry)
        or (to_proxies and pipes(entry.pid).get("0") in to_proxies)
    }


def _is_users_tmux(entry: ProcessEntry) -> bool:
    own_folder = f"TMUX_TMPDIR={temporary.PREFIX}"
    return bool(_DEFAULT_TMUX.match(entry.command)) and not any(
        variable.startswith(own_folder) for variable in variables(entry.pid)
    )
