"""Follows the demo's run, and words what happens in it."""

from collections.abc import Iterator

from ...client import Client, landings
from ...rules.operations.tasks import TASK_SHOW
from ...rules.records import Event
from ...rules.refusal import Refusal
from ...rules.work.attachments import in_units
from ...rules.work.tasks import Task
from ...rules.work.team import LEAD
from ..ui.message_view import Labels
from ..ui.output import Paint, Part
from ..ui.words import clock

_WIDTH = len("worker-1  ")


def follow(client: Client, run: str) -> Iterator[list[Part]]:
    """Yield a line for each step of the work, until the lead has exited. Refuse if an agent fails."""
    feed = _Feed(client, run)
    # Not `client.events`, which would wait for a dead controller to come back.
    for event in client.stream_events(0, run):
        if event.kind == "agent" and event.state == "exited" and _has_finished(client, event.subject):
            return
        for who, *words in feed.lines(event):
            yield [clock(event.ts), "  ", Paint(str(who).ljust(_WIDTH), "bold"), *words]
    raise Refusal("demo-failed", "The controller ended before the agents had finished.")


def _has_finished(client: Client, name: str) -> bool:
    agent = client.agent(name)
    if agent.state == "exited" and agent.exit_code != 0:
        why = agent.detail or f"exit code {agent.exit_code}"
        raise Refusal("demo-failed", f"{agent.label} failed ({why}). Its log:\n{client.logs(name)}")
    return agent.label == LEAD


class _Feed:
    def __init__(self, client: Client, run: str) -> None:
        self._client, self._run, self._label = client, run, Labels(client, run)
        self._tasks: set[str] = set()

    def lines(self, event: Event) -> Iterator[list[Part]]:
        """Yield an event's lines. Each begins with the label of the agent that it is about."""
        if event.kind == "agent" and event.state in ("ready", "stopped"):
            agent = self._client.agent(event.subject)
            start = f"runs on {agent.node}, in its own checkout"
            yield [self._label(agent.name), start if event.state == "ready" else "is stopped"]
        elif event.kind == "task":
            yield from self._task(self._client.call(TASK_SHOW, task=event.subject), event.state)
        elif event.kind == "landing":
            yield from self._landing(int(event.subject), event.state)
        elif (message := event.message) and message.type in ("question", "answer"):
            yield [self._label(message.agent), f"to {self._label(message.to[0])}: {message.body['text']}"]
            for commit in message.commits:
                yield ["", Paint(f"  commit {commit.id[:7]} {commit.subject}", "dim")]
            for file in message.attachments:
                yield ["", Paint(f"  file {file.name} ({in_units(file.size)})", "dim")]

    def _task(self, task: Task, became: str | None) -> Iterator[list[Part]]:
        named = Paint(f"{task.id} ({task.title})", "cyan")
        if task.id not in self._tasks:
            self._tasks.add(task.id)
            after = f", after {' and '.join(task.after)}" * bool(task.after)
            yield [self._label(task.maker), "adds ", named, after]
        elif became == "ready":
            yield ["", named, " is ready"]
        elif task.owner and became in ("claimed", "done"):
            yield [self._label(task.owner), "claims " if became == "claimed" else "has done ", named]

    def _landing(self, id: int, became: str | None) -> Iterator[list[Part]]:
        if became not in ("conflict", "landed"):
            return
        landing = landings.get(self._client, self._run, id)
        who = self._label(landing.asker)
        if became == "conflict":
            yield [who, Paint(f"gets a conflict back, in {', '.join(landing.files)}", "yellow")]
        else:
            checked = ", which passed the check" * landing.checked
            yield [who, Paint(f"lands {(landing.commit or '')[:7]}{checked}", "green")]
