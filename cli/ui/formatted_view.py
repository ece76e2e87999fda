"""Prints other people's text with its formatting at a terminal, and as it is written anywhere else."""

import re
from collections.abc import Iterator
from itertools import count

from ...rules.formatted.nodes import Node, Tree, is_plain
from ...rules.text.wrapper import printable
from .output import INDENT, NARROWEST_PROSE, Line, Paint, cell_width, passage, say, screen_width, wrapped

QUOTE_MARK = "\u2502 "

# A line that a program has filled to its terminal's width: a banner, a rule, or progress.
_FILLED = re.compile(r"([-=_!*])(\1\1| \1).*\1 ?$|.* \[ *\d+%\]$")
_FILLING = re.compile(r"([-=_!* ])\1{3,}|(_ ){4,}")
_DIFF_STYLES = {"file": "bold", "hunk": "cyan", "added": "green", "removed": "red"}


def show_formatted(text: str, style: str = "", *, name: str = "", quoted: bool = False) -> None:
    """Print a text, after its `name` if it has one. Lines are indented, so none can pass for a heading.

    At a terminal, each line of a `quoted` text also begins with a mark.
    """
    width = screen_width()
    if not width or (is_plain(text) and not quoted):
        passage(f"{name}: {text}" if name else text, style)
        return
    from ...rules.formatted.trees import of_text

    if name:
        passage(f"{name}:", style)
    indent = INDENT + QUOTE_MARK * quoted
    width = max(width - len(indent), NARROWEST_PROSE)
    for line in _blocks(of_text(text), width):
        for row in wrapped(line, width):  # the terminal would go on at its left edge
            say(indent, *row)


def _blocks(tree: Tree, width: int, *, spaced: bool = True) -> Iterator[Line]:
    for index, node in enumerate(_nodes(tree)):
        if index and spaced:
            yield []
        yield from _block(node, max(width, NARROWEST_PROSE))


def _block(node: Node, width: int) -> Iterator[Line]:
    children = node["children"]
    match node["kind"]:
        case "block":
            yield from (_narrowed(line, width) for line in _lines(children))
        case "diff":
            yield from _lines(children)
        case "quote":
            yield from ([Paint(QUOTE_MARK, "dim"), *line] for line in _blocks(children, width - 2))
        case "list":
            yield from _blocks(children, width, spaced=False)
        case "item":
            marker = node.get("text", "") + " "
            for index, line in enumerate([*_blocks(children, width - len(marker), spaced=False)] or [[]]):
                yield [Paint(" " * len(marker) if index else marker, ""), *line]
        case "table":
            yield from _table(children)
        case "rule":
            yield [Paint("\u2500" * width, "dim")]
        case kind:
            for line in _lines(children, "bold" if kind == "heading" else ""):
                yield from wrapped(line, width)


def _nodes(tree: Tree) -> list[Node]:
    return [each for each in tree if not isinstance(each, str)]


def _pieces(tree: Tree, style: str) -> Iterator[Paint]:
    for each in tree:
        if isinstance(each, str):
            yield Paint(printable(each), style)
            continue
        own = {"code": "cyan", "link": "underline"}.get(each["kind"]) or each.get("style", "")
        yield from _pieces(each["children"], f"{style} {_DIFF_STYLES.get(own, own)}".strip())
        if each["kind"] == "link" and each["children"] != [address := each.get("text")]:
            yield Paint(f" ({address})", "dim")


def _lines(tree: Tree, style: str = "") -> list[Line]:
    lines: list[Line] = [[]]
    column = 0
    for text, own in _pieces(tree, style):
        for index, part in enumerate(text.split("\n")):
            if index:
                lines.append([])
                column = 0
            if part:
                part = (" " * (column % 4) + part).expandtabs(4)[column % 4 :]
                lines[-1].append(Paint(part, own))
                column += len(part)
    return lines if lines[-1] else lines[:-1]


def _width(line: Line) -> int:
    return sum(cell_width(each.text) for each in line)


def _narrowed(line: Line, width: int) -> Line:
    """Take filling out of a line that is too wide only because of it."""
    text = "".join(each.text for each in line)
    if len(text) <= width or not _FILLED.match(text):
        return line
    excess, dropped = _width(line) - width, set[int]()
    runs = sorted(_FILLING.finditer(text), key=lambda run: len(run[0]))
    for index, run in enumerate(runs):
        share = min(excess // (len(runs) - index), len(run[0]) - 3)
        dropped.update(range(run.end() - share, run.end()))
        excess -= share
    if excess:
        return line
    places = count()
    return [Paint("".join(it for it in part if next(places) not in dropped), style) for part, style in line]


def _table(rows: Tree) -> Iterator[Line]:
    cells = [_nodes(row["children"]) for row in _nodes(rows)]
    texts = [[[piece for line in _lines([cell]) for piece in line] for cell in row] for row in cells]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    for row, row_texts in zip(cells, texts, strict=True):
        line: Line = []
        for cell, text, width in zip(row, row_texts, widths, strict=True):
            room = width - _width(text)
            before = room if "right" in cell.get("style", "") else 0
            line += [Paint(" " * before, ""), *text, Paint(" " * (room - before + 2), "")]
        yield line[:-1]
