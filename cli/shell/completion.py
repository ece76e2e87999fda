"""completion: Tab in bash, zsh and fish."""

import os

import click
from click.shell_completion import BashComplete, FishComplete, ShellComplete, ZshComplete

from ..main import COMPLETE_VARIABLE, runbus
from ..ui.command import Command, examples
from ..ui.output import show, write

_SHELLS: dict[str, type[ShellComplete]] = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command(
    cls=Command,
    epilog=examples(
        """echo 'eval "$(runbus completion bash)"' >> ~/.bashrc""",
        """echo 'eval "$(runbus completion zsh)"' >> ~/.zshrc      # after compinit""",
        "runbus completion fish > ~/.config/fish/completions/runbus.fish",
    ),
)
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def completion(shell: str) -> None:
    """Print the script that gives a shell Tab completion.

    It completes commands and flags, and asks the controller for runs, agents, nodes and message ids.
    """
    show({"script": _dialect(shell).source()}, lambda it: write(it["script"], nl=False))


def answer() -> int:
    """Print the completions for the shell's script, which passes the line so far in the environment."""
    from .candidates import candidates

    shell = os.environ[COMPLETE_VARIABLE].removesuffix("_complete")
    if shell not in _SHELLS or os.environ.get("RUNBUS_SPOOL"):
        return 1
    dialect = _dialect(shell)
    for candidate in candidates(*dialect.get_completion_args()):
        click.echo(dialect.format_completion(candidate))
    return 0


def _dialect(shell: str) -> ShellComplete:
    return _SHELLS[shell](runbus, {}, "runbus", COMPLETE_VARIABLE)
