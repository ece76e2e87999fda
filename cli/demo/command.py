"""`runbus demo`: runs the example team on a throwaway cluster."""

import shutil
import signal
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from ...client import landings
from ...client.channel import Unreachable
from ...rules.mail import Message
from ...rules.operations.tasks import TASK_LIST
from ...rules.records import Node, Run
from ...rules.refusal import Refusal
from ...rules.roster import AgentRecord
from ...rules.work.landings import Landing
from ...rules.work.tasks import Task
from ...rules.work.team import LEAD
from ..ui.command import Command
from ..ui.output import INDENT, Paint, Part, printed_json, say, wants_json
from . import console
from .feed import follow
from .project import SOURCE, Project, Tests

if TYPE_CHECKING:
    from .cluster import Cluster

_RUN, _NODES = "demo", ("north", "south")  # as in examples/runbus.toml
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class DemoResult:
    """`before` and `after` are the project's tests in the operator's clone, and `library` is its stats.py."""

    run: Run
    nodes: list[Node]
    agents: list[AgentRecord]
    messages: list[Message]
    tasks: list[Task]
    landings: list[Landing]
    before: Tests
    after: Tests
    library: str


@click.command(cls=Command)
def demo() -> None:
    """Watch a scripted team fix a repository across two SSH nodes.

    The controller, the nodes and their keys live in a temporary folder that is removed afterwards.
    In a terminal, it first offers the web console on the run.
    """
    from .cluster import temporary_cluster  # asyncssh is slow to import, and help loads this file

    if not shutil.which("git"):
        raise Refusal("demo-failed", "The demo needs git.", "Install git 2.38 or later.")
    with temporary_cluster() as cluster:
        previous = signal.signal(signal.SIGALRM, _time_out)
        signal.alarm(_TIMEOUT_SECONDS)
        try:
            outcome = _run_demo(cluster)
        except Unreachable:
            raise Refusal("demo-failed", "The demo's controller stopped answering.", "Try again.") from None
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, previous)
    if not printed_json(outcome):
        _step("All of that is cleaned up. For a team of real agents:")
        if (SOURCE / "Makefile").exists() and not shutil.which("runbus"):
            _tell("make install")
        for command in ("cd YOUR_PROJECT", "runbus init", "runbus up"):
            _tell(command)
        say()


def _run_demo(cluster: "Cluster") -> DemoResult | None:
    """Run the demo. Return None if the user opened the console, where they may have changed the run."""
    client = cluster.client
    _step("Starting a controller, and two nodes that it reaches over SSH")
    started = cluster.start()
    _tell(f"controller at {started.url}, pid {started.pid}")
    nodes: list[Node] = []
    for name in _NODES:
        nodes.append(node := cluster.add_node(name))
        _tell(f"node {name} at {node.target}, pinned to {node.fingerprint}")

    project = cluster.make_project()
    before = project.test()
    _step(f"A repository in which {before}, and its team file")
    _quote((project.path / "runbus.toml").read_text())
    _step("runbus up")
    _quote(project.runbus("up", "--confirm"))

    _step("The team at work")
    for line in follow(client, _RUN):
        _tell(*line)
    if not (unread := client.inbox(_RUN, sender=LEAD)):
        raise Refusal("demo-failed", "The lead ended, but sent no report.")
    _step("The lead's report, from the operator's inbox")
    _tell(client.read(unread[0].id, _RUN).body["text"])
    after = _pull(project)
    if not wants_json():
        left = signal.alarm(0)  # a person takes as long as they like
        if console.offer(client, str(cluster.folder)):
            return None
        signal.alarm(left)

    _step("Stopping the lead, and closing the run")
    agents = [client.stop_agent(each.name) for each in client.agents(_RUN) if each.kind == "launched"]
    closed = client.close_run(_RUN)
    tasks, library = client.call(TASK_LIST, run=_RUN), (project.path / "stats.py").read_text()
    return DemoResult(
        closed, nodes, agents, client.log(_RUN), tasks, landings.of_run(client, _RUN), before, after, library
    )


def _pull(project: Project) -> Tests:
    """Merge the run's branch into the operator's clone. Refuse unless the tests pass there."""
    branch = f"runbus/{_RUN}/main"
    _step(f"runbus run pull {_RUN} && git merge {branch}")
    project.runbus("run", "pull", _RUN)
    project.git("merge", "--ff-only", branch)
    _quote(project.git("log", "--graph", "--format=%h %s (%an)"))
    if (tests := project.test()).failed:
        raise Refusal("demo-failed", f"On the pulled branch, {tests}.")
    _tell(Paint(f"In your clone, {tests}.", "green"))
    return tests


def _step(title: str) -> None:
    if not wants_json():
        say()
        say(Paint(title, "bold"))


def _tell(*parts: Part) -> None:
    if not wants_json():
        say(INDENT, *parts)


def _quote(text: str) -> None:
    for line in text.splitlines():
        _tell(Paint(line, "dim"))


def _time_out(*_: object) -> None:
    raise Refusal(
        "timeout", f"The demo did not finish within {_TIMEOUT_SECONDS} s.", "Try again on a quieter machine."
    )
