"""Prints other people's text with its formatting at a terminal, and as it is written anywhere else."""

import re
from collections.abc import Iterator

from ...rules.formatted.nodes import Node, Tree, is_plain
from ...rules.text.wrapper import printable
from .output import INDENT, NARROWEST_PROSE, Paint, passage, say, screen_width

Line = list[Paint]

_DIFF_STYLES = {"file": "bold", "hunk": "cyan", "added": "green", "removed": "red"}


def show_formatted(text: str, style: str = "", *, name: str = "") -> None:
    """Print a text, after its `name` if it has one. Lines are indented, so none can pass for a heading."""
    width = screen_width()
    if not width or is_plain(text):
        passage(f"{name}: {text}" if name else text, style)
        return
    from ...rules.formatted.trees import of_text

    if name:
        passage(f"{name}:", style)
    width = max(width - len(INDENT), NARROWEST_PROSE)
    for line in _blocks(of_text(text), width):
        for row in _wrapped(line, width):  # the terminal would go on at its left edge
            say(INDENT, *row)


def _blocks(tree: Tree, width: int, *, spaced: bool = True) -> Iterator[Line]:
    for index, node in enumerate(_nodes(tree)):
        if index and spaced:
            yield []
        yield from _block(node, max(width, NARROWEST_PROSE))


def _block(node: Node, width: int) -> Iterator[Line]:
    children = node["children"]
    match node["kind"]:
        case "block" | "diff":
            yield from _lines(children)
        case "quote":
            yield from ([Paint("\u2502 ", "dim"), *line] for line in _blocks(children, width - 2))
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
                yield from _wrapped(line, width)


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
    from rich.cells import cell_len

    return sum(cell_len(each.text) for each in line)


def _wrapped(line: Line, width: int) -> Iterator[Line]:
    """Break a line at spaces, so that no word or address is cut."""
    row: Line = []
    used = 0
    for text, style in line:
        for word in re.findall(r"[^ ]+ *| +", text):
            if row and row[-1].text.endswith(" ") and used + _width([Paint(word.rstrip(), "")]) > width:
                yield [*row[:-1], Paint(row[-1].text.rstrip(), row[-1].style)]
                row, used = [], 0
            used += _width([Paint(word, "")])
            row.append(Paint(row.pop().text + word if row and row[-1].style == style else word, style))
    yield row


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
