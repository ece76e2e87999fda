"""The figures, beside their targets and the machine that gave them."""

import os
import platform
import re
import sqlite3
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
from rich import box
from rich.table import Table
from rich.text import Text

from .registry import Figure, Outcome, number


@dataclass(frozen=True)
class Machine:
    """`filesystem` holds the database and the spools. `load` is the average just before measuring."""

    cpu: str
    cores: int
    memory_gb: float
    system: str
    filesystem: str
    python: str
    sqlite: str
    load: float

    def __str__(self) -> str:
        return (
            f"{self.cpu}, {self.cores} cores, {self.memory_gb} GB, {self.system}, {self.filesystem}, "
            f"Python {self.python}, SQLite {self.sqlite}, load {self.load} at the start"
        )


def this_machine() -> Machine:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    scratch = Path(tempfile.gettempdir()).resolve()
    mounts = [each for each in psutil.disk_partitions(all=True) if scratch.is_relative_to(each.mountpoint)]
    return Machine(
        cpu=cpu,
        cores=os.cpu_count() or 1,
        memory_gb=round(psutil.virtual_memory().total / 2**30, 1),
        system=f"{platform.system()} {platform.release()}",
        filesystem=max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype,
        python=platform.python_version(),
        sqlite=sqlite3.sqlite_version,
        load=round(os.getloadavg()[0], 2),
    )


def table(name: str, outcome: Outcome) -> Table:
    raised = ", ".join(f"{limit} to {value:,}" for limit, value in outcome.raised.items()) or "none"
    shown = Table(
        title=f"{name}: {outcome.work}",
        caption=f"All {outcome.exactly_once:,} messages arrived exactly once. Limits raised: {raised}.",
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        expand=True,
    )
    for heading in ("figure", "measured", "target", "", "from"):
        shown.add_column(heading, no_wrap=heading not in ("figure", "from"))
    for figure in outcome.figures:
        colour = "green" if figure.met else "red"
        shown.add_row(
            figure.name, measured(figure), target(figure), Text(verdict(figure), colour), figure.basis
        )
    return shown


def document(outcome: Outcome) -> dict[str, Any]:
    return asdict(outcome) | {"figures": [asdict(each) | {"met": each.met} for each in outcome.figures]}


def measured(figure: Figure) -> str:
    return f"{number(figure.value)} {figure.unit}".strip()


def target(figure: Figure) -> str:
    if figure.at_most is not None:
        return f"at most {figure.at_most:,g}"
    return "" if figure.at_least is None else f"at least {figure.at_least:,g}"


def verdict(figure: Figure) -> str:
    return {True: "met", False: "missed", None: ""}[figure.met]
