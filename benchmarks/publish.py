"""`python -m benchmarks.publish FIGURES.json...` puts full runs' figures and their plot into the manual.

Where files hold the same measurement, the last one counts.
"""

import json
import re
from pathlib import Path
from typing import Any, TextIO

import click
import msgspec

from .plot import plot
from .registry import Outcome
from .report import Machine, measured, target, verdict

_PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
_BLOCK = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end -->)", re.DOTALL)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.File())
@click.option("--page", default=_PAGE, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(files: tuple[TextIO, ...], page: Path) -> None:
    runs: list[dict[str, Any]] = [json.load(file) for file in files]
    outcomes = {
        name: msgspec.convert(each, Outcome) for run in runs for name, each in run["measurements"].items()
    }
    machine = Machine(**runs[0]["machine"])
    caveats = " These are the rough figures of a short run." * any(run["short"] for run in runs)
    caveats += " Other work kept the machine busy, so times are too long." * (machine.load > machine.cores)
    lines = [
        f"Measured on {machine}.{caveats}\n",
        "| Measurement | Figure | Measured | Target | Verdict | From |",
        "|---|---|---|---|---|---|",
    ]
    for name, outcome in outcomes.items():
        for each in outcome.figures:
            if each.headline or each.met is not None:
                shown = verdict(each).replace("missed", "**missed**")
                cells = (f"`{name}`", each.name.strip(), measured(each), target(each), shown, each.basis)
                lines.append(f"| {' | '.join(cells)} |")
    page.write_text(_BLOCK.sub(lambda _: "\n".join(lines) + "\n\n", page.read_text()))
    page.with_suffix(".svg").write_text(plot({name: each.figures for name, each in outcomes.items()}))


if __name__ == "__main__":
    main()
