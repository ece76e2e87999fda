"""What `attach` remembers between commands, and the few commands that change it."""

from dataclasses import dataclass
from typing import Literal, get_args

import click

from ...client import Client
from ...rules.names import split_id
from ...rules.records import Event, Run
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
        """The current run's id. Commands get that, since a name can pass to a new run."""
        return self.run.id if self.run else None

    def execute(self, words: list[str]) -> int:
        flags = ["--json"] if self.json else []
        if words[0] in session_group.commands:
            return execute([*flags, *words], _bound_to(self))
        if resolve(words)[0].name in ("attach", "serve") and not {"-h", "--help"} & {*words}:
            return refuse(_NEEDS_A_TERMINAL, Format(self.json))
        return execute([*flags, *words], defaults=defaults_in_run(words, self.run_id))

    def shows(self, event: Event) -> bool:
        """Whether to show `event`: the current run's, and any that is for this operator or needs a human."""
        if self.feed == "off":
            return False
        here = self.run is None or event.run_id in (None, self.run_id)
        if message := event.message:
            return here or self.operator in (*message.to, *message.cc)
        if (here and self.feed == "all") or event.kind in ("run", "rejection", "approval"):
            return True
        if receipt := event.receipt:
            sender, _ = split_id(receipt.message) or (None, 0)
            return receipt.state == "failed" or (sender == self.operator and receipt.resolved)
        return event.state in ("approval", "error", "suspended") or (here and event.kind != "presence")


def _session() -> AttachSession:
    return click.get_current_context().meta["session"]


def _bound_to(session: AttachSession) -> Group:
    def enter(json: bool) -> None:
        click.get_current_context().meta["session"] = session

    return Group(
        commands=session_group.commands,
        callback=enter,
        params=[click.Option(["--json"], is_flag=True)],
        context_settings=runbus.context_settings,
    )


session_group = Group()


@session_group.command()
@click.argument("which", metavar="[RUN]", required=False)
def use(which: str | None) -> None:
    """Make RUN the current run, which fills in --run. With no RUN, have none."""
    _session().run = run = None if which is None else Client().run(which)
    show(run, lambda it: say(f"The current run is {it.name} ({it.id})." if it else "No run is current."))


@session_group.command()
@click.argument("level", type=click.Choice(get_args(Level)))
def feed(level: Level) -> None:
    """Set the live feed: on, off, or all for every receipt and change of presence too."""
    _session().feed = level
    show({"feed": level}, lambda _: say("Feed: ", Paint(level, "bold")))


@session_group.command("help")
@click.argument("words", nargs=-1, metavar="[COMMAND]")
def explain(words: tuple[str, ...]) -> None:
    """List the commands, or explain one."""
    if words:
        raise click.exceptions.Exit(_session().execute([*words, "--help"]))
    execute(["--help"])
    say()
    say("At this prompt:")
    facts({name: it.get_short_help_str(100) for name, it in session_group.commands.items() if not it.hidden})


@session_group.command("exit")
def leave() -> None:
    """Leave, as Ctrl-D does. The controller and its agents keep running."""
    _session().leaving = True


session_group.add_command(click.Command("quit", callback=leave.callback, hidden=True))
