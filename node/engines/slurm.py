"""Starts an agent as a Slurm job. The node is a login host, and the compute hosts share its folder."""

import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from typing import Optional

from ...rules.link.checks import Check
from ...rules.link.launches import LaunchRecord, Resolve, Resolved
from ...rules.refusal import Refusal, quote
from ..launch import attempts, output
from ..launch.resolve import Resolver
from ..layout import LaunchFolder, host_name
from . import slurm_options
from .job_list import JobStatus
from .jobs import PREFIX, Job, JobEngine
from .slurm_commands import ASK_AGAIN, Commands, Failure, one_line

_FIELDS = "JobID:|,Name:|,State:|,RestartCnt:|,exit_code:|,Reason:"
_ROW = rf"(\d+)\|({PREFIX}[^|]+)\|(\w+)\|(\d{{1,10}})\|(\d{{1,10}})\|(.*)"
_QUEUED = ("PENDING", "CONFIGURING", "RESV_DEL_HOLD")
# What ended a job, by Slurm's name for its state. In the first two, its own command did.
_ENDED = {
    "COMPLETED": None,
    "FAILED": None,
    "TIMEOUT": "reached its time limit",
    "PREEMPTED": "was pre-empted",
    "CANCELLED": "was cancelled",
    "REQUEUED": "was requeued, which ends its agent",
    "OUT_OF_MEMORY": "ran out of memory. Ask for more with --mem",
    "NODE_FAIL": "ended because its host failed",
    "BOOT_FAIL": "ended because its host did not boot",
    "DEADLINE": "could not end before its deadline",
}
# The same states, as Slurm writes them to a job's output just before it signals the job.
_DUE_TO = {
    "TIME LIMIT": "TIMEOUT",
    "PREEMPTION": "PREEMPTED",
    "JOB REQUEUE": "REQUEUED",
    "NODE FAILURE": "NODE_FAIL",
}
# A trial also fails for a job that would only have to wait, so only these words refuse a launch.
_MISTAKE = "invalid|unrecognized|ambiguous|requires an argument|permitted|not be satisfied|fatal|not be run"
_TRIAL_SECONDS = 10
_PASSED_SECONDS = 60  # for which options that passed are not tried again
_NEVER_TAKEN = "Slurm gave no reply to its submission, and lists no such job. Resume the agent."
_LOG_LINES = 100_000


class Slurm(JobEngine):
    usual_seconds = 60
    has_queue = True

    def __init__(self) -> None:
        super().__init__()
        self._commands = Commands()
        self._passed: dict[str, float] = {}

    def resolve(self, op: Resolve, resolver: Resolver) -> Resolved:
        slurm_options.refuse_clashes(op.sbatch or "")
        found = resolver.resolve(op)
        sbatch = shutil.which("sbatch", path=resolver.path_with("sbatch"))
        if sbatch is None:
            cause = f"{host_name()} has no sbatch on its PATH."
            raise Refusal("no-program", cause, "Launch on a node that is a Slurm login host.", field="sbatch")
        self._commands.folder = os.path.dirname(sbatch)
        self._try(op.sbatch or "")
        return replace(found, engine_program=sbatch)

    def use(self, record: LaunchRecord) -> None:
        self._commands.folder = self._commands.folder or os.path.dirname(record.engine_program or "")

    def submit(
        self, launch: LaunchFolder, record: LaunchRecord, job: Job, runner: list[str]
    ) -> Optional[str]:
        os.close(output.open_log(launch))  # or Slurm would make it, for others to read
        arguments = slurm_options.arguments(record.sbatch or "", job.name, launch.log, runner)
        try:
            printed = self._commands.run("sbatch", *arguments)
        except Failure as failure:
            if not failure.may_have_acted:
                raise _not_accepted(failure) from None
            output.append(launch, f"runbus: Slurm may not have taken the job: {failure}.\n".encode())
            return None
        found = re.search(r"^(\d+)(;.*)?$", printed, re.MULTILINE)
        return found[1] if found else None

    def list_jobs(self) -> dict[str, JobStatus]:
        options = ("--noheader", "--all", "--states=all", f"--user={os.getuid()}", f"--Format={_FIELDS}")
        try:
            lines = self._commands.run("squeue", *options).splitlines()
        except Failure as failure:
            raise failure.refusal("Slurm cannot be asked", ASK_AGAIN) from None
        jobs: dict[str, JobStatus] = {}
        for line in lines:
            if row := re.fullmatch(_ROW, line.strip()):
                id, name, state, requeues, status, reason = row.groups()
                if int(requeues) and state == "PENDING":
                    self._scancel(id)  # it would wait its turn only to find that its attempt is over
                    state = "REQUEUED"
                if name not in jobs or jobs[name].state == "ended":  # a refused submission is listed too
                    jobs[name] = _status(id, state, int(status), reason)
            elif re.match(rf"\W*\d+\W+{PREFIX}", line):  # left out, the job would pass for ended
                cause = f"squeue printed a line that runbus cannot read: {quote(line)}."
                raise Refusal("node-error", cause, "See whether it is a wrapper, or older than Slurm 22.05.")
        return jobs

    def cause(self, launch: LaunchFolder, job: Job, status: Optional[JobStatus]) -> Optional[str]:
        """Read the cause in the job's output, since Slurm lists it late and forgets it within minutes."""
        id = job.id or (status and status.id)
        printed = output.tail(launch, _LOG_LINES, b"")
        if id is None:
            return None if attempts.is_claimed(launch, job.number) else _NEVER_TAKEN
        if killed := re.search(rf"\*\*\* JOB {id} ON \S+ CANCELLED AT \S+ (?:DUE TO ([A-Z ]+))?", printed):
            return _sentence(id, _DUE_TO.get((killed[1] or "").strip(), "CANCELLED"))
        if attempts.is_claimed(launch, job.number):
            return None
        _, began, after = printed.rpartition(f"runbus: Slurm job {id} began on ")
        if began:
            host, _, words = after.partition(".\n")
            return (
                f"Slurm job {id} could not run runbus on {host}: {one_line(words) or 'it printed nothing'}. "
                "Add the node with a --python that the compute hosts have too."
            )
        what = f"failed with code {status.exit_code}" if status and status.exit_code else "ended"
        return (
            f"Slurm job {id} {what} and wrote nothing to {launch.log}. "
            "Its host may not share that folder. Add the node with a --node-dir that the compute hosts share."
        )

    def cancel(self, record: LaunchRecord, job: Job) -> None:
        # Given a name, scancel fetches every job of the cluster.
        listed = self._listed(job)
        if listed is None or listed.id is None:
            self._scancel(f"--user={os.getuid()}", f"--name={job.name}")
        elif listed.state != "ended":
            self._scancel(listed.id)

    def discard(self, record: LaunchRecord, job: Job) -> None:
        """Cancel a job whose output said that it ended, in case Slurm has requeued it."""
        if (listed := self._listed(job)) and listed.state != "ended":
            with suppress(Refusal):
                self.cancel(record, job)

    def enter(self, record: LaunchRecord, job: Job, command: list[str], terminal: bool) -> list[str]:
        self.use(record)
        id = job.id or ((listed := self._listed(job)) and listed.id)
        if not id:
            raise Refusal("node-error", f"Slurm has not listed the job {job.name}.", ASK_AGAIN)
        options = [f"--jobid={id}", "--overlap", "--nodes=1", "--ntasks=1", "--chdir=/", "--quiet"]
        return self._commands.for_another("srun", *options, *["--pty"] * terminal, *command)

    def check(self, resolver: Resolver) -> list[Check]:
        if self._reported and (outage := self._outage()):  # a node with no job does not need Slurm
            return [Check("slurm", "failed", f"Slurm cannot be asked: {outage}", ASK_AGAIN)]
        sbatch = shutil.which("sbatch", path=resolver.path_with("sh"))
        detail = f"sbatch is at {sbatch}. `runbus doctor --sbatch ARGS` tries a job"
        return [Check("slurm", "ok", detail)] if sbatch else []

    def _try(self, options: str) -> None:
        """Have Slurm check the options without submitting a job."""
        now = time.monotonic()
        self._passed = {each: until for each, until in self._passed.copy().items() if until > now}
        if options in self._passed:
            return
        if " is DOWN" in (outage := self._outage()):  # sbatch would try for longer than a launch may take
            raise Refusal("node-error", f"Slurm cannot be asked: {outage}.", ASK_AGAIN)
        arguments = slurm_options.arguments(options, f"{PREFIX}trial", os.devnull, ["true"])
        try:
            self._commands.run("sbatch", "--test-only", *arguments, seconds=_TRIAL_SECONDS)
        except Failure as failure:
            if failure.had_no_answer or re.search(_MISTAKE, str(failure), re.IGNORECASE):
                raise _not_accepted(failure) from None
        self._passed[options] = now + _PASSED_SECONDS

    def _outage(self) -> str:
        """Return why none of Slurm's controllers answers a ping, or nothing if one does."""
        try:
            self._commands.run("scontrol", "ping", seconds=_TRIAL_SECONDS)
        except Failure as failure:
            if " is UP" not in (said := str(failure)):
                return ";".join(re.findall(r"[^;]* is DOWN", said)) or said
        return ""

    def _listed(self, job: Job) -> Optional[JobStatus]:
        """Return the job as last listed, unless that was so long ago that its id may be another's."""
        answer = self.jobs.latest(0)
        is_recent = answer and time.monotonic() < answer.asked + 2 * self.usual_seconds
        return answer.jobs.get(job.name) if answer and is_recent else None

    def _scancel(self, *arguments: str) -> None:
        try:
            self._commands.run("scancel", *arguments)
        except Failure as failure:
            if not re.search("already complet|Invalid job id", str(failure)):
                raise failure.refusal("Slurm did not cancel the job", "Try again later.") from None


def _status(id: str, state: str, wait_status: int, reason: str) -> JobStatus:
    """Describe one row of squeue. A state that is not known here counts as running, never as ended."""
    if state in _ENDED:
        signal, code = wait_status & 0x7F, wait_status >> 8
        return JobStatus("ended", id, _sentence(id, state), 128 + signal if signal else code)
    if state in _QUEUED:
        why = "" if reason in ("", "None") else f" ({reason})"
        return JobStatus("queued", id, f"Slurm job {id} is queued{why}.")
    return JobStatus("running", id)


def _sentence(id: str, state: str) -> Optional[str]:
    return _ENDED[state] and f"Slurm job {id} {_ENDED[state]}."


def _not_accepted(failure: Failure) -> Refusal:
    remedy = "Correct the options for sbatch. On the node, `sinfo` lists the partitions and their limits."
    return failure.refusal("Slurm did not accept the job", remedy, "sbatch")


ENGINE = Slurm()
