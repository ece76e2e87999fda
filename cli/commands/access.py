"""token and audit: who may use the hub, and what they did."""

from typing import get_args

import click

from ...client import Client
from ...rules.records import Token
from ...rules.requests import NewToken
from ...rules.roster import Scope
from ..ui.command import Command, Group, examples
from ..ui.output import hint, printed_json, say, show, table
from ..ui.words import clock, relative


@click.group(cls=Group)
def token() -> None:
    """Create, list and revoke operators' tokens."""


@token.command(epilog=examples("runbus token create --scope admin", "runbus token create dashboard"))
@click.argument("name", required=False)
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=click.Choice(get_args(Scope)),
    help="What it may do; repeatable. The default is observe. launch runs code on nodes.",
)
def create(name: str | None, scopes: tuple[Scope, ...]) -> None:
    """Make a token for yourself on another device, or for NAME.

    NAME is another person or a program, with an inbox of its own.
    """
    client = Client()
    you = client.whoami().name
    made = client.create_token(NewToken(you if name is None else name, list(scopes)))
    if printed_json(made):
        return
    say(made.token or "")
    hint(f"This is token {made.id} for {made.name} ({', '.join(made.scopes)}). It is shown only this once.")
    if made.name != you and made.scopes != ["observe"]:
        hint(f"{made.name} has an inbox of its own. For a token that reads your mail, leave the name out.")
    hint("To use it, set RUNBUS_TOKEN to it and RUNBUS_URL to the hub's address.")


@token.command("list")
def list_tokens() -> None:
    """List tokens and remembered devices, without their secrets."""
    show(Client().tokens(), _show_tokens)


@token.command()
@click.argument("which", metavar="ID|NAME")
def revoke(which: str) -> None:
    """Revoke one token or remembered device, or all of an operator's.

    Agents launched with it can publish no more mail until `runbus agent regrant AGENT`.
    """
    show(Client().revoke_token(which), _show_tokens)


@click.command(cls=Command, epilog=examples("runbus audit --about ada", "runbus audit --action token"))
@click.option("--about", metavar="NAME", help="Only entries about this person, agent, run or node.")
@click.option("--action", metavar="ACTION", help="Only one action or kind, such as run.close or run.")
def audit(about: str | None, action: str | None) -> None:
    """List who did what, oldest first."""
    entries = Client().audit(about=about, action=action)
    if not printed_json(entries):
        table(
            ["time", "token", "action", "what"],
            ([clock(it.ts), it.credential, it.action, it.text] for it in entries),
            empty="No entry fits." if about or action else "No operator has done anything yet.",
        )


def _show_tokens(tokens: list[Token]) -> None:
    table(
        ["id", "operator", "device", "scopes", "created", "last used", "revoked"],
        (
            [it.id, it.name, it.device, ",".join(it.scopes)]
            + [time and relative(time) for time in (it.created, it.used, it.revoked)]
            for it in tokens
        ),
        empty="No tokens. Make one with `runbus token create`.",
    )
