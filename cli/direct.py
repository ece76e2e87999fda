"""An operator's direct send: show the hub's preview, get a yes, and send exactly that."""

import sys

import click

from ..client import Client
from ..rules.draft import Draft
from ..rules.mail import Sent
from ..rules.records import Preview
from ..rules.refusal import Refusal
from ..rules.wrapper import one_line
from .agent_view import known_as
from .output import Paint, passage, say
from .words import presence


def send_direct(client: Client, draft: Draft, run: str, key: str | None, confirmed: bool) -> Sent:
    preview = client.preview(draft, run, key=key)
    _show_preview(preview, draft.reply_to)
    if not confirmed:
        _ask()
    return client.confirm(draft, preview)


def _show_preview(preview: Preview, reply_to: str | None) -> None:
    say(
        Paint(f"This {preview.type} goes straight into each runtime, and can start a turn.", "bold"), err=True
    )
    for word, agents in (("to", preview.to), ("cc", preview.cc)):
        for agent in agents:
            say(f"  {word}: {known_as(agent)} in {agent.run}, ", presence(agent.presence), err=True)
    for name, value in {"subject": preview.subject, "reply to": reply_to, **preview.body}.items():
        if value is not None:
            say("  ", Paint(f"body.{name}:" if name in preview.body else f"{name}:", "dim"), err=True)
            passage(value if isinstance(value, str) else one_line(value), err=True)


def _ask() -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        cause = "Nothing was sent: a direct send needs your confirmation, and there is no terminal to ask on."
        raise Refusal("unconfirmed", cause, "Add --confirm.")
    click.echo("Send it? [y/N] ", nl=False, err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refusal("unconfirmed", "Nothing was sent.")
