"""Starts an agent in a container, with Podman or Docker."""

import os
import re
import shutil
import time
from contextlib import suppress
from typing import Optional

from ...rules.engines import words
from ...rules.link.checks import Check
from ...rules.link.launches import LaunchRecord, Resolve, Resolved
from ...rules.refusal import Refusal, quote
from ..git.contained import check_name_of
from ..launch.logout import escape
from ..launch.resolve import Resolver
from ..layout import LaunchFolder, host_name
from . import container_image, container_mounts
from .container_command import HOME, PYTHON, ask, call, failure, mount, program_of, remove, run_command
from .container_terminal import terminal_command
from .job_list import JobStatus
from .jobs import PREFIX, Job, JobEngine

_PROGRAMS = ("podman", "docker")
_START_SECONDS = 60
_GRACE_SECONDS = 5
_OURS = re.compile(r"(--(name|rm|rmi|replace|restart|detach|entrypoint|pull|tty|interactive)|-[dit]+)(=.*)?")
_ROW = re.compile(r"([\w.-]+)\s+([0-9a-f]{12,64})(?:\s+(.*))?")
# Given the log and then the runner. A new home begins as the image's /etc/skel, as a new account's does.
_ENTRY = (
    'exec >>"$0" 2>&1; [ ! -d /etc/skel ] || [ -n "$(ls -A "$HOME")" ] || cp -R /etc/skel/. "$HOME"; '
    'exec "$@"'
)


class Container(JobEngine):
    gap_seconds = 0.5
    bound_to_host = True

    def __init__(self) -> None:
        super().__init__()
        self._programs: set[str] = set()
        self._created: dict[str, float] = {}  # since when each container has been listed as not started

    def resolve(self, op: Resolve, resolver: Resolver) -> Resolved:
        for option in filter(_OURS.fullmatch, words(op.container_args)):
            cause = f"runbus decides {option.partition('=')[0]} for an agent's container."
            raise Refusal("invalid", cause, "Leave it out of --container-args.", field="container_args")
        wanted = [op.container_engine] if op.container_engine else _PROGRAMS
        engine = next(filter(None, (_find(name, resolver) for name in wanted)), None)
        if engine is None:
            cause = f"{host_name()} has no {' or '.join(wanted)} on its PATH."
            raise Refusal("no-engine", cause, "Install it there, or launch without --container.")
        workspace = HOME
        if op.workspace:
            workspace = os.path.realpath(resolver.workspace(op))
            container_mounts.check_workspace(workspace, resolver.home)
        elif op.checkout:
            resolver.workspace(op)  # the node needs git too
        program, path = container_image.examine(op, engine, workspace)
        return Resolved(program, workspace, path, [], workspace, resolver.home, engine)

    def submit(
        self, launch: LaunchFolder, record: LaunchRecord, job: Job, runner: list[str]
    ) -> Optional[str]:
        engine, mounts = program_of(record), container_mounts.prepare(launch, record)
        options = ["--detach", f"--name={job.name}", mount(launch.container_home, HOME, True)]
        command = ["/bin/sh", "-c", _ENTRY, launch.log, PYTHON, *runner[1:]]
        done = call([*escape(), *run_command(record, engine, mounts, options, command)], _START_SECONDS)
        if done and done.returncode > 0:
            remedy = f"Put that right, then `runbus agent resume {record.agent}`."
            raise Refusal("container", f"{failure(engine, done)} {remedy}")
        return (done and done.stdout.decode(errors="replace").strip()[:12]) or None

    def use(self, record: LaunchRecord) -> None:
        self._programs |= {program_of(record)}

    def list_jobs(self) -> dict[str, JobStatus]:
        query = ("ps", "--all", f"--filter=name={PREFIX}", "--format={{.Names}} {{.ID}} {{.Status}}")
        lines = (line for engine in sorted(self._programs) for line in ask(engine, *query).splitlines())
        rows = [_row(line) for line in lines if PREFIX in line]
        now, waiting = time.monotonic(), (name for name, _, status in rows if _is_waiting(status))
        self._created = {name: self._created.get(name, now) for name in waiting}
        return {name: _status(id, status, now - self._created.get(name, now)) for name, id, status in rows}

    def how_ended(self, status: JobStatus) -> str:
        if status.id is None:
            return "Its container was removed"
        return "Its container was killed" if (status.exit_code or 0) > 128 else "Its container ended"

    def cancel(self, record: LaunchRecord, job: Job) -> None:
        with suppress(Refusal):  # the removal ends it too, and says what is wrong
            ask(program_of(record), "stop", "-t", str(_GRACE_SECONDS), job.name)
        self.discard(record, job)

    def discard(self, record: LaunchRecord, job: Job) -> None:
        remove(program_of(record), job.name)

    def end(self, launch: LaunchFolder, record: LaunchRecord, last: Optional[int] = None) -> None:
        super().end(launch, record, last)
        if last is None and record.run_has_repository:
            remove(program_of(record), check_name_of(launch))

    def enter(self, record: LaunchRecord, job: Job, command: list[str], terminal: bool) -> list[str]:
        engine, inside = program_of(record), [PYTHON, *command[1:]]
        if terminal:
            return terminal_command(engine, job.name, inside)
        return [engine, "exec", "--interactive", job.name, *inside]

    def check(self, resolver: Resolver) -> list[Check]:
        engine = next(filter(None, map(shutil.which, _PROGRAMS)), None)
        if engine is None:
            return []
        try:
            return [Check("container", "ok", f"{ask(engine, '--version').strip()} at {engine}")]
        except Refusal as refusal:
            return [Check("container", "warning", "Agents here can have no container", refusal.message)]


def _find(name: str, resolver: Resolver) -> Optional[str]:
    return shutil.which(name) or shutil.which(name, path=resolver.path_with(name))


def _row(line: str) -> tuple[str, str, str]:
    """Return a container's name, id and status. Left out for being unreadable, it would pass for removed."""
    if not (row := _ROW.fullmatch(line.strip())):
        cause = f"The list of containers has a line that runbus cannot read: {quote(line)}."
        raise Refusal("container", cause, "See whether `podman` or `docker` is a wrapper there.")
    return row[1], row[2], row[3] or ""


def _is_waiting(status: str) -> bool:
    return status.lower().startswith(("created", "initialized", "configured"))


def _status(id: str, status: str, waited: float) -> JobStatus:
    """Describe a container. A status that is not known here counts as running, never as ended."""
    if exited := re.match(r"Exited \((-?\d{1,10})\)|Dead", status):
        return JobStatus("ended", id, exit_code=int(exited[1]) if exited[1] else None)
    if waited > _START_SECONDS:  # the program that made it was killed
        return JobStatus("ended", id, "Its container was made, but never started.")
    return JobStatus("queued" if _is_waiting(status) else "running", id)


ENGINE = Container()
