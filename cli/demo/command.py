"""`runbus demo`: runs the example agents on a throwaway cluster."""

import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...client import Client
from ...client.channel import Unreachable
from ...rules.mail import Message
from ...rules.records import Event, Node, Run
from ...rules.refusal import Refusal
from ...rules.requests import NewLaunch
from ...rules.roster import AgentRecord
from ..ui.command import Command
from ..ui.message_view import Labels, show_message
from ..ui.output import INDENT, Paint, passage, printed_json, say, wants_json
from ..ui.words import clock, tally
from . import console

if TYPE_CHECKING:
    from .cluster import Cluster

_SOURCE = Path(__file__).resolve().parents[2]
_FOLDERS = ("actors", "cli", "client", "node", "rules", "store", "transport")
_NODES = ("north", "south")
_AGENTS = {
    "worker-1": ("north", "worker.py"),
    "worker-2": ("south", "worker.py"),
    "reviewer": ("south", "reviewer.py"),
    "lead": ("north", "lead.py", *_FOLDERS),
}
_TIMEOUT_SECONDS = 120
_NEXT_STEPS = """\
runbus start
runbus node add gpu1 me@gpu1.example.org
runbus run create audit
runbus launch --run audit --node gpu1 --label scout --workspace src/app -- YOUR_AGENT
runbus send --run audit --to scout "Look at the parser first."
runbus log --run audit --follow"""


@dataclass(frozen=True)
class DemoResult:
    run: Run
    nodes: list[Node]
    agents: list[AgentRecord]
    messages: list[Message]
    report: Message


@click.command(cls=Command)
def demo() -> None:
    """Watch four example agents work across two SSH nodes.

    The controller, the nodes and their keys live in a temporary folder that is removed afterwards.
    In a terminal, it first offers the web console on the run.
    """
    from .cluster import temporary_cluster  # asyncssh is slow to import, and help loads this file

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
        _step("All of that is cleaned up. On a real cluster:")
        if (_SOURCE / "Makefile").exists() and not shutil.which("runbus"):
            _tell("make install")
        for command in _NEXT_STEPS.splitlines():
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

    _step("Launching four agents to inspect runbus's own source")
    run = client.create_run("demo").id
    cursor = client.last_event()
    scripts = shutil.copytree(_SOURCE / "examples", cluster.folder / "examples")
    for label, (node, script, *arguments) in _AGENTS.items():
        command = [sys.executable, str(scripts / script), *arguments]
        # They only read the source, so it is their default folder: a named one would warn them of each other.
        launch = NewLaunch(node, command, label, default_workspace=str(_SOURCE), headless=True)
        agent = client.launch(run, launch)
        _tell(f"{label} is {agent.name}, on {node}")

    _step("Their messages, with a receipt as each copy reaches its node and is read")
    _watch(client, run, cursor)
    unread = client.inbox(run, sender="lead")
    if not unread:
        raise Refusal("demo-failed", "The agents ended, but the lead sent no report.")
    report = client.read(unread[0].id, run)
    _step("The lead's report, from the operator's inbox")
    if not wants_json():
        passage(report.body["text"])
        left = signal.alarm(0)  # a person takes as long as they like
        if console.offer(client, str(cluster.folder)):
            return None
        signal.alarm(left)

    _step("Stopping the agents, and closing the run")
    agents = [client.stop_agent(label, run) for label in _AGENTS]
    closed = client.close_run(run)
    if set(filter(closed.deliveries.get, closed.deliveries)) != {"tool-read"}:
        raise Refusal("demo-failed", f"Not all mail was read: {tally(closed.deliveries)}.")
    _tell(f"{closed.messages} messages; deliveries: {tally(closed.deliveries)}")
    return DemoResult(closed, nodes, agents, client.log(run), report)


def _watch(client: Client, run: str, cursor: int) -> None:
    """Print the run's events until every agent has exited. Refuse if one fails."""
    labels = Labels(client, run)
    working = set(_AGENTS)
    # Not `client.events`, which would wait for a dead controller to come back.
    for event in client.stream_events(cursor, run):
        if event.kind == "agent" and event.state == "exited":
            _check_exit(client, client.agent(event.subject, run))
            working.discard(labels(event.subject))
            if not working:
                return
        elif not wants_json():
            _show_event(event, labels)
    raise Refusal("demo-failed", "The controller ended before the agents had finished.")


def _check_exit(client: Client, agent: AgentRecord) -> None:
    if agent.exit_code != 0:
        why = agent.detail or f"exit code {agent.exit_code}"
        raise Refusal("demo-failed", f"{agent.label} failed ({why}). Its log:\n{client.logs(agent.name)}")


def _show_event(event: Event, labels: Labels) -> None:
    if event.kind == "message" and event.message:
        show_message(event.message, labels)
    elif (receipt := event.receipt) and not receipt.state.startswith("host-"):
        line = f"  receipt  {receipt.message} to {labels(receipt.to)}: {receipt.state}"
        say(clock(event.ts), Paint(line, "dim"))


def _step(title: str) -> None:
    if not wants_json():
        say()
        say(Paint(title, "bold"))


def _tell(text: str) -> None:
    if not wants_json():
        say(INDENT, text)


def _time_out(*_: object) -> None:
    raise Refusal(
        "timeout", f"The demo did not finish within {_TIMEOUT_SECONDS} s.", "Try again on a quieter machine."
    )
