"""What the engines share that hand the runner to another program, as a job with a name.

That program alone says whether a job lives: the runner's pid and FIFO mean nothing on the helper's host.
The launch's `jobs/` has three files for each attempt, which only the helper writes:

    <n>.asked   from before the submission until nothing of the job is left
    <n>.json    once the submission is over. Until then the attempt is not reported, so its start is repeated
    <n>.ended   how it ended, since the other program soon forgets
"""

import fcntl
import os
import time
from abc import abstractmethod
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Optional

from ...rules.link.launches import LaunchRecord
from ...rules.link.wire import ProcessState
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.text.wrapper import printable
from ..disk import entries, exists, make_folder, publish, read_json, remove
from ..launch import attempts
from ..launch.attempts import Attempt
from ..launch.machine import Machine, is_this, this_machine
from ..launch.polling import wait_until
from ..launch.process_table import listing
from ..launch.shim import python_command
from ..layout import LaunchFolder, host_name
from .engine import Engine
from .job_list import JobList, JobStatus

PREFIX = "runbus-"  # of every job's name

_SUBMITTER_SECONDS = 20
_END_SECONDS = 20
_YOUNG_SECONDS = 20  # a new job is asked about often, since its first reason is seldom its last


@dataclass(frozen=True)
class Job:
    """One attempt's job. It has no `id` if the reply to its submission was lost."""

    number: int
    name: str
    host: str
    machine: Machine
    id: Optional[str] = None


class JobEngine(Engine):
    """An engine that gives `submit`, `list_jobs`, `cancel` and `enter`. No job is repeated or left behind."""

    gap_seconds: float = 2  # between two lists, while a change is expected
    usual_seconds: float = 30  # between two lists otherwise
    has_queue = False  # whether a job may wait long for its turn, so that nobody waits for its start
    bound_to_host = False  # whether only the host that submitted a job can list it

    def __init__(self) -> None:
        self.jobs = JobList(self.list_jobs, self.gap_seconds)
        self._noticed: dict[tuple[str, bool], float] = {}  # when each job, and its runner's exit, was seen
        self._reported: dict[str, ProcessState] = {}

    @abstractmethod
    def submit(
        self, launch: LaunchFolder, record: LaunchRecord, job: Job, runner: list[str]
    ) -> Optional[str]:
        """Have the `runner` command run under `job.name`, and return the job's id without waiting for it.

        Refuse only if there is certainly no job, and return None if there may be one. The submitting
        program must have the name among its arguments, so that a later helper can wait for it.
        """

    @abstractmethod
    def list_jobs(self) -> dict[str, JobStatus]:
        """Return this account's jobs by name, with one query that has a time limit, or refuse."""

    @abstractmethod
    def cancel(self, record: LaunchRecord, job: Job) -> None:
        """Tell the job of that name to end. There may be none."""

    @abstractmethod
    def enter(self, record: LaunchRecord, job: Job, command: list[str], terminal: bool) -> list[str]:
        """Return the command that runs `command` inside the live job, with a terminal if that is asked."""

    def discard(self, record: LaunchRecord, job: Job) -> None:
        """Remove what is kept of a job that has ended. There may be nothing."""

    def cause(self, launch: LaunchFolder, job: Job, status: Optional[JobStatus]) -> Optional[str]:
        """Return what ended a job, if its files tell. Asked once it or its runner ends with no reason."""

    def how_ended(self, status: JobStatus) -> str:
        """Return the start of a sentence about a job that has ended for no known reason."""
        return "Its job ended"

    def use(self, record: LaunchRecord) -> None:
        """Take note of a launch whose job is about to be looked for, such as of its `engine_program`."""

    def start(self, launch: LaunchFolder, record: LaunchRecord, number: int) -> None:
        with _alone(launch):
            self._end(launch, record, number - 1)
            if exists(launch.stopped):
                raise Refusal("stopped", "The agent was stopped, which is final.")
            if not exists(_path(launch, number, "json")):
                self._submit_once(launch, record, number)

    def _submit_once(self, launch: LaunchFolder, record: LaunchRecord, number: int) -> None:
        asked = _path(launch, number, "asked")
        if exists(asked):
            job = read_json(Job, asked)
            _await_submitter(launch, job)
            answer = self.jobs.fresh()
            found = answer.jobs.get(job.name)
            if found or answer.problem or attempts.is_claimed(launch, number):
                return _save(launch, replace(job, id=found and found.id), "json")
        else:
            job = _new_job(launch, number)
            _save(launch, job, "asked")
        runner = python_command("node.launch.inside", launch.spool.path, number)
        try:
            job = replace(job, id=self.submit(launch, record, job, runner))
        except Refusal:
            with suppress(Refusal):
                self.discard(record, job)
                remove(asked)
            raise
        return _save(launch, job, "json")

    def fail(self, launch: LaunchFolder, number: int, why: str) -> None:
        self._note_end(launch, number, JobStatus("ended", reason=why))
        _save(launch, _new_job(launch, number), "json")

    def process(self, launch: LaunchFolder) -> ProcessState:
        job = latest_job(launch)
        if job is None:
            return ProcessState(0, "exited" if exists(launch.stopped) else "starting")
        if self._is_elsewhere(launch, job):
            return attempts.elsewhere(job.number, job.host)
        if exists(ended := _path(launch, job.number, "ended")):
            state = self._ended(launch, job, read_json(JobStatus, ended))
        else:
            state = self._reported[job.name] = self._ask_about(launch, job)
        origin = attempts.origin(job.number, job.host, job.machine) if self.bound_to_host else None
        return replace(state, detail=state.detail and printable(state.detail), origin=origin)

    def end(self, launch: LaunchFolder, record: LaunchRecord, last: Optional[int] = None) -> None:
        with _alone(launch):
            self._end(launch, record, last)

    def _end(self, launch: LaunchFolder, record: LaunchRecord, last: Optional[int]) -> None:
        self.use(record)
        for number in _numbers(launch, "asked"):
            if last is None or number <= last:
                job = read_json(Job, asked := _path(launch, number, "asked"))
                if self._is_elsewhere(launch, job):
                    raise attempts.other_host(attempts.elsewhere(number, job.host))
                if exists(submitted := _path(launch, number, "json")):
                    job = read_json(Job, submitted)
                else:
                    _await_submitter(launch, job)
                if not exists(_path(launch, number, "ended")):
                    self._note_end(launch, number, self._cancel_and_wait(record, job))
                if not exists(submitted):
                    _save(launch, job, "json")
                self.discard(record, job)
                remove(asked)
                self._forget(job)

    def terminal(
        self, launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, for_console: bool
    ) -> Optional[list[str]]:
        if record.headless or not (job := latest_job(launch)):
            return None
        attach = python_command("node.launch.attach", launch.spool.path, job.number, for_console)
        return self.enter(record, job, attach, True)

    def _is_elsewhere(self, launch: LaunchFolder, job: Job) -> bool:
        return self.bound_to_host and not is_this(job.machine, job.host, launch.path)

    def _ask_about(self, launch: LaunchFolder, job: Job) -> ProcessState:
        """Return the state of a job whose end is not recorded, from the last list and its runner's files."""
        if job.name not in self._reported:
            self.use(attempts.record_of(launch))
        runner = attempts.reported(launch, job.number)
        has_exited = runner is not None and runner.state == "exited"
        now = time.monotonic()
        noticed = self._noticed.setdefault((job.name, has_exited), now)
        is_young = runner is None and now < noticed + _YOUNG_SECONDS
        answer = self.jobs.latest(max(noticed, now - (self.gap_seconds if is_young else self.usual_seconds)))
        status = answer.jobs.get(job.name) if answer else None
        known = ProcessState(job.number, "starting", job=job.id or (status and status.id) or job.name)
        if answer is None:
            return replace(known, state="unknown", detail="Its job has not been listed yet.")
        if answer.problem:
            self.jobs.latest(now - min(self.usual_seconds, 5 * self.gap_seconds))
            return replace(known, state="unknown", detail=answer.problem.message)
        is_current = answer.asked >= noticed
        is_over = status.state == "ended" if status else is_current
        cause = status.reason if status and is_over else None
        if not cause and (is_over or has_exited):
            cause = self.cause(launch, job, status)
        if is_over or cause:
            status = replace(status or JobStatus("ended"), state="ended", reason=cause)
            with suppress(OSError):  # on a full disk, it is asked about again
                self._note_end(launch, job.number, status)
            return self._ended(launch, job, status)
        if has_exited and not is_current:  # the next list may say what ended it
            return self._reported.get(job.name, known)
        if runner:
            return replace(runner, job=known.job)
        if self.has_queue and (status is None or status.state == "queued"):
            return replace(known, detail=(status and status.reason) or "Its job is queued.", queued=True)
        return known

    def _cancel_and_wait(self, record: LaunchRecord, job: Job) -> JobStatus:
        deadline = time.monotonic() + _END_SECONDS
        self.cancel(record, job)
        while time.monotonic() < deadline:
            answer = self.jobs.fresh()
            if answer.problem:
                raise answer.problem
            status = answer.jobs.get(job.name, JobStatus("ended"))
            if status.state == "ended":
                return replace(status, reason=None)
        cause = f"{job.id or job.name} was told to end, and has not within {_END_SECONDS} s."
        raise Refusal("still-running", cause, "Try again later.")

    def _ended(self, launch: LaunchFolder, job: Job, status: JobStatus) -> ProcessState:
        state = ProcessState(job.number, "exited", detail=status.reason, job=job.id or status.id)
        runner = attempts.reported(launch, job.number)
        if status.reason:
            return state
        if runner and runner.state == "exited":
            return replace(runner, job=state.job)
        detail = f"{self.how_ended(status)}, and its runner left no exit code."
        return replace(state, exit_code=status.exit_code or None, detail=detail)

    def _note_end(self, launch: LaunchFolder, number: int, status: JobStatus) -> None:
        code = f" with code {status.exit_code}" if status.exit_code else ""
        see = f"See `runbus agent logs {launch.spool.agent}`."
        why = f"{self.how_ended(status)}{code} before the agent started. {see}"
        attempts.shut_out(launch, number, status.reason or why)
        make_folder(launch.jobs)
        with suppress(FileExistsError):
            publish(launch.jobs, _path(launch, number, "ended"), encode(status), replace=False)

    def _forget(self, job: Job) -> None:
        self._reported.pop(job.name, None)
        for has_exited in (False, True):
            self._noticed.pop((job.name, has_exited), None)


def latest_job(launch: LaunchFolder) -> Optional[Job]:
    numbers = _numbers(launch, "json")
    return read_json(Job, _path(launch, numbers[-1], "json")) if numbers else None


def awaits_runner(launch: LaunchFolder) -> bool:
    """Return whether a job may exist that has not begun to run."""
    return any(not attempts.is_claimed(launch, number) for number in _numbers(launch, "asked"))


def _new_job(launch: LaunchFolder, number: int) -> Job:
    digest = sha256(os.fsencode(launch.path)).hexdigest()[:12]  # another hub may have an agent of that name
    return Job(number, f"{PREFIX}{launch.spool.agent}-{number}-{digest}", host_name(), this_machine())


@contextmanager
def _alone(launch: LaunchFolder) -> Generator[None, None, None]:
    """Keep out another helper: one whose controller has gone works on for a moment, beside its successor."""

    def take() -> bool:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # some shared filesystems have no locks
            return not isinstance(error, BlockingIOError)
        return True

    make_folder(launch.jobs)
    with open(f"{launch.jobs}/lock", "ab") as lock:
        if not wait_until(take, _SUBMITTER_SECONDS):
            raise TimeoutError("an earlier helper is still at work on this agent's job")
        yield


def _await_submitter(launch: LaunchFolder, job: Job) -> None:
    """Wait for a submitting program that outlived its helper. What runs a job may also bear its name."""

    def is_over() -> bool:
        has_begun = attempts.is_claimed(launch, job.number)
        return has_begun or not any(job.name in entry.command for entry in listing())

    wait_until(is_over, _SUBMITTER_SECONDS, pause=0.1)


def _save(launch: LaunchFolder, job: Job, kind: str) -> None:
    make_folder(launch.jobs)
    publish(launch.jobs, _path(launch, job.number, kind), encode(job))


def _numbers(launch: LaunchFolder, kind: str) -> list[int]:
    names = (name.partition(".") for name in entries(launch.jobs, missing_ok=True))
    return sorted(int(stem) for stem, _, ending in names if ending == kind and stem.isdecimal())


def _path(launch: LaunchFolder, number: int, kind: str) -> str:
    return f"{launch.jobs}/{number}.{kind}"
