"""An operator's direct send: shows the hub's preview, asks for confirmation, and sends exactly that."""

from ...client import Client
from ...rules.draft import Draft
from ...rules.mail import Sent
from ...rules.records import Preview
from ...rules.refusal import Refusal
from ...rules.text.wrapper import one_line
from ..ui.agent_view import known_as, sleeps
from ..ui.confirm import agrees, ask
from ..ui.message_view import show_attachments
from ..ui.output import Paint, passage, say
from ..ui.progress import progress
from ..ui.words import presence, state


def send_direct(client: Client, draft: Draft, run: str, key: str | None, confirmed: bool) -> Sent:
    preview = client.preview(draft, run, key=key)
    _show_preview(preview, draft.reply_to, "goes")
    if not confirmed:
        ask("Send it?", "Nothing was sent")
    return _confirm(client, draft, preview)


def offer_wake(client: Client, draft: Draft, run: str, key: str | None) -> Sent | None:
    """Offer to wake an idle recipient, in a run whose agents wake each other. Return None if not sent."""
    try:
        preview = client.preview(draft, run, key=key) if client.run(run).wakes.by_default else None
    except Refusal:  # the inbox may still take it, and gives its own reason if not
        return None
    if not preview or not any(map(sleeps, [*preview.to, *preview.cc])):
        return None
    _show_preview(preview, draft.reply_to, "can go")
    wanted = agrees("Wake them with it? With no, it only goes to the inbox.")
    return _confirm(client, draft, preview) if wanted else None


def _confirm(client: Client, draft: Draft, preview: Preview) -> Sent:
    with progress("Uploading", wanted=bool(draft.attachments)) as report:
        return client.confirm(draft, preview, progress=report)


def _show_preview(preview: Preview, reply_to: str | None, goes: str) -> None:
    heading = f"This {preview.type} {goes} straight into each runtime, and can start a turn."
    if len(preview.held) == len(preview.to + preview.cc):
        heading = f"This {preview.type} {goes} to each inbox now, and starts no turn while its wake is held."
    say(Paint(heading, "bold"), err=True)
    for word, agents in (("to", preview.to), ("cc", preview.cc)):
        for agent in agents:
            ready = agent.shown_state == "ready"
            doing = presence(agent.presence) if ready else state(agent.shown_state)
            say(f"  {word}: {known_as(agent)}, ", doing, err=True)
            if held := preview.held.get(agent.name):
                passage(f"Its wake is held, since {held}.", "yellow", err=True)
            elif not ready:
                passage(f"Its wake waits until it is ready. {agent.detail or ''}", "yellow", err=True)
    for name, value in {"subject": preview.subject, "reply to": reply_to, **preview.body}.items():
        if value is not None:
            say("  ", Paint(f"body.{name}:" if name in preview.body else f"{name}:", "dim"), err=True)
            passage(value if isinstance(value, str) else one_line(value), err=True)
    show_attachments(preview.attachments, err=True)
