"""`python -m benchmarks [NAME...] [--short] [--output FOLDER]`"""

import json
import pkgutil
import signal
import tempfile
import time
import traceback
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import click
import pytest
from rich.console import Console

from runbus.rules.refusal import Refusal
from support.programs import need

from . import measurements, peers, report
from .arrivals import Skipped, Void
from .plot import plot
from .registry import COMPARISONS, MEASUREMENTS, Figure, Outcome, Trial

_LONGEST_SECONDS = 900

for module in pkgutil.iter_modules(measurements.__path__, f"{measurements.__name__}."):
    import_module(module.name)


@click.command(epilog="\n\n".join(f"{name}: {each.__doc__}" for name, each in sorted(MEASUREMENTS.items())))
@click.argument("names", nargs=-1, type=click.Choice(sorted(MEASUREMENTS)), metavar="[NAME]...")
@click.option("--short", is_flag=True, help="Do a little of each. The figures are rough.")
@click.option("--no-peers", is_flag=True, help="Leave out agent-inbox and hcom, even if they are installed.")
@click.option(
    "--output",
    default="build/bench",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for figures.json and figures.svg.",
)
def main(names: tuple[str, ...], short: bool, no_peers: bool, output: Path) -> None:
    """Measure runbus on this machine. State and spools go under $TMPDIR, so point that at a real disk.

    A missed target is only shown. A lost, repeated or refused message ends with status 1.
    """
    try:
        need("sshd")
    except (pytest.skip.Exception, pytest.fail.Exception):
        raise click.ClickException("The nodes need sshd. Install openssh-server.") from None
    output.mkdir(parents=True, exist_ok=True)
    console, machine = Console(highlight=False, markup=False), report.this_machine()
    console.print(f"{machine}\n")
    no_ratios = "--no-peers was given" if no_peers else peers.obstacle()
    results: dict[str, Any] = {"machine": asdict(machine), "short": short, "ratios_skipped": no_ratios}
    results |= {"measurements": {}, "skipped": {}, "failed": {}}
    figures: dict[str, list[Figure]] = {}
    # After `retention` has deleted its many files, the disk is slow for minutes.
    for name in names or sorted(MEASUREMENTS, key=lambda name: (name == "retention", name)):
        began = time.monotonic()
        try:
            outcome = _measure(name, short, name in COMPARISONS and not no_ratios)
        except Skipped as reason:
            results["skipped"][name] = str(reason)
            console.print(f"{name} was skipped: {reason}.\n")
        except Exception as fault:  # one fault must not cost the rest of a long run
            results["failed"][name] = (
                str(fault) if isinstance(fault, Void | Refusal) else traceback.format_exc()
            )
            console.print(f"{name} failed: {results['failed'][name]}\n", style="red")
        else:
            seconds = round(time.monotonic() - began)
            results["measurements"][name] = report.document(outcome) | {"seconds": seconds}
            figures[name] = outcome.figures
            console.print(report.table(f"{name} ({seconds} s)", outcome), "")
            if no_ratios and name in COMPARISONS:
                console.print(f"The ratios were skipped: {no_ratios}.\n")
        (output / "figures.json").write_text(json.dumps(results, indent=2))
        (output / "figures.svg").write_text(plot(figures))
    met = [each.met for group in figures.values() for each in group if each.met is not None]
    console.print(f"{sum(met)} of {len(met)} targets were met. The JSON and the plot are in {output}.")
    if short:
        console.print("The targets are meant for the full sizes. For verdicts that count, run `make bench`.")
    if results["failed"]:
        raise click.ClickException(f"These failed: {', '.join(results['failed'])}.")


def _measure(name: str, short: bool, beside_peers: bool) -> Outcome:
    # The helper of `local` and the runners of killed agents may still write there for a moment.
    with tempfile.TemporaryDirectory(prefix="runbus-bench-", ignore_cleanup_errors=True) as folder:
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(_LONGEST_SECONDS)
        try:
            trial = Trial(Path(folder), short)
            return (
                peers.beside_peers(MEASUREMENTS[name], trial) if beside_peers else MEASUREMENTS[name](trial)
            )
        finally:
            signal.alarm(0)


def _give_up(*_: object) -> NoReturn:
    raise Void(f"It did not end within {_LONGEST_SECONDS} s.")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
