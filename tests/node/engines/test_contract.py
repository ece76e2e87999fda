"""The contract that every engine keeps, with the real helper and the real tmux, Slurm and Podman."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from runbus.rules.engines import EngineTrial
from runbus.rules.link.checks import TryEngine
from runbus.rules.link.launches import Park, Resolve, Start, Stop, Tail, Terminal
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch
from support.hub import Hub, refused
from support.piped_helper import Node
from support.podman import IMAGE
from support.waiting import until

ENGINES = {
    "headless": {"headless": True},
    "tmux": {"headless": False},
    "slurm": {"headless": True, "sbatch": ""},
    "container": {"headless": True, "container": IMAGE},
}

_HALTING = [sys.executable, "-I", "-S", "-Xutf8", str(Path(__file__).parents[2] / "support/halting.py")]
# It notes each start, and exits with 3 once if the file `fail` is there.
_COMMAND = ["/bin/sh", "-c", "echo >>starts; echo hello; ! rm fail || exit 3; exec sleep 600"]


class Engine:
    """An engine's options, and what its own program says of it."""

    def __init__(self, request):
        self.name, self.options = request.param, ENGINES[request.param]
        self.slurm = request.getfixturevalue("slurm") if self.name == "slurm" else None
        self.podman = request.getfixturevalue("podman") if self.name == "container" else None

    def check_all_gone(self, jobs):
        """Check that nothing is left, and that Slurm was given no more than this many jobs."""
        if self.slurm:
            assert (self.slurm.live_jobs(), len(self.slurm.jobs())) == ({}, jobs)
        if self.podman:
            assert self.podman.containers() == []
        until(lambda: not agents_processes())


def agents_processes():
    """Return the runners, terminals and commands in the test's namespaces."""
    lines = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    marks = ("runbus.node.runner", "runbus.node.launch", "sleep 600")
    return [line for line in lines if any(mark in line for mark in marks)]


@pytest.fixture(params=ENGINES)
def engine(request, offline):
    return Engine(request)


class Agent:
    """One launch, on a node of its own."""

    def __init__(self, folder, found, options):
        (work := folder / "work").mkdir(parents=True)
        self.folder, self.work, self.node = folder, work, Node(folder, sys.executable)
        place = {"workspace": str(work), "named_folder": str(work), "path": found.path}
        self.record = replace(
            self.node.record(*_COMMAND), **options, **place, engine_program=found.engine_program
        )

    def starts(self):
        with suppress(FileNotFoundError):
            return len((self.work / "starts").read_text())
        return 0

    def interrupted(self, op, step, kill):
        """Ask for `op`, lose the helper or the controller at that step, and ask a new helper again.

        A helper that has lost its controller works on beside its successor. Return the successor, and
        the number of steps that were taken.
        """
        (marks := self.folder / type(op).__name__).mkdir()
        old = self.node.connect([*_HALTING, marks, str(step)])
        asked = old.begin(op)
        until(lambda: asked.done() or (marks / "halted").exists())
        if kill:
            old.process.kill()
        old.process.stdin.close()
        new = self.node.connect()
        again = new.begin(op)
        (marks / "go").touch()
        again.result(60)
        old.close()
        return new, int((marks / "steps").read_text() or 0)

    def live_through(self, step, kill):
        """Start and stop it, each cut short at that step. Return the larger number of steps."""
        helper, start_steps = self.interrupted(Start(self.record, 1), step, kill)
        until(lambda: helper.exchange().process.state in ("ready", "exited") and self.starts())
        assert helper.exchange().process.state == "ready", (step, kill)
        helper.close()
        helper, stop_steps = self.interrupted(Stop(self.record), step, kill)
        assert (helper.exchange().process.state, self.starts()) == ("exited", 1), (step, kill)
        helper.close()
        return max(start_steps, stop_steps)


def resolve(engine, folder):
    """Return a helper, and what it finds for the engine."""
    (work := folder / "first" / "work").mkdir(parents=True)
    helper = Node(folder / "first", sys.executable).connect()
    return helper, helper.call(Resolve(_COMMAND[0], str(work), **engine.options))


def test_an_engine_starts_reports_and_ends_an_agent(engine, tmp_path):
    helper, found = resolve(engine, tmp_path)
    check = helper.call(TryEngine(EngineTrial(**engine.options)))
    assert (check.name, check.result) == (engine.name, "ok"), check
    engine.check_all_gone(jobs=1)

    agent = Agent(tmp_path / "a", found, engine.options)
    helper, record = agent.node.connect(), agent.record
    (agent.work / "fail").touch()
    helper.call(Start(record, 1))
    assert helper.exited().exit_code == 3
    assert "hello" in helper.call(Tail("ada", 5))
    assert helper.call(Start(record, 1)).exit_code == 3

    helper.call(Start(record, 2))
    until(lambda: helper.exchange().process.state == "ready" and agent.starts() == 2)
    assert bool(helper.exchange().process.job) == (engine.name in ("slurm", "container"))
    assert refused(helper.call, Start(record, 3)).code == "still-running"
    if record.headless:
        assert refused(helper.call, Terminal("ada")).code == "no-terminal"
    helper.call(Start(record, 3, replace=True))
    until(lambda: helper.exchange().process.state == "ready" and agent.starts() == 3)
    assert helper.call(Park(record, 2)).state == "ready"
    assert helper.call(Park(record, 3)).state == "exited"
    engine.check_all_gone(jobs=4)

    helper.call(Start(record, 4))
    until(lambda: helper.exchange().process.state == "ready" and agent.starts() == 4)
    if helper.exchange().process.job:  # the job is ended whatever its runner's files say
        for number in (4, 99):
            Path(agent.node.launch().attempts, f"{number}.json").write_text("damaged")
        assert helper.exchange().process.state == "unknown"
    assert helper.call(Stop(record)).state == "exited"
    assert "stopped" in helper.call(Start(record, 5)).detail
    assert agent.starts() == 4
    engine.check_all_gone(jobs=5)


@pytest.mark.timeout(400)
def test_nothing_starts_twice_or_is_left_whichever_step_is_cut_short(engine, tmp_path):
    _, found = resolve(engine, tmp_path)

    def live_through(step, kill):
        return Agent(tmp_path / f"{step}{kill:d}", found, engine.options).live_through(step, kill)

    steps = live_through(0, True)
    assert steps > 3
    cases = [(step + 1, kill) for step in range(steps) for kill in (True, False)]
    with ThreadPoolExecutor(8 if engine.slurm else 3) as pool:  # Slurm's cases mostly wait
        list(pool.map(live_through, *zip(*cases, strict=True)))
    engine.check_all_gone(jobs=1 + len(cases))


@pytest.mark.parametrize("engine", ["tmux", "slurm", "container"], indirect=True)
def test_a_controller_that_is_killed_during_a_launch_and_a_stop_finishes_both(engine, tmp_path):
    (work := tmp_path / "work").mkdir()
    with Hub(tmp_path / "hub") as hub, ThreadPoolExecutor() as pool:

        def kill_once_there(pattern, action):
            asked = pool.submit(action, hub.new_client())
            until(lambda: any(hub.state.glob(f"local/*/local/launches/*/{pattern}")))
            hub.restart()
            with suppress(Refusal):
                asked.result()

        run = hub.client.create_run("work").name
        launch = NewLaunch(command=_COMMAND, label="ada", workspace=str(work), **engine.options)
        kill_once_there("attempts", lambda client: client.launch(run, launch))
        [agent] = hub.client.agents(run)
        hub.becomes(agent.name, "ready")
        until(lambda: (work / "starts").exists() and (work / "starts").read_text())
        kill_once_there("stopped", lambda client: client.stop_agent(agent.name))
        hub.becomes(agent.name, "stopped")
        assert (work / "starts").read_text() == "\n"
        engine.check_all_gone(jobs=1)
