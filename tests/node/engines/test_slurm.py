"""Agents as jobs of a real Slurm cluster. Each test starts one, so each is a story."""

import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from runbus.cli.commands.team.file import read_team
from runbus.node.engines.jobs import Job
from runbus.node.engines.slurm import Slurm
from runbus.node.engines.slurm_options import refuse_clashes
from runbus.node.launch import attempts, inside
from runbus.node.launch.machine import this_machine
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.requests import NewLaunch, NewNode
from support.hub import Puppet, note, refused
from support.processes import variables
from support.programs import ROOT, need
from support.slurm import COMPUTE_HOST
from support.sshd import Sshd
from support.waiting import until

# It notes each start and its variables. It exits with 0 when told to end, and with 7 once `$0.end` is there.
_AGENT = """
trap 'exit 0' TERM
env -0 > "$0.tmp"; mv "$0.tmp" "$0.env"; echo "$SLURM_JOB_ID $(hostname)" >> "$0"
until [ -e "$0.end" ]; do sleep 0.1; done; exit 7
"""
_LOSES_A_REPLY = """#!/bin/sh
[ "$1" != --test-only ] && rm "$HOME/lose" 2>/dev/null || exec {sbatch} "$@"
{sbatch} "$@" >/dev/null
echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2
exit 1
"""


class Agent:
    def __init__(self, hub, run, label, sbatch="", node="local", **options):
        self.hub, self.path = hub, hub.folder / label
        command = ["sh", "-c", _AGENT, str(self.path)]
        request = NewLaunch(node, command, label, headless=True, sbatch=sbatch, **options)
        self.name = hub.client.launch(run, request).name

    @property
    def record(self):
        return self.hub.client.agent(self.name)

    def starts(self):
        """Return the job and host of each start."""
        return (
            [tuple(line.split()) for line in self.path.read_text().splitlines()] if self.path.exists() else []
        )

    def runs(self, times=1):
        """Wait until it has started so often and is ready, and return its job's id."""
        self.until(lambda: len(self.starts()) == times and self.record.state == "ready")
        return self.starts()[-1][0]

    def says(self, state, words):
        self.until(lambda: (record := self.record).state == state and words in (record.detail or ""))
        return self.record

    def until(self, condition):
        try:
            until(condition, 80)
        except AssertionError:
            raise AssertionError(f"{self.record}\n{self.hub.client.logs(self.name)}") from None


def doctor_says(hub):
    return next(each for each in hub.client.doctor() if each.name == "local: slurm")


def test_an_agent_queues_runs_and_goes_on_in_new_jobs(slurm, hub, run):
    programs = hub.home / "bin"
    programs.mkdir()
    (programs / "sbatch").write_text(_LOSES_A_REPLY.format(sbatch=need("sbatch")))
    (programs / "sbatch").chmod(0o700)
    for name in ("squeue", "scancel", "scontrol"):
        (programs / name).symlink_to(need(name))
    profile = f"export PATH={programs}:$PATH SQUEUE_PARTITION=urgent SBATCH_WAIT=1 KEY=secret-of-the-profile"
    (hub.home / ".profile").write_text(profile)
    (hub.home / "lose").touch()

    # Its submission's reply is lost. It is queued all the same, and takes mail.
    options = f"-p closed -t 10 --comment '$(touch {hub.home}/ran); x'"
    shell = {"HOME": str(hub.home), "OWN": "secret-of-the-shell", "SLURM_JOB_ID": "999"}
    ada = Agent(hub, run, "ada", options, env={"GIVEN": "secret-of-the-launch"}, local_env=shell)
    ada.says("starting", "is queued (PartitionDown)")
    (first,) = slurm.jobs()
    assert not (hub.home / "lose").exists()
    hub.reaches(run, hub.client.send(note("early", ada.name), run), "node-stored")
    assert slurm("squeue", "-h", "-o", "%k") == f"$(touch {hub.home}/ran); x"
    stored = b"".join(path.read_bytes() for path in Path("/etc/slurm/state").rglob("*") if path.is_file())
    assert b"node.launch.inside" in stored and b"secret-of" not in stored
    assert not ada.starts() and not (hub.home / "ran").exists()

    slurm("scontrol", "update", "PartitionName=closed", "State=UP")
    ada.runs()
    assert ada.starts() == [(first, COMPUTE_HOST)]
    inside = Puppet(ada.name, variables(ada.path.with_suffix(".env")))
    assert (inside.env["GIVEN"], inside.env["OWN"]) == ("secret-of-the-launch", "secret-of-the-shell")
    assert [each.body["text"] for each in inside.mail.inbox()] == ["early"]
    here = os.readlink("/proc/self/ns/pid")
    assert here not in {os.readlink(f"/proc/{each.pid}/ns/pid") for each in inside.processes()}

    # Its command exits with 0 at the time limit, which is still no success.
    slurm.skip(700)
    assert ada.says("exited", f"Slurm job {first} reached its time limit.").exit_code is None

    bob = Agent(hub, run, "bob", restart="on-failure")
    pre_empted = bob.runs()
    slurm.preempt()
    stopped = bob.runs(2)
    assert hub.client.stop_agent(bob.name).state == "stopped"
    assert {pre_empted: "PREEMPTED", stopped: "CANCELLED"}.items() < slurm.jobs().items()

    # An administrator's requeue ends the agent, and its job does not stay in the queue.
    hub.client.resume_agent(ada.name)
    requeued = ada.runs(2)
    slurm("scontrol", "update", f"JobId={requeued}", "Requeue=1")
    slurm("scontrol", "requeue", requeued)
    ada.says("exited", f"Slurm job {requeued} was requeued")
    hub.stop_launched(run)
    until(lambda: not slurm.live_jobs())
    assert len(ada.starts()) == len(bob.starts()) == 2


def test_mistakes_and_a_silent_controller_are_told_in_slurms_words(slurm, hub, run, tmp_path):
    for options, words in {
        "-p nowhere": "invalid partition specified: nowhere",
        "--bogus": "unrecognized option '--bogus'",
        "--time=9-0": "Requested time limit is invalid",
        "-p main script.sh": "Script arguments not permitted",
    }.items():
        message = refused(Agent, hub, run, "bad", options).message
        assert words in message and "`sinfo`" in message
    assert not hub.client.agents(run) and not slurm.live_jobs()

    ada, queued = Agent(hub, run, "ada"), Agent(hub, run, "queued", "-p closed")
    os.symlink(need("python3.9"), "/tmp/login-python")
    with Sshd(tmp_path / "sshd") as sshd:
        login = {"target": sshd.target, "identity": str(sshd.identity), "fingerprint": sshd.fingerprint}
        hub.client.add_node(NewNode("apart", python=sys.executable, node_dir="/tmp/unshared", **login))
        hub.add_node("bare", sshd, python="/tmp/login-python")
        apart, bare = (Agent(hub, run, node, node=node) for node in ("apart", "bare"))
        assert "/tmp/unshared/" in apart.says("exited", "a --node-dir that the compute hosts share").detail
        assert "/tmp/login-python: not found" in bare.says("exited", "with a --python that").detail

    ada.runs()
    assert doctor_says(hub).result == "ok"
    slurm.stop_controller()
    Path(f"{ada.path}.end").touch()
    message = refused(Agent, hub, run, "late", "-t 5").message
    assert "is DOWN" in message and "scontrol ping" in message
    for each in (ada, queued):
        each.says("unknown", "Unable to contact slurm controller")
    assert (check := doctor_says(hub)).result == "failed" and "is DOWN" in check.detail

    slurm.start_controller()
    (job,) = slurm.jobs("PENDING")
    hub.client.stop_agent(queued.name)
    assert slurm.jobs()[job] == "CANCELLED" and not queued.starts()
    assert hub.becomes(ada.name, "exited").exit_code == 7


def test_the_cause_is_known_from_a_jobs_output_after_slurm_has_forgotten_the_job(tmp_path):
    launch = LaunchFolder(Spool.of(str(tmp_path), "ada"))
    os.makedirs(launch.attempts)
    killed = "slurmstepd-c1: error: *** JOB {} ON c1 CANCELLED AT 2027-01-04T05:10:46 {}***\n"
    ends = {"1": "DUE TO TIME LIMIT ", "12": "DUE TO PREEMPTION ", "13": ""}
    Path(launch.log).write_text("".join(killed.format(*each) for each in ends.items()))
    assert [Slurm().cause(launch, Job(1, "name", "login", this_machine(), id), None) for id in ends] == [
        "Slurm job 1 reached its time limit.",
        "Slurm job 12 was pre-empted.",
        "Slurm job 13 was cancelled.",
    ]


@pytest.mark.parametrize(
    "options",
    ["--job-name=x", "--job x", "-Jx", "-vJ x", "--array=1-9", "--requeue", "-W", "-M far", "-n1 : -n1"],
)
def test_an_option_that_would_lose_or_repeat_the_job_is_refused(options):
    assert refused(refuse_clashes, options).field == "sbatch"


def test_a_job_that_is_told_to_end_does_not_wait_for_a_runner_that_never_began(tmp_path, monkeypatch):
    launch = LaunchFolder(Spool.of(str(tmp_path), "ada"))
    os.makedirs(launch.attempts)
    monkeypatch.setattr(attempts, "record_of", lambda _: SimpleNamespace(headless=True))
    monkeypatch.setattr(inside, "subprocess", SimpleNamespace(DEVNULL=None, Popen=lambda *_, **__: None))
    inside._start_runner(launch, 1, [signal.SIGTERM])
    assert "told to end" in attempts.numbered(launch, 1).detail


def test_other_options_pass():
    refuse_clashes("-p gpu -Aacct -t 4:00:00 --mem=8G --gres=gpu:1 --exclusive --wait-all-nodes=1")


def test_a_job_that_is_listed_in_an_unknown_form_does_not_pass_for_ended(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "squeue").write_text("#!/bin/sh\necho '6 other RUNNING'; echo '7   runbus-ada-1-x   RUNNING'")
    (tmp_path / "squeue").chmod(0o700)
    engine = Slurm()
    engine.use(SimpleNamespace(engine_program=f"{tmp_path}/sbatch"))
    assert "7   runbus-ada" in refused(engine.list_jobs).message


def test_the_example_is_a_team_of_jobs():
    team = read_team(ROOT / "examples/slurm.toml", hub_is_here=True)
    for entry in (team.agents["lead"], team.templates["worker"]):
        assert "--time" in entry.sbatch
        refuse_clashes(entry.sbatch)
