"""What `attach` remembers between commands, and the few commands that change it."""

from dataclasses import dataclass
from typing import Literal, get_args

import click

from ...client import Client
from ...rules.records import Run
from ...rules.refusal import Refusal
from ..main import execute, refuse, runbus
from ..ui.command import Group
from ..ui.output import Format, Paint, facts, say, show
from .command_line import defaults_in_run, resolve

Level = Literal["all", "on", "off"]

_NEEDS_A_TERMINAL = Refusal(
    "usage", "`attach` and `serve` need a terminal of their own.", "`start` runs the controller from here."
)


@dataclass
class AttachSession:
    operator: str
    run: Run | None
    json: bool
    feed: Level = "on"
    leaving: bool = False

    @property
    def run_id(self) -> str | None:
        """Commands get the id, since a name can pass to a new run."""
        return self.run.id if self.run else None

    def perform(self, words: list[str]) -> int:
        flags = ["--json"] if self.json else []
        if words[0] in own.commands:
            return execute([*flags, *words], _bound_to(self))
        if resolve(words)[0].name in ("attach", "serve") and not {"-h", "--help"} & {*words}:
            return refuse(_NEEDS_A_TERMINAL, Format(self.json))
        return execute([*flags, *words], defaults=defaults_in_run(words, self.run_id))


def _seat() -> AttachSession:
    return click.get_current_context().meta["seat"]


def _bound_to(seat: AttachSession) -> Group:
    def enter(json: bool) -> None:
        click.get_current_context().meta["seat"] = seat

    return Group(
        commands=own.commands,
        callback=enter,
        params=[click.Option(["--json"], is_flag=True)],
        context_settings=runbus.context_settings,
    )


own = Group()


@own.command()
@click.argument("which", metavar="[RUN]", required=False)
def use(which: str | None) -> None:
    """Make RUN the current run, which fills in --run. With no RUN, have none."""
    _seat().run = run = None if which is None else Client().run(which)
    show(run, lambda it: say(f"The current run is {it.name} ({it.id})." if it else "No run is current."))


@own.command()
@click.argument("level", type=click.Choice(get_args(Level)))
def feed(level: Level) -> None:
    """Set the live feed: on, off, or all for every receipt and change of presence too."""
    _seat().feed = level
    show({"feed": level}, lambda _: say("Feed: ", Paint(level, "bold")))


@own.command("help")
@click.argument("words", nargs=-1, metavar="[COMMAND]")
def explain(words: tuple[str, ...]) -> None:
    """List the commands, or explain one."""
    if words:
        raise click.exceptions.Exit(_seat().perform([*words, "--help"]))
    execute(["--help"])
    say()
    say("At this prompt:")
    facts({name: it.get_short_help_str(100) for name, it in own.commands.items() if not it.hidden})


@own.command("exit")
def leave() -> None:
    """Leave, as Ctrl-D does. The controller and its agents keep running."""
    _seat().leaving = True


own.add_command(click.Command("quit", callback=leave.callback, hidden=True))
