"""send, inbox, read and reply: an operator's own mail."""

from contextlib import suppress
from typing import get_args

import click

from ..client import Client
from ..rules.body import MessageType
from ..rules.draft import Draft, reply_draft
from ..rules.mail import Message, Sent
from ..rules.refusal import Refusal
from ..rules.states import MEANINGS
from ..rules.wrapper import wrap
from .agent.compose import compose, given_text
from .command import Command, examples, in_run, maybe_in_run, with_key
from .message_view import Labels, list_messages, show_message
from .output import Paint, hint, say, show
from .words import state

_direct = click.option(
    "--direct",
    is_flag=True,
    help="Hand it to each recipient's runtime, which can start a turn. It asks first.",
)
_confirm = click.option("--confirm", is_flag=True, help="With --direct, send without asking.")


@click.command(
    cls=Command,
    surplus="Put the text in quotes, and --to before each recipient.",
    epilog=examples(
        'runbus send --run audit --to scout --type question "Which tests are slow?"',
        'runbus send --run audit --to scout --direct "Stop, and look at the failing build."',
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
@_direct
@_confirm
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
    direct: bool,
    confirm: bool,
    text: str | None,
) -> None:
    """Put a message in its recipients' inboxes, or wake them with it.

    With `-`, the text comes from standard input.
    """
    draft = compose(to, cc, subject, reply_to, type, text, body)
    _post(Client(), draft, run, key, direct, confirm)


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


@click.command(
    cls=Command,
    surplus="Put the text in quotes.",
    epilog=examples('runbus reply odile_banerjee-3 "Yes, go ahead."'),
)
@click.argument("id")
@click.argument("text", metavar="TEXT|-")
@maybe_in_run
@with_key
@_direct
@_confirm
def reply(id: str, text: str, run: str | None, key: str | None, direct: bool, confirm: bool) -> None:
    """Answer a message's sender, and mark your copy as read."""
    client, draft = Client(), reply_draft(id, given_text(text))
    _post(client, draft, client.peek(id).run_id if run is None else run, key, direct, confirm)


def _post(client: Client, draft: Draft, run: str, key: str | None, direct: bool, confirm: bool) -> None:
    if not direct:
        if confirm:
            raise click.UsageError("--confirm goes with --direct.")
        show(client.send(draft, run, key=key), _show_sent)
        return
    from .direct import send_direct

    def render(sent: Sent) -> None:
        _show_sent(sent)
        with suppress(Refusal):  # it is sent, whatever becomes of this look
            for receipt in client.receipts(run, message=sent.id):
                if receipt.detail:
                    hint(f"Delivery {receipt.id}: {receipt.detail}.")
        hint(f"For proof that it was taken in: runbus receipts --run {run} --message {sent.id}")

    show(send_direct(client, draft, run, key, confirm), render)


def _document(message: Message) -> dict[str, object]:
    return {**vars(message), "from": message.agent}


def _show_sent(sent: Sent) -> None:
    say("Sent ", Paint(sent.id, "bold"), ".")
    for it in sent.deliveries:
        say(f"  delivery {it.id} to {it.to}: ", state(it.state), Paint(f" ({MEANINGS[it.state]})", "dim"))


def _show_inbox(unread: list[Message]) -> None:
    list_messages(unread, empty="No unread mail. `runbus log --run RUN` shows all of a run's messages.")
    if unread:
        hint(f"Next: runbus read {unread[0].id} --run {unread[0].run}")
