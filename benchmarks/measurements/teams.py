"""Bringing a team up, claiming tasks, and the wake that follows a finished one."""

import json
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from runbus.client import tasks
from runbus.rules.authority import Caller
from runbus.rules.limits import Limits
from runbus.rules.operations.tasks import TASK_ADD, TASK_CANCEL
from runbus.rules.requests import NewLaunch
from runbus.store.db.sql import Transaction
from runbus.store.db.statedir import DATABASE
from runbus.store.runs import tasks as task_rows
from support.hub import BIN
from support.repos import Clone
from support.waiting import until

from ..arrivals import Copy, Skipped, Void, exactly_once
from ..callers import Line, execute, in_turns
from ..cluster import PATIENCE, RUN, Cluster, cluster, room
from ..registry import Figure, Outcome, Trial, measurement, ratio
from .code import this_repository

_FEW = 100
_CALLERS = 8
# Leaves a file in the folder `$0` if it runs in a checkout of the project.
_AGENT = ["sh", "-c", 'test -f pyproject.toml && touch "$0/$RUNBUS_AGENT"; exec sleep 3600']


@measurement
def teams(trial: Trial) -> Outcome:
    """`up` beside cloning and launching one by one, claims beside sends, and a finished task's wake."""
    if not (shutil.which("git") and shutil.which("ssh")):
        raise Skipped("it needs `git` and `ssh`")
    nodes, per_node, many, calls, wakes = (2, 1, 1000, 10, 5) if trial.short else (4, 4, 100_000, 250, 40)
    with cluster(trial.folder / "tasks", 2, **room(_FEW + _CALLERS * calls)) as bus:
        figures = _wakes(bus, trial.folder / "prompts.jsonl", wakes)
        claims, arrived = _claims(bus, many, calls)
    with cluster(trial.folder / "team", nodes) as team:
        figures = [*_up(team, trial.folder, per_node), *claims, *figures]
    work = "a team with checkouts of this repository on SSH nodes, and joined agents that claim over HTTP"
    return Outcome(work, figures, arrived, bus.raised)


def _up(bus: Cluster, folder: Path, per_node: int) -> list[Figure]:
    """Time both ways from the first command until every agent runs, on nodes that lack the repository."""
    origin = Clone.new(folder / "origin.git", {}, "--bare")
    this_repository(origin)
    project, count = origin.clone(folder / "project"), per_node * len(bus.nodes)
    ssh = f"core.sshCommand=ssh -F {shlex.quote(str(bus.ssh_config()))}"

    def runbus(*arguments: str) -> None:
        execute([BIN / "runbus", *arguments], bus.hub.env, project.path)

    def together(command: list[str]) -> None:
        entry = f"command = {json.dumps(command)}\nheadless = true\ncount = {per_node}\n"
        entries = "".join(f'[agents.{node}]\nnode = "{node}"\n{entry}' for node in bus.nodes)
        (folder / "runbus.toml").write_text(f'run = "team"\nrepo = "project"\n{entries}')
        runbus("up", str(folder / "runbus.toml"), "--confirm")

    def one_by_one(command: list[str]) -> None:
        for number, node in enumerate(bus.nodes * per_node):
            clone = str(folder / f"clone{number}")
            origin.git("-c", ssh, "clone", "-q", f"{node}:{origin.path}", clone)
            runbus("launch", "--run", RUN, "--node", node, "--workspace", clone, "--headless", "--", *command)

    def seconds(start: Callable[[list[str]], None]) -> float:
        (running := folder / start.__name__).mkdir()
        began = time.monotonic()
        start([*_AGENT, str(running)])
        until(lambda: len([*running.iterdir()]) == count, PATIENCE)
        return time.monotonic() - began

    theirs, ours = seconds(one_by_one), seconds(together)
    return [
        Figure(f"up: {count} agents with checkouts on {len(bus.nodes)} nodes", ours, "s", headline=True),
        ratio("up's speed, to cloning and launching one by one", theirs, ours, "s", at_least=3),
    ]


def _claims(bus: Cluster, many: int, calls: int) -> tuple[list[Figure], int]:
    """Return the figures, and how many of the messages that were sent beside the claims arrived."""
    few_run, many_run = bus.hub.client.create_run("few").id, bus.hub.client.run(RUN).id
    _add_tasks(bus, {few_run: _FEW, many_run: many})
    reader, *callers = bus.join(1 + _CALLERS)
    lines = [Line.bearing(bus.hub.url, each.token) for each in callers]
    among_few = Line.bearing(bus.hub.url, bus.join(1, few_run)[0].token)
    won: list[str] = []
    sent: list[Copy] = []

    def claim(line: Line, run: str = many_run) -> None:
        won.append(line(f"/v1/runs/{run}/claims", {})["id"])

    def send(line: Line) -> None:
        text = f"{id(line)} {time.monotonic_ns()}"
        draft = {"to": [reader.name], "type": "note", "body": {"text": text}}
        sent.append(Copy(line(f"/v1/runs/{many_run}/messages", draft)["id"], reader.name, text))

    def rate(call: Callable[[Line], None]) -> float:
        with ThreadPoolExecutor(_CALLERS) as pool:
            began = time.monotonic()
            list(pool.map(lambda line: [call(line) for _ in range(calls)], lines))
            return _CALLERS * calls / (time.monotonic() - began)

    alone = {"few": partial(claim, among_few, few_run), "many": partial(claim, lines[0])}
    times = in_turns(alone, _FEW - 1)
    claims, sends = rate(claim), rate(send)
    if len(set(won)) != len(won):
        raise Void("A task was claimed twice.")
    figures = [
        Figure(f"claims by {_CALLERS} agents, of {many:,} tasks", claims, "/s", headline=True),
        ratio("claims, to durable sends", claims, sends, "/s", at_least=0.5),
        ratio(f"a claim's time: {many:,} tasks, to {_FEW}", times["many"], times["few"], "ms", at_most=1.2),
    ]
    return figures, exactly_once(sent, bus.inboxes([reader]))


def _add_tasks(bus: Cluster, counts: dict[str, int]) -> None:
    """Add ready tasks to these runs with the store's own code, in one commit of the stopped hub."""
    bus.hub.kill()
    with closing(Transaction(bus.hub.state / DATABASE, Limits())) as tx:
        tx.connection.execute("BEGIN")
        for run, count in counts.items():
            for number in range(count):
                task_rows.add(tx, Caller("operator", "operator"), run, f"Part {number}", None, [], None)
        tx.connection.execute("COMMIT")
    bus.restart()


def _wakes(bus: Cluster, report: Path, count: int) -> list[Figure]:
    """Time from the start of `done` on one node until an idle runtime on another is prompted."""
    client = bus.hub.client
    run = client.create_run("wakes", wake=True).id
    client.change_wakes(run, add=count)
    finisher = bus.hub.puppet(run, bus.nodes[0])
    command = [sys.executable, str(Path(__file__).with_name("stopwatch_agent.py")), str(report)]
    launch = NewLaunch(bus.nodes[1], command, adapter="acp", headless=True, takes_tasks=True)
    taker = client.launch(run, launch).name
    add = partial(client.call, TASK_ADD, run=run)
    times: list[float] = []

    def prompted(task: str) -> float | None:
        prompts = map(json.loads, report.read_text().split("\n")[:-1])
        return next((when for when, prompt in prompts if f"{task} is ready" in prompt), None)

    turn = None
    for _ in range(count):
        first = add(title="First", meant_for=finisher.name).id
        second = add(title="Second", after=[first]).id
        tasks.claim(finisher.mail.client, first)
        until(lambda: client.agent(taker).presence == "idle", PATIENCE)
        began = time.monotonic()
        tasks.done(finisher.mail.client, first)
        times.append((until(partial(prompted, second), PATIENCE) - began) * 1000)
        until(lambda before=turn: client.agent(taker).last_turn != before, PATIENCE)
        turn = client.agent(taker).last_turn
        client.call(TASK_CANCEL, task=second)
    return [Figure("a finished task to the next agent's wake", median(times), "ms", at_most=50)]
