"""Prints for the operator's commands, as text or JSON, with control characters escaped."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import click

from ...rules.shapes import encode
from ...rules.text.wrapper import printable

T = TypeVar("T")

INDENT = "    "
_GAP = 2
_COLOURS = ("red", "green", "yellow", "blue", "magenta", "cyan")
_EFFECTS = ("bold", "dim", "italic", "underline", "strikethrough")
NARROWEST_PROSE = 30


@dataclass
class Format:
    json: bool = False


class Unwritable(Exception):
    """Output cannot be written. It is no `Refusal`, since --json would print that to the same stream."""


class Paint(NamedTuple):
    """Text with a style: words such as a colour, `on-` and a colour, `bold` or `dim`."""

    text: str
    style: str


Part = str | Paint


def wants_json() -> bool:
    return click.get_current_context().ensure_object(Format).json


def write(text: str | bytes, *, err: bool = False, nl: bool = True) -> None:
    """Print text without escaping it. Use this only for text that is already safe."""
    try:
        click.echo(text, err=err, nl=nl, color=False if os.environ.get("NO_COLOR") else None)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Unwritable(error.strerror) from None


def emit(document: object) -> None:
    """Print one line of JSON."""
    write(encode(document).decode())


def printed_json(result: object) -> bool:
    """With --json, print a command's result as one line. Return False if it is still to be shown as text."""
    if wanted := wants_json():
        emit(result)
    return wanted


def show(result: T, render: Callable[[T], object]) -> None:
    """Print a command's result: as JSON with --json, or else through `render`."""
    if not printed_json(result):
        render(result)


def say(*parts: Part, err: bool = False) -> None:
    """Print exactly one line, whatever the parts hold."""
    write("".join(map(_styled, parts)), err=err)


def passage(text: str, style: str = "", *, indent: str = INDENT, err: bool = False) -> None:
    """Print several lines, all indented, so that none can pass for a heading."""
    width = None if err else screen_width()
    for line in printable(text).expandtabs(4).rstrip("\n").split("\n"):
        folded = [line]
        if width and len(indent + line) > width:
            available = max(width - len(indent), NARROWEST_PROSE)
            folded = textwrap.wrap(line, available, break_long_words=False, break_on_hyphens=False)
        for each in folded:
            say(indent, Paint(each, style), err=err)


def hint(text: str) -> None:
    """Print a next step. It goes to stderr, so a pipe gets only the result."""
    say(Paint(text, "dim"), err=True)


def complain(message: str) -> None:
    """Print an error message to stderr."""
    first, _, rest = message.partition("\n")
    say(Paint("runbus: ", "red"), first, err=True)
    if rest:
        passage(rest, indent="  ", err=True)


def facts(rows: Mapping[str, Part | None]) -> None:
    """Print names and values in two columns, leaving out rows with no value."""
    width = max(map(len, rows)) + _GAP
    for name, value in rows.items():
        if value:
            say("  ", Paint(name.ljust(width), "dim"), value)


def table(headings: Sequence[str], rows: Iterable[Sequence[Part | None]], *, empty: str) -> None:
    """Print a table without its empty columns. Only the last wraps, between words, so no id is cut."""
    lines = [[Paint(heading.upper(), "dim") for heading in headings], *rows]
    if len(lines) == 1:
        say(empty)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text.from_ansi(_styled(cell or "")) for cell in line] for line in lines]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:])]
    widths = [max(cell.cell_len for cell in column) for column in columns]
    if screen := screen_width():
        longest_word = max(Text(word).cell_len for cell in columns[-1] for word in cell.plain.split(" "))
        available = screen - sum(widths[:-1]) - _GAP * len(widths[:-1])
        widths[-1] = min(widths[-1], max(available, longest_word, NARROWEST_PROSE))
    grid = Table.grid()
    for width in widths[:-1]:
        grid.add_column(width=width + _GAP)
    grid.add_column(width=widths[-1])
    for line in zip(*columns, strict=True):
        grid.add_row(*line)
    console = Console(width=sum(widths) + _GAP * len(widths), height=1, color_system="standard")
    with console.capture() as drawn:
        console.print(grid)
    write("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def _styled(part: Part) -> str:
    text, style = (part, "") if isinstance(part, str) else part
    text = printable(text).replace("\n", "\\n").replace("\t", " ")
    options: dict[str, Any] = {}
    for word in style.split():
        if word in _EFFECTS:
            options[word] = True
        elif word.removeprefix("on-") in _COLOURS:
            options["bg" if word.startswith("on-") else "fg"] = word.removeprefix("on-")
    return click.style(text, **options) if options else text


def screen_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None
