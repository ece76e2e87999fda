"""What all operator commands share: --json, examples in their help, and recurring options."""

import os
from typing import Any

import click

from ...client.home import state_dir
from ...rules.refusal import Refusal, quote
from ...rules.roster import OWN_RUN
from .output import Format


def _choose_format(context: click.Context, _: click.Parameter, json: bool) -> None:
    # `meta` is shared with the groups above, where the flag may have stood.
    context.meta["json"] = json or context.meta.get("json") or context.find_root().params.get("json", False)
    context.ensure_object(Format).json = context.meta["json"]


def json_option() -> click.Option:
    return click.Option(
        ["--json"], is_flag=True, expose_value=False, callback=_choose_format, help="Print JSON."
    )


def _refuse_repeats(context: click.Context, arguments: list[str]) -> None:
    """Refuse an option that is given two values. click would silently keep the last."""
    parser, options = context.command.make_parser(context), context.command.params
    single = [it for it in options if isinstance(it, click.Option) and not (it.multiple or it.is_flag)]
    for option in single:
        parser.add_option(option, option.opts, option.name, action="append")
    given, _, _ = parser.parse_args(list(arguments))
    for option in single:
        if len(set(given.get(str(option.name), ()))) > 1 and not context.resilient_parsing:
            context.fail(f"{option.opts[0]} takes one value, and is given more than once.")


class Command(click.Command):
    """A command with --json. `surplus` is the advice for someone who gives it too many arguments."""

    allow_extra_args = True

    def __init__(self, *arguments: Any, surplus: str = "", **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.append(json_option())
        self._surplus = surplus

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _refuse_repeats(ctx, args)
        if (extra := super().parse_args(ctx, args)) and not ctx.resilient_parsing:
            ctx.fail(f"The argument {quote(extra[0])} is not expected. {self._surplus}".strip())
        return extra


class Group(click.Group):
    command_class = Command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _refuse_repeats(ctx, args)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # as written, which is the order of use


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def own_path(text: str) -> str:
    """Return an absolute local path. It expands `~`, which no shell does in `--output=~/a` or `attach`."""
    if not text:
        raise click.BadParameter("The path is empty.")
    try:
        return os.path.abspath(os.path.expanduser(text))
    except FileNotFoundError:
        cause = f"{quote(text)} is relative to the current folder, which has been deleted."
        raise Refusal("bad-path", cause, "Change to another.") from None


def own_state() -> str:
    """Return the state folder, for a command that only the controller's own account can run."""
    if os.environ.get("RUNBUS_URL"):
        raise Refusal(
            "owner-only",
            "This command needs the controller's own account, and $RUNBUS_URL points to a hub by address.",
            "Run it on the controller's machine, with RUNBUS_URL unset.",
        )
    return state_dir()


LARGEST_ID = 2**53

in_run = click.option(
    "--run", default=OWN_RUN, metavar="RUN", help="The run's name or id; the only open run by default."
)
maybe_in_run = click.option("--run", metavar="RUN", help="Look only in this run.")
in_archive = click.option(
    "--archive", type=own_path, metavar="DIR", help="Read this archive, or folder of them, and not the hub."
)
from_agents = click.option(
    "--from", "senders", multiple=True, metavar="AGENT", help="From this agent, or any of several: a,b."
)
with_key = click.option("--key", metavar="KEY", help="Repeating a request with its key does it only once.")
with_skip_damaged = click.option(
    "--skip-damaged", is_flag=True, help="Leave out attachments that are missing or changed on the hub."
)
to_new_folder = click.option(
    "--output", required=True, type=own_path, metavar="DIR", help="A folder that does not exist yet."
)
