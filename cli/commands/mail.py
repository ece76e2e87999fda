"""send, inbox, read and reply: an operator's own mail."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from shlex import quote
from typing import Any, get_args

import click

from ...agent.compose import check_not_a_file, compose, given_text
from ...client import Client
from ...rules.body import MessageType
from ...rules.draft import Draft, reply_draft
from ...rules.mail import Message, Sent
from ...rules.refusal import Refusal
from ...rules.shapes import parse
from ...rules.states import MEANINGS
from ...rules.text.wrapper import wrap
from ...rules.work.code import pulled_top
from ..ui.agent_view import known_as, sleeps
from ..ui.command import Command, examples, from_agents, in_run, maybe_in_run, own_path, with_key
from ..ui.confirm import has_terminal
from ..ui.message_view import Labels, list_messages, show_attachments, show_message
from ..ui.output import Format, Paint, Unwritable, hint, printed_json, say, show, wants_json
from ..ui.progress import progress
from ..ui.words import state
from .direct import offer_wake, send_direct

_NO_MAIL = "No unread mail. `runbus log --run RUN` shows all of a run's messages."

_direct = click.option(
    "--direct/--inbox",
    default=None,
    help="--direct hands it to each recipient's runtime, which can start a turn, and asks first. --inbox "
    "wakes nobody. With neither, a terminal is offered a wake for an idle agent in a --wake run.",
)
_attach = click.option(
    "--attach", multiple=True, type=own_path, metavar="FILE", help="A file to send with it; repeatable."
)
_confirm = click.option("--confirm", is_flag=True, help="With --direct, send without asking.")


@click.command(
    cls=Command,
    surplus="Put the text in quotes, and --to before each recipient.",
    epilog=examples(
        'runbus send --run audit --to scout --type question "Which tests are slow?"',
        'runbus send --run audit --to scout --attach test.log "Why does this fail?"',
        'runbus send --run audit --to scout --direct "Stop, and look at the failing build."',
        "git diff --stat | runbus send --run audit --to scout --cc lead --subject Changes -",
        """runbus send --run audit --to lead --type handoff --body '{"path": "a.md", "status": "ready"}'""",
    ),
)
@in_run
@click.option("--to", multiple=True, metavar="AGENT", help="A recipient's name or label, or several: a,b.")
@click.option("--cc", multiple=True, metavar="AGENT", help="Someone who gets a copy; repeatable.")
@click.option("--subject", metavar="TEXT", help="One line about it.")
@click.option("--reply-to", metavar="ID", help="The message that this one follows.")
@click.option(
    "--type", type=click.Choice(get_args(MessageType)), help="The default is note, or answer in a reply."
)
@click.option("--body", metavar="JSON", help="The fields of the type, in place of TEXT.")
@_attach
@with_key
@_direct
@_confirm
@click.argument("text", required=False, metavar="[TEXT | -]")
def send(
    run: str, attach: tuple[str, ...], key: str | None, direct: bool | None, confirm: bool, **fields: Any
) -> None:
    """Put a message in its recipients' inboxes, or wake them with it.

    With `-`, the text comes from standard input.
    """
    text, body = fields.pop("text"), fields.pop("body")
    check_not_a_file(text, attach)
    text, body = text and given_text(text), body and parse(given_text(body))
    draft = compose(**fields, text=text, body=body, has_files=bool(attach))
    _post(Client(), draft, attach, run, key, direct, confirm)
    if draft.type == "handoff" and not attach and os.path.isfile(path := draft.body["path"]):
        hint(f"Only the path went. For a reader on another machine, add --attach {quote(path)}")


@click.command(cls=Command)
@maybe_in_run
@from_agents
def inbox(run: str | None, senders: tuple[str, ...]) -> None:
    """List your unread mail, without marking it."""
    unread = Client().inbox(run, sender=senders)
    if not printed_json([_document(message) for message in unread]):
        list_messages(unread, empty=_NO_MAIL)
        if unread:
            hint(f"Next: runbus read {unread[0].id} --run {unread[0].run}")


@click.command(cls=Command, epilog=examples("runbus read odile_banerjee-3", "runbus read --all --run audit"))
@click.argument("id", required=False)
@maybe_in_run
@click.option("--all", "everything", is_flag=True, help="All your unread mail, in place of ID.")
def read(id: str | None, run: str | None, everything: bool) -> None:
    """Show a message, or all unread mail, and mark your copy as read."""
    if everything == (id is not None):
        raise click.UsageError("Give either a message's ID or --all.")
    if not sys.__stdout__:
        raise Unwritable("It is closed")
    client = Client()
    run = None if run is None else client.run(run).id
    found = client.inbox(run) if id is None else [client.peek(id, run)]
    labels = {each.run_id: Labels(client, each.run_id) for each in found}
    documents = [{**_document(message), "wrapped": wrap(message)} for message in found]
    if not printed_json(documents if everything else documents[0]):
        for message in found:
            show_message(message, labels[message.run_id], with_run=len(labels) > 1)
            if message.attachments:
                hint(f"To save its files: runbus download {message.id} --run {message.run} --output DIR")
            if message.commit:
                ref = f"{pulled_top(message.run)}/mail/{message.id}"
                hint(f"To get its commit, in your clone: runbus run pull {message.run} && git show {ref}")
        if not found:
            say(_NO_MAIL)
    # Only what was printed is marked. If that fails, the error must not become a second JSON document.
    click.get_current_context().ensure_object(Format).json = False
    if id is not None:
        client.read(id, found[0].run_id)
    elif found:
        client.mark_read(found[-1].position, run)


@click.command(
    cls=Command,
    surplus="Put the text in quotes.",
    epilog=examples('runbus reply odile_banerjee-3 "Yes, go ahead."'),
)
@click.argument("id")
@click.argument("text", metavar="TEXT|-")
@maybe_in_run
@_attach
@with_key
@_direct
@_confirm
def reply(
    id: str,
    text: str,
    attach: tuple[str, ...],
    run: str | None,
    key: str | None,
    direct: bool | None,
    confirm: bool,
) -> None:
    """Answer a message's sender, and mark your copy as read."""
    check_not_a_file(text, attach)
    client, draft = Client(), reply_draft(id, given_text(text))
    _post(client, draft, attach, client.peek(id).run_id if run is None else run, key, direct, confirm)


def _post(
    client: Client,
    draft: Draft,
    attach: tuple[str, ...],
    run: str,
    key: str | None,
    direct: bool | None,
    confirm: bool,
) -> None:
    if confirm and not direct:
        raise click.UsageError("--confirm goes with --direct.")
    if attach:
        with progress("Reading") as report:
            draft = replace(draft, attachments=client.attach(*attach, progress=report))
    woke = None
    if direct:
        woke = send_direct(client, draft, run, key, confirm)
    elif direct is None and has_terminal() and sys.stdout.isatty() and not wants_json():
        woke = offer_wake(client, draft, run, key)
    with progress("Uploading", wanted=bool(attach) and not woke) as report:
        sent, labels = woke or client.send(draft, run, key=key, progress=report), Labels(client, run)
    files = {"attachments": draft.attachments} if attach else {}
    show(vars(sent) | files, lambda _: _show_sent(sent, draft, labels))
    with suppress(Refusal):  # it is sent, even if these look-ups fail
        if woke and not wants_json():
            _hint_at_receipts(client, run, sent)
        elif not woke and direct is None:
            _hint_at_idle_recipients(sent, labels)


def _hint_at_receipts(client: Client, run: str, sent: Sent) -> None:
    for receipt in client.receipts(run, message=sent.id):
        if receipt.detail:
            hint(f"Delivery {receipt.id}: {receipt.detail}.")
    hint(f"For proof that it was taken in: runbus receipts --run {client.run(run).name} --message {sent.id}")


def _hint_at_idle_recipients(sent: Sent, labels: Labels) -> None:
    for delivery in sent.deliveries:
        if (agent := labels.agent(delivery.to)) and sleeps(agent):
            wake = f'runbus send --run {agent.run} --to {agent.name} --direct "Please read {sent.id}."'
            hint(f"{known_as(agent)} is idle, and mail in its inbox does not wake it. To wake it: {wake}")


def _document(message: Message) -> dict[str, object]:
    return {**vars(message), "from": message.agent}


def _show_sent(sent: Sent, draft: Draft, labels: Labels) -> None:
    say("Sent ", Paint(sent.id, "bold"), ".")
    show_attachments(draft.attachments)
    for it in sent.deliveries:
        who = it.to
        with suppress(Refusal):
            who = labels.in_full(it.to)
        say(f"  to {who}: ", state(it.state), Paint(f" ({MEANINGS[it.state]}), delivery {it.id}", "dim"))
        if it.warning:
            say("    ", Paint(f"It {it.warning}.", "yellow"))
