"""Prints for the operator's commands, as text or JSON, with control characters escaped."""

import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
Line = list[Paint]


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
    write("".join(_painted(_on_one_line(part)) for part in parts), err=err)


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
    cells = [[_on_one_line(cell or "") for cell in line] for line in lines]
    *columns, last = (it for it in zip(*cells, strict=True) if any(cell.text for cell in it[1:]))
    widths = [max(cell_width(cell.text) for cell in column) + _GAP for column in columns]
    room = None
    if screen := screen_width():
        longest_word = max(cell_width(word) for cell in last for word in cell.text.split(" "))
        room = max(screen - sum(widths), longest_word, NARROWEST_PROSE)
    drawn: list[str] = []
    for *first, end in zip(*columns, last, strict=True):
        start = "".join(
            _painted(cell) + " " * (width - cell_width(cell.text))
            for cell, width in zip(first, widths, strict=True)
        )
        for row in wrapped([end], room) if room else [[end]]:
            drawn.append((start + "".join(map(_painted, row))).rstrip())
            start = " " * sum(widths)
    write("\n".join(drawn))


def cell_width(text: str) -> int:
    """Return how many columns of a terminal a printable text fills."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """Break a line at spaces, so that no word or address is cut."""
    if sum(cell_width(each.text) for each in line) <= width:
        yield line
        return
    row: Line = []
    used = 0
    for text, style in line:
        for word in re.findall(r"[^ ]+ *| +", text):
            if row and row[-1].text.endswith(" ") and used + cell_width(word.rstrip()) > width:
                yield [*row[:-1], Paint(row[-1].text.rstrip(), row[-1].style)]
                row, used = [], 0
            used += cell_width(word)
            row.append(Paint(row.pop().text + word if row and row[-1].style == style else word, style))
    yield row


def _on_one_line(part: Part) -> Paint:
    text, style = (part, "") if isinstance(part, str) else part
    return Paint(printable(text).replace("\n", "\\n").replace("\t", " "), style)


def _painted(safe: Paint) -> str:
    text, style = safe
    options: dict[str, Any] = {}
    for word in style.split():
        if word in _EFFECTS:
            options[word] = True
        elif word.removeprefix("on-") in _COLOURS:
            options["bg" if word.startswith("on-") else "fg"] = word.removeprefix("on-")
    return click.style(text, **options) if options and text else text


def screen_width() -> int | None:
    if not sys.stdout.isatty():
        return None
    from shutil import get_terminal_size

    return get_terminal_size().columns
