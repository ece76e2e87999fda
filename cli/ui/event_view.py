"""Formats each event as one line, for `events` and the feed of `attach`."""

from collections.abc import Callable

from ...client import Client
from ...client.channel import Unreachable
from ...rules.records import Event, Wakes
from ...rules.refusal import Refusal
from ...rules.text.phrases import being
from .approval_view import headline
from .message_view import Labels, gist, kind
from .output import Paint, Part
from .words import presence, state


class EventLines:
    """Formats events, looking up and caching their runs' names and their agents' labels."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._runs: dict[str | None, tuple[str | None, Callable[[str], str]]] = {None: (None, str)}

    def __call__(self, event: Event) -> list[Part]:
        try:
            if (run := event.run_id) and run not in self._runs:
                self._runs[run] = self._client.run(run).name, Labels(self._client, run)
            line = describe(event, *self._runs[run])
            if run and event.kind == "run" and event.state == "open":
                line += _describe_wakes(self._client.run(run).wakes)
            return line
        except Unreachable:
            raise
        except Refusal:  # the run has been archived since
            return describe(event, event.run_id, str)


def describe(event: Event, run: str | None, label: Callable[[str], str]) -> list[Part]:
    """Format an event, given its run's name and a function from agents' names to labels."""
    line: list[Part] = [Paint(f"  {run}  " if run else "  ", "dim")]
    became = event.state or ""
    if message := event.message:
        line += [kind(message), " ", Paint(message.label or message.agent, "bold")]
        line += [" -> ", ", ".join(map(label, [*message.to, *message.cc])), f": {gist(message)}"]
        return [*line, Paint(f"  {message.id}", "dim")]
    if receipt := event.receipt:
        why = f" ({receipt.detail})" if receipt.detail and receipt.state == "failed" else ""
        mode = ", direct" if receipt.direct else ""
        return [*line, f"{receipt.message} to {label(receipt.to)}: ", state(became), mode, why]
    if asked := event.approval:
        if became == "open":
            return [*line, Paint(asked.id, "red"), "  ", *headline(asked)]
        return [*line, f"{asked.id} of {label(asked.agent)}: {asked.summary}"]
    if event.kind in ("landing", "task"):
        return [*line, f"{event.kind} {event.subject}: ", state(became)]
    if event.kind == "rejection":
        return [*line, f"mail from {label(event.subject)} was refused: ", Paint(became, "red")]
    subject = label(event.subject) if event.kind in ("agent", "presence") else f"{event.kind} {event.subject}"
    return [*line, f"{subject} ", Paint(being(became), presence(became).style)]


def _describe_wakes(wakes: Wakes) -> list[Part]:
    """Describe a run's wakes. An open run emits an event whenever they stop or go on."""
    if wakes.paused or not wakes.budget:
        return [", and its wakes are ", Paint("paused" if wakes.paused else "used up", "red")]
    return [", and its agents wake each other"] if wakes.by_default else []
