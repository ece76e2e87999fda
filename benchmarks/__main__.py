"""`python -m benchmarks [NAME...] [--short] [--json FILE]`"""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

import click
import pytest
from rich.console import Console

from runbus.rules.refusal import Refusal
from support.programs import need

from . import console, events, idle, latency, report, retention, throughput  # noqa: F401  # pyright: ignore[reportUnusedImport]
from .arrivals import Void
from .registry import MEASUREMENTS, Trial


@click.command(epilog="\n\n".join(f"{name}: {each.__doc__}" for name, each in MEASUREMENTS.items()))
@click.argument("names", nargs=-1, type=click.Choice(list(MEASUREMENTS)), metavar="[NAME]...")
@click.option("--short", is_flag=True, help="Do a little of each. The figures are rough.")
@click.option(
    "--json", "output", type=click.File("w", lazy=False), help="Write the figures to this file too."
)
def main(names: tuple[str, ...], short: bool, output: TextIO | None) -> None:
    """Measure runbus on this machine. State and spools go under $TMPDIR, so point that at a real disk.

    A missed target is only shown. A lost, repeated or refused message ends with status 1.
    """
    try:
        need("sshd")
    except (pytest.skip.Exception, pytest.fail.Exception):
        raise click.ClickException("The nodes need sshd. Install openssh-server.") from None
    out, machine = Console(highlight=False), report.this_machine()
    out.print(f"{machine}\n", markup=False)
    outcomes: dict[str, object] = {}
    try:
        for name in names or MEASUREMENTS:
            with tempfile.TemporaryDirectory(prefix="runbus-bench-") as folder:
                try:
                    outcome = MEASUREMENTS[name](Trial(Path(folder), short))
                except (Void, Refusal) as fault:
                    raise click.ClickException(f"{name}: {fault}") from None
            out.print(report.table(name, outcome), "")
            outcomes[name] = report.document(outcome)
    finally:
        if output:
            json.dump(
                {"machine": asdict(machine), "short": short, "measurements": outcomes}, output, indent=2
            )


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
