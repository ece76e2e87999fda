"""The `runbus` command: it finds a subcommand, runs it, and turns the outcome into an exit status."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from io import TextIOWrapper
from itertools import takewhile
from typing import Any, NoReturn, cast

import click

from ..client.channel import Unreachable
from ..rules.refusal import Refusal
from .ui.command import examples
from .ui.output import Format, Unwritable, complain, emit, say, show

# Each command's module, under the heading that help shows. A module loads only when it is needed.
_TASKS = {
    "Try it": {"demo": "demo.command"},
    "Start a team": {"init": "commands.team.init", **dict.fromkeys(("up", "down"), "commands.team.command")},
    "Run the controller": {
        **dict.fromkeys(("start", "serve", "stop"), "local.service"),
        **dict.fromkeys(("status", "doctor"), "commands.health"),
        **dict.fromkeys(("concern", "notify"), "commands.work.concerns"),
        "service": "local.unit",
    },
    "Put agents to work": {
        "node": "commands.nodes",
        "run": "commands.runs",
        "launch": "commands.launches",
        "profile": "commands.profiles",
        "invite": "commands.invites",
        "agent": "commands.agents",
    },
    "Talk to them": dict.fromkeys(("send", "inbox", "read", "reply"), "commands.mail")
    | {"download": "commands.work.files"},
    "Answer their prompts": dict.fromkeys(("approvals", "approve", "deny"), "commands.work.approvals"),
    "Follow the work": {
        "console": "commands.console",
        "digest": "commands.work.digest",
        "usage": "commands.work.usage",
        **dict.fromkeys(("log", "wait", "events"), "commands.watch"),
        **dict.fromkeys(("thread", "search"), "commands.history"),
        **dict.fromkeys(("receipts", "delivery"), "commands.receipts"),
    },
    "Keep history": {
        **dict.fromkeys(("bus-archive", "archive-history"), "commands.archival"),
        "snapshot": "commands.snapshots",
        **dict.fromkeys(("bus-export", "bus-import", "bus-verify", "backup", "restore"), "local.offline"),
    },
    "Share the hub": dict.fromkeys(("token", "audit"), "commands.access"),
    "Reach other hubs": dict.fromkeys(("federation", "peer"), "commands.federation"),
    "Work at a prompt": {"attach": "shell.attach", "completion": "shell.completion"},
}
_ELSEWHERE = {"join": ["`runbus-agent join`", "`runbus invite`"], "version": ["`runbus --version`"]}
COMPLETE_VARIABLE = "_RUNBUS_COMPLETE"
_OBJECTS_PER_COLLECTION = 50_000  # more than the imports make, none of which is garbage
_MODULES = {name: module for task in _TASKS.values() for name, module in task.items()}


@cache
def _declared() -> dict[str, click.Command]:
    """Return the commands of the operations that operators may call and that have no handler."""
    from .commands.operations import commands

    return commands()


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULES, *_declared()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name in _MODULES:
            return getattr(import_module(f".{_MODULES[cmd_name]}", __package__), cmd_name.replace("-", "_"))
        if not (command := _declared().get(cmd_name)):
            ctx.fail(f"No such command {cmd_name!r}. {self._guess(ctx, cmd_name)}".strip())
        return command

    def _guess(self, ctx: click.Context, word: str) -> str:
        from ..rules.names import suggest

        groups = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        meant = [
            f"`runbus {name} {word}`"
            for name, group in groups.items()
            if isinstance(group, click.Group) and word in group.commands
        ]
        meant += _ELSEWHERE.get(word, [])
        return f"Did you mean {' or '.join(meant)}?" if meant else suggest(word, groups, "")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for task, names in (_TASKS | {"Work together": _declared()}).items():
            if rows := [(it.ljust(width), self.get_command(ctx, it).get_short_help_str(80)) for it in names]:
                with formatter.section(task):
                    formatter.write_dl(rows)


def _version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show({"version": version("runbus")}, lambda found: say("runbus ", found["version"]))
        ctx.exit()


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=examples(
        "runbus init && runbus up",
        "runbus start",
        "runbus node add gpu1 me@gpu1.example.org",
        "runbus run create audit",
        "runbus launch --node gpu1 --label scout -- python3 scout.py",
        'runbus send --to scout "Look at the parser first."',
        "runbus log --follow",
    ),
)
@click.option("--version", is_flag=True, expose_value=False, callback=_version, help="Show the version.")
@click.option("--json", is_flag=True, hidden=True)
def runbus(json: bool) -> None:
    """A message bus for AI coding agents across machines.

    Every command takes --json. Exit status: 0 done, 1 refused or timed out, 2 wrong usage,
    3 controller unreachable.
    """
    if os.environ.get("RUNBUS_SPOOL"):
        raise Refusal(
            "inside-agent",
            "`runbus` is the operator's command, and this is a launched agent's environment.",
            "Use `runbus-agent`.",
        )


def execute(
    arguments: Sequence[str], root: click.Command = runbus, defaults: dict[str, Any] | None = None
) -> int:
    """Run one command line, and return its exit status."""
    # A guess, for a line that cannot be parsed. A command that parses sets it exactly.
    form = Format(json="--json" in takewhile(lambda each: each != "--", arguments))
    try:
        with root.make_context("runbus", list(arguments), obj=form, default_map=defaults) as context:
            root.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "runbus"
        return refuse(Refusal("usage", error.format_message(), f"See `{path} --help`."), form)
    except Refusal as refusal:
        return refuse(_about_token() if refusal.code == "unauthenticated" else refusal, form)
    return 0


def _about_token() -> Refusal:
    """Reword `unauthenticated`, since the hub speaks of a header that the user never wrote."""
    fault = "is unknown to the hub, or revoked" if os.environ.get("RUNBUS_TOKEN") else "is not set"
    return Refusal(
        "unauthenticated",
        f"$RUNBUS_TOKEN {fault}.",
        "On the controller, with RUNBUS_URL and RUNBUS_TOKEN unset, run `runbus token create --scope admin`.",
    )


def refuse(refusal: Refusal, form: Format) -> int:
    if form.json:
        emit(refusal.document())
    else:
        complain(refusal.message)
    if isinstance(refusal, Unreachable):
        return 3
    return 2 if refusal.code == "usage" else 1


def _open_closed_streams() -> None:
    """Point closed standard streams at /dev/null. In this order, each gets its own descriptor back."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def main() -> NoReturn:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    _open_closed_streams()
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        if COMPLETE_VARIABLE in os.environ:
            from .shell.completion import answer

            sys.exit(answer())
        arguments = sys.argv[1:]
        sys.exit(execute([*arguments[1:], "--help"] if arguments[:1] == ["help"] else arguments))
    except KeyboardInterrupt as interrupt:
        if interrupt.args:
            with suppress(Unwritable, BrokenPipeError):
                complain(str(interrupt))
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # an ordinary exit would flush into the closed pipe, and say so
    except Unwritable as error:
        with suppress(Unwritable, BrokenPipeError):
            complain(f"Its output cannot be written: {error}. What the command did still stands.")
        os._exit(1)
    finally:
        gc.freeze()  # or the collections at exit would scan all that was loaded
