"""send, inbox, read and reply: an operator's own mail."""

from typing import get_args

import click

from ..client import Client
from ..rules.body import MessageType
from ..rules.mail import Message, Sent
from ..rules.states import MEANINGS
from ..rules.wrapper import wrap
from .agent.compose import compose, given_text
from .command import Command, examples, in_run, maybe_in_run, with_key
from .message_view import Labels, gist, kind, show_message
from .output import Paint, hint, say, show, table
from .words import relative, state


@click.command(
    cls=Command,
    epilog=examples(
        'runbus send --run audit --to scout --type question "Which tests are slow?"',
        "git diff --stat | runbus send --run audit --to scout --cc lead --subject Changes -",
        """runbus send --run audit --to lead --type handoff --body '{"path": "a.md", "status": "ready"}'""",
    ),
)
@in_run
@click.option("--to", multiple=True, metavar="AGENT", help="A recipient's name or label; repeatable.")
@click.option("--cc", multiple=True, metavar="AGENT", help="Someone who gets a copy; repeatable.")
@click.option("--subject", metavar="TEXT", help="One line about it.")
@click.option("--reply-to", metavar="ID", help="The message that this one follows.")
@click.option("--type", type=click.Choice(get_args(MessageType)), help="The default is note.")
@click.option("--body", metavar="JSON", help="The fields of the type, in place of TEXT.")
@with_key
@click.argument("text", required=False, metavar="[TEXT | -]")
def send(
    run: str,
    to: tuple[str, ...],
    cc: tuple[str, ...],
    subject: str | None,
    reply_to: str | None,
    type: MessageType | None,
    body: str | None,
    key: str | None,
    text: str | None,
) -> None:
    """Put a message in its recipients' inboxes.

    With `-`, the text comes from standard input.
    """
    draft = compose(to, cc, subject, reply_to, type, text, body)
    show(Client().send(draft, run, key=key), _show_sent)


@click.command(cls=Command)
@maybe_in_run
@click.option("--from", "sender", metavar="AGENT", help="Only mail from this agent.")
def inbox(run: str | None, sender: str | None) -> None:
    """List your unread mail, without marking it."""
    unread = Client().inbox(run, sender=sender)
    show([_document(message) for message in unread], lambda _: _show_inbox(unread))


@click.command(cls=Command)
@click.argument("id")
@maybe_in_run
def read(id: str, run: str | None) -> None:
    """Show a message, and mark your copy as read."""
    client = Client()
    message = client.read(id, run)
    labels = Labels(client, message.run_id)
    show({**_document(message), "wrapped": wrap(message)}, lambda _: show_message(message, labels))


@click.command(cls=Command, epilog=examples('runbus reply odile_banerjee-3 "Yes, go ahead."'))
@click.argument("id")
@click.argument("text", metavar="TEXT|-")
@maybe_in_run
@with_key
def reply(id: str, text: str, run: str | None, key: str | None) -> None:
    """Answer a message's sender, and mark your copy as read."""
    show(Client().reply(id, given_text(text), run, key=key), _show_sent)


def _document(message: Message) -> dict[str, object]:
    return {**vars(message), "from": message.agent}


def _show_sent(sent: Sent) -> None:
    say("Sent ", Paint(sent.id, "bold"), ".")
    for it in sent.deliveries:
        say(f"  delivery {it.id} to {it.to}: ", state(it.state), Paint(f" ({MEANINGS[it.state]})", "dim"))


def _show_inbox(unread: list[Message]) -> None:
    table(
        ["id", "run", "from", "type", "sent", "about"],
        ([it.id, it.run, it.label or it.agent, kind(it), relative(it.ts), gist(it)] for it in unread),
        empty="No unread mail. `runbus log --run RUN` shows all of a run's messages.",
    )
    if unread:
        hint(f"Next: runbus read {unread[0].id} --run {unread[0].run}")
