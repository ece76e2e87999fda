"""invite: letting in an agent that already runs."""

import shlex

import click

from ...client import Client
from ...rules.joining import Invite, NewInvite
from ..ui.agent_view import look_up
from ..ui.command import Group, examples, json_option
from ..ui.durations import invite_seconds
from ..ui.output import hint, printed_json, say, show, table
from ..ui.words import relative

with_expiry = click.option(
    "--expires", metavar="DURATION", help="How long the invite lasts: 1h (the default), at most 30d."
)


@click.group(
    cls=Group,
    params=[json_option()],
    invoke_without_command=True,
    subcommand_metavar="[list | revoke ID]",
    epilog=examples("runbus invite --run audit --expires 10m", "runbus invite list"),
)
@click.option("--run", metavar="RUN", help="The run that it admits to; `general` by default.")
@with_expiry
@click.pass_context
def invite(context: click.Context, run: str | None, expires: str | None) -> None:
    """Let an agent that already runs join.

    It prints the command for that agent, which works once.
    """
    if not context.invoked_subcommand:
        show(Client().invite(NewInvite(run, None, invite_seconds(expires))), show_invite)
    elif run or expires:
        context.fail(f"--run and --expires are for a new invite, not for `{context.invoked_subcommand}`.")


@invite.command("list")
def list_invites() -> None:
    """List invites that have not expired, without their codes."""
    invites = Client().invites()
    if not printed_json(invites):
        table(
            ["id", "run", "re-keys", "by", "expires", "used by"],
            ([it.id, it.run, it.agent, it.by, relative(it.expires), it.used_by] for it in invites),
            empty="No invites. Make one with `runbus invite`.",
        )


@invite.command()
@click.argument("id")
def revoke(id: str) -> None:
    """End an invite. `runbus invite list` has the ids."""
    revoked = Client().revoke_invite(id)
    if not printed_json(revoked):
        say(f"Revoked the invite {revoked.id}.")
        if revoked.used_by:
            who = look_up(Client(), revoked.used_by)
            hint(f"{who} has already joined with it. To end that: runbus agent revoke {revoked.used_by}")


def show_invite(made: Invite) -> None:
    hub = made.hub or ""
    say(shlex.join(["runbus-agent", "join", "--hub", hub, "--invite", made.invite or ""]))
    what = f"gives {look_up(Client(), made.agent)} a new token for" if made.agent else "admits one agent to"
    hint(f"This is invite {made.id}. It {what} {made.run}, and expires {relative(made.expires)}.")
    if made.warning:
        hint(made.warning)
