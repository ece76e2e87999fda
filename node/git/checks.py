"""Starts a landing's check and collects its verdict. The check has a process of its own, which outlives ours.

A run has one folder on a machine, since its landings take turns. In it, `job` names the check that is wanted
and counts its starts, `verdict` is the latest outcome, and the check's process holds the FIFO `alive` open.
For an agent in a Slurm job, that process runs in the job, and its `srun` holds the FIFO.
"""

import fcntl
import os
import select
import subprocess
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Optional

from ...rules.link.checkouts import store_of
from ...rules.link.landings import CheckJob, EndCheck, RunCheck
from ...rules.link.launches import LaunchRecord
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.work.landings import CheckVerdict
from ..disk import exists, is_listed, make_folder, publish, read_json, remove
from ..launch import environment
from ..launch.attempts import record_of
from ..launch.processes import MARK
from ..launch.shim import python_command
from ..layout import LaunchFolder, Spool
from ..notify_fifo import notify

_MOST_STARTS = 3
_ENDING_SECONDS = 5


@dataclass(frozen=True)
class Wanted:
    landing: int
    commit: str
    starts: int


@dataclass(frozen=True)
class Order:
    """What a check's process reads from its standard input. It holds secrets, so it is never in a file."""

    wanted: Wanted
    job: CheckJob
    objects: str
    env: dict[str, str]
    in_job: bool = False
    contained: Optional[str] = None  # the spool of an agent in whose image the commands run


@dataclass(frozen=True)
class Outcome:
    """A verdict, or the `trouble` that kept the check from running."""

    verdict: Optional[CheckVerdict] = None
    trouble: Optional[str] = None


def folder_of(home: str, run: str) -> str:
    return f"{home}/checks/{run}"


def handlers(home: str) -> dict[str, Callable[[Any], object]]:
    return {"RunCheck": partial(_run_for_agent, home), "EndCheck": partial(_end_for_agent, home)}


def _run_for_agent(home: str, op: RunCheck) -> Optional[CheckVerdict]:
    launch = LaunchFolder(Spool.of(home, op.agent))
    record = record_of(launch)
    contained = None if record.container is None else launch.spool.path

    def env() -> dict[str, str]:
        if exists(launch.stopped):
            raise Refusal("stopped", "The agent was stopped.")
        if contained:  # these are Podman's or Docker's. The agent's own are read in the container.
            from ..engines import container_command

            return container_command.environment()
        return {**environment.of_agent(launch, record, {}), MARK: launch.path}  # so that a stop ends it

    objects = f"{home}/{store_of(op.repository)}/objects"
    enter = None if record.sbatch is None else partial(_in_its_job, launch, record)
    return poll(folder_of(home, record.run_id), objects, op.job, env, op.seconds, enter, contained)


def _in_its_job(launch: LaunchFolder, record: LaunchRecord, command: list[str]) -> list[str]:
    from ..engines.choice import engine_of
    from ..engines.jobs import JobEngine, latest_job

    engine, job = engine_of(record), latest_job(launch)
    process = engine.process(launch)
    if not (job and isinstance(engine, JobEngine)) or process.state == "exited" or process.queued:
        cause = "Its check can run only in its agent's job, which is not running."
        raise Refusal("not-running", cause, "Land it again once the agent runs.")
    return engine.enter(record, job, command, False)


def _end_for_agent(home: str, op: EndCheck) -> bool:
    return end(folder_of(home, record_of(LaunchFolder(Spool.of(home, op.agent))).run_id), op.landing)


def poll(
    folder: str,
    objects: str,
    job: CheckJob,
    env: Callable[[], dict[str, str]],
    seconds: float,
    enter: Optional[Callable[[list[str]], list[str]]] = None,
    contained: Optional[str] = None,
) -> Optional[CheckVerdict]:
    """Start the check unless it runs or has run, and return its verdict, or None after `seconds`.

    `objects` is a git object folder that has the commit. An earlier landing's check is ended first.
    `enter` turns a command into one that runs in a job. `contained` is as in `Order`.
    """
    with _locked(folder):
        was = wanted_in(folder)
        if was and was.landing > job.landing and not _ends_within(folder, 0):
            return None  # a late request must not end its successor
        if not (was and (was.landing, was.commit) == (job.landing, job.commit)):
            _withdraw(folder)
            if not _ends_within(folder, _ENDING_SECONDS):
                return None
            remove(f"{folder}/verdict")
            was = None
        if _ends_within(folder, 0) and not _has_verdict(folder):
            if was and was.starts >= _MOST_STARTS:
                raise Refusal("node-error", f"The check's process died {_MOST_STARTS} times with no verdict.")
            wanted = Wanted(job.landing, job.commit, was.starts + 1 if was else 1)
            order = Order(wanted, job, objects, env(), bool(enter), contained)
            command = python_command("node.git.check_process", folder)
            _start(folder, order, enter(command) if enter else command)
    _ends_within(folder, seconds)
    with _locked(folder):
        now = wanted_in(folder)
        if not (now and (now.landing, now.commit) == (job.landing, job.commit) and _has_verdict(folder)):
            return None
        outcome = read_json(Outcome, f"{folder}/verdict")
    if outcome.trouble:
        raise Refusal("node-error", f"The check could not run: {outcome.trouble}")
    return outcome.verdict


def end(folder: str, landing: int) -> bool:
    """Have this landing's check end, and return whether it was the one that was wanted."""
    with _locked(folder):
        if is_its := bool((was := wanted_in(folder)) and was.landing == landing):
            _withdraw(folder)
        return is_its


def wanted_in(folder: str) -> Optional[Wanted]:
    with suppress(FileNotFoundError):
        return read_json(Wanted, f"{folder}/job")
    return None


def _has_verdict(folder: str) -> bool:
    return is_listed(f"{folder}/verdict")


def _withdraw(folder: str) -> None:
    remove(f"{folder}/job")
    notify(f"{folder}/changed", b"\n")


def _start(folder: str, order: Order, command: list[str]) -> None:
    publish(folder, f"{folder}/job", encode(order.wanted))
    with suppress(FileExistsError):
        os.mkfifo(f"{folder}/alive", 0o600)
    alive = os.open(f"{folder}/alive", os.O_RDWR)
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={**environment.inherited(), MARK: order.env.get(MARK, "")},
            pass_fds=[alive],
            start_new_session=True,
        )
    finally:
        os.close(alive)
    threading.Thread(target=partial(process.communicate, encode(order)), daemon=True).start()


def _ends_within(folder: str, seconds: float) -> bool:
    """Wait until no check's process is alive. Its FIFO then reads as ended."""
    try:
        alive = os.open(f"{folder}/alive", os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return True
    try:
        with suppress(BlockingIOError):
            return not os.read(alive, 1)
        return bool(select.select([alive], [], [], seconds)[0])
    finally:
        os.close(alive)


@contextmanager
def _locked(folder: str) -> Generator[None, None, None]:
    make_folder(folder)
    with open(f"{folder}/lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
