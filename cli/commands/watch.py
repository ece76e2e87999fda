"""log, wait and events: observing, which consumes nothing."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import click

from ...client import Client
from ...client.channel import Unreachable
from ...rules import envelope
from ...rules.body import MessageType, encode_body
from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.roster import OWN_RUN
from ...rules.text.phrases import being
from ...rules.text.wrapper import printable
from ..ui.agent_view import headline, known_as
from ..ui.command import LARGEST_ID, Command, examples, from_agents, in_archive, in_run, maybe_in_run
from ..ui.durations import since_time
from ..ui.event_view import EventLines, describe
from ..ui.message_view import Labels, show_message
from ..ui.output import hint, printed_json, say, show, wants_json, write
from ..ui.words import clock


@click.command(
    cls=Command, epilog=examples("runbus log --tail 20 --follow", "runbus log --from scout --since 12h")
)
@in_run
@from_agents
@click.option("--since", metavar="WHEN", help="From a duration ago, such as 12h, or from a time.")
@click.option("--tail", type=click.IntRange(0, LARGEST_ID), metavar="N", help="Only the last N that fit.")
@click.option("--follow", "-f", is_flag=True, help="Go on with new messages until the run closes.")
@click.option("--jsonl", is_flag=True, help="Print envelopes, one a line, as an export has them.")
@in_archive
def log(
    run: str,
    senders: tuple[str, ...],
    since: str | None,
    tail: int | None,
    follow: bool,
    jsonl: bool,
    archive: str | None,
) -> None:
    """Show a run's messages, oldest first."""
    if jsonl and wants_json():
        raise click.UsageError("Give --json or --jsonl, not both.")
    if archive and follow:
        raise click.UsageError("An archive does not change, so there is nothing to --follow.")
    if archive:
        _log_archive(archive, None if run == OWN_RUN else run, senders, since_time(since), tail, jsonl)
        return
    client, since = Client(), since_time(since)
    found = client.run(run)
    run, run_id = found.name, found.id  # a name can pass to a new run
    read = partial(_follow, client) if follow else client.log
    labels, messages = Labels(client, run_id), read(run_id, sender=senders, since=since, tail=tail)
    if jsonl:
        for message in messages:
            _print_envelope(message)
    elif follow:
        if not wants_json():
            hint(f"Following {run}. Ctrl-C ends it.")
        for message in messages:
            show(message, lambda it: show_message(it, labels))
    elif not printed_json(messages):
        if not messages and (senders or since or tail == 0):
            say("No message fits.")
        elif not messages:
            first = f"No messages yet. Send one with `runbus send --run {run} --to AGENT TEXT`."
            say(first if found.state == "open" else "This closed run holds no messages.")
        for message in messages:
            show_message(message, labels)


def _log_archive(
    folder: str, run: str | None, senders: tuple[str, ...], since: str | None, tail: int | None, jsonl: bool
) -> None:
    from ..local.archives import Archives

    with Archives(folder, run, senders) as archives:
        messages, message = archives.log(since, tail), None
        if wants_json():
            printed_json(list(messages))
            return
        for message in messages:
            if jsonl:
                _print_envelope(message)
            else:
                show_message(message, archives.runs[message.run_id].label, with_run=len(archives.runs) > 1)
        if not (message or jsonl):
            say("No message fits.")


def _print_envelope(it: Message) -> None:
    """Print a message's envelope: byte for byte as exported to a pipe, and escaped to a terminal."""
    line = envelope.line(it.run, it.agent, it.seq, it.ts, it.type, encode_body(it.body))
    write(printable(line) if sys.stdout.isatty() else line.encode(), nl=False)


def _follow(
    client: Client, run: str, *, sender: tuple[str, ...], since: str | None, tail: int | None
) -> Iterator[Message]:
    # The cursor is taken first, so there is no gap; positions then drop what comes twice.
    cursor = client.last_event()
    is_open = client.run(run).state == "open"
    backlog = client.log(run, sender=sender, since=since, tail=tail)
    yield from backlog
    shown = backlog[-1].position if backlog else 0
    for event in client.events(run, after=cursor) if is_open else ():
        if event.kind == "message" and event.message and event.message.position > shown:
            fitting = [event.message]
            if sender or since:  # the hub knows whom a label names
                fitting = client.log(run, sender=sender, since=since, after=event.message.position - 1)
            yield from fitting
            shown = fitting[-1].position if fitting else shown
        elif event.kind == "run" and event.state == "closed":
            return


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise click.BadParameter(f"{text!r} is not a number of seconds.")


@click.command(
    cls=Command,
    epilog=examples(
        "runbus wait --run audit --from scout --type finding --timeout 600",
        "runbus wait --run audit --exited scout",
    ),
)
@in_run
@from_agents
@click.option("--type", type=click.Choice(get_args(MessageType)), help="A message of this type.")
@click.option("--after", metavar="ID", help="A message later than this one.")
@click.option("--exited", metavar="AGENT", help="This agent's exit. With the options above, give up at it.")
@click.option("--timeout", type=_seconds, metavar="SECONDS", help="Give up after this long.")
def wait(run: str, senders: tuple[str, ...], **wanted: Any) -> None:
    """Wait for a message, or for an agent to exit.

    It prints the run's first message that fits, even one that is already there: use --after for the next.
    """
    client = Client()
    run = client.run(run).id  # while it waits, the name can pass to a new run, or a second run can open
    waited = client.wait(run, sender=senders, **wanted)
    if waited.message:
        show(waited.message, lambda it: show_message(it, Labels(client, it.run_id)))
    elif gone := waited.exited:
        if senders or wanted["type"] or wanted["after"]:
            raise Refusal(
                "agent-exited",
                f"{known_as(gone)} {being(gone.shown_state)}, and no such message came.",
                f"See `runbus agent {'logs' if gone.node else 'show'} {gone.name}`.",
            )
        show(gone, headline)


@click.command(cls=Command)
@maybe_in_run
@click.option(
    "--after", type=click.IntRange(0, LARGEST_ID), metavar="N", help="Begin after event N instead of now."
)
def events(run: str | None, after: int | None) -> None:
    """Stream what happens on the hub, one line an event."""
    client = Client()
    run = run and client.run(run).id
    after = client.last_event() if after is None else after
    if not wants_json():
        hint("Waiting for events. Ctrl-C ends it.")
    lines = EventLines(Client())
    for event in client.events(run, after=after):
        if not printed_json(event):
            try:
                line = lines(event)
            except Unreachable:  # the stream outlasts a restart, so its lines must too
                line = describe(event, event.run_id, str)
            say(clock(event.ts), f"  {event.id}", *line)
