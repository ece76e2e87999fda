"""Turns a terminal's bytes into rows of styled text. Whatever else the bytes ask for is dropped."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyte
from pyte.screens import Char, Margins

from ...rules.refusal import Refusal

# tmux sends such a terminal only sequences that pyte, with the additions below, knows.
TERM = "screen-256color"
_MAX_CELL_CHARACTERS = 8
_MAX_BYTES_WITHOUT_TEXT = 2**18
_STYLES = {
    "bold": "bold",
    "blink": "dim",
    "italics": "italic",
    "underscore": "underline",
    "strikethrough": "struck",
    "reverse": "reverse",
}
_MARKS_PASTES = 2004 << 5  # as pyte stores a private mode
_REDRAWING_MODES = (3, 5)  # 132 columns, and reverse video. Each touches every cell, and tmux sets neither.
_DIM, _BLINK, _NORMAL, _STEADY = 2, 5, 22, 25


@dataclass(frozen=True)
class Span:
    """Text that fills `cells` columns. A colour is a name such as `brightred`, six hex digits, or None."""

    text: str
    cells: int
    colour: str | None
    background: str | None
    styles: list[str]


class _Screen(pyte.Screen):
    """Adds what tmux uses and pyte lacks, and bounds what a faulty node could make costly."""

    bytes_without_text = 0

    def draw(self, data: str) -> None:
        self.bytes_without_text = 0
        super().draw(data)

    def select_graphic_rendition(self, *attrs: int, **_: Any) -> None:
        """Keep dim text, for which pyte has no attribute, under `blink`."""
        codes, kept = list(attrs), list[int]()
        while codes:
            length = (3 if codes[1:2] == [5] else 5) if codes[0] in (38, 48) else 1
            group, codes = codes[:length], codes[length:]
            kept += {_DIM: [_BLINK], _BLINK: [], _NORMAL: [_NORMAL, _STEADY]}.get(group[0], group)
        if kept or not attrs:
            super().select_graphic_rendition(*kept)

    def delete_lines(self, count: int | None = None) -> None:
        for y in range(self.lines):  # pyte moves no row that was never written, and leaves the old one there
            self.buffer[y]
        super().delete_lines(count)

    def scroll_up(self, count: int = 1, *_: int, **__: Any) -> None:
        self._scroll(count, self.delete_lines)

    def scroll_down(self, count: int = 1, *_: int, **__: Any) -> None:
        self._scroll(count, self.insert_lines)

    def _scroll(self, count: int, move: Any) -> None:
        place = self.cursor.x, self.cursor.y
        self.cursor.y = (self.margins or Margins(0, 0)).top
        move(count)
        self.cursor.x, self.cursor.y = place

    def save_cursor(self) -> None:
        self.savepoints.clear()
        super().save_cursor()

    def set_mode(self, *modes: int, **kind: Any) -> None:
        super().set_mode(*(each for each in modes if each not in _REDRAWING_MODES), **kind)

    def reset_mode(self, *modes: int, **kind: Any) -> None:
        super().reset_mode(*(each for each in modes if each not in _REDRAWING_MODES), **kind)

    def alignment_display(self) -> None:
        pass


class _Stream(pyte.ByteStream):
    csi = pyte.ByteStream.csi | {"S": "scroll_up", "T": "scroll_down"}
    events = pyte.ByteStream.events | {"scroll_up", "scroll_down"}


class Emulator:
    def __init__(self, columns: int, rows: int) -> None:
        self._screen = _Screen(columns, rows)
        self._stream = _Stream(self._screen)
        self._cursor: tuple[int, int] | None = None

    @property
    def height(self) -> int:
        return self._screen.lines

    def feed(self, data: bytes) -> None:
        self._screen.bytes_without_text += len(data)
        try:
            self._stream.feed(data)
        except (TypeError, ValueError, LookupError, AssertionError, UnboundLocalError):
            raise _unreadable() from None
        if self._screen.bytes_without_text > _MAX_BYTES_WITHOUT_TEXT:
            raise _unreadable()

    def resize(self, columns: int, rows: int) -> None:
        self._screen.resize(rows, columns)

    def as_paste(self, text: str) -> str:
        """Return what a terminal sends for a paste, less the control characters with which it could type."""
        text = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", "", re.sub(r"\r?\n", "\r", text))
        return f"\x1b[200~{text}\x1b[201~" if _MARKS_PASTES in self._screen.mode else text

    def take_changes(self) -> dict[int, list[Span]]:
        """Return the rows that have changed since the last call, by their number from 0."""
        screen, before = self._screen, self._cursor
        x, y = min(screen.cursor.x, screen.columns - 1), screen.cursor.y
        self._cursor = None if screen.cursor.hidden else (x, y)
        if self._cursor != before:
            screen.dirty.update(each[1] for each in (before, self._cursor) if each)
        changes = {y: self._spans(y) for y in screen.dirty if y < screen.lines}
        screen.dirty.clear()
        return changes

    def _spans(self, y: int) -> list[Span]:
        line = self._screen.buffer[y]
        cells = [line[x] for x in range(self._screen.columns)]

        def look(x: int) -> tuple[object, ...]:
            # A glyph from another font may have any width, so it gets a span to itself.
            is_alone = not (cells[x].data.isascii() or "\u2500" <= cells[x].data <= "\u259f")
            return cells[x][1:], self._cursor == (x, y), x if is_alone else None

        # The second half of a wide character is an empty cell.
        starts = [x for x, cell in enumerate(cells) if cell.data or not x or cells[x - 1].data.isascii()]
        groups = [list(group) for _, group in groupby(starts, look)]
        ends = [group[0] for group in groups[1:]] + [len(cells)]
        spans: list[Span] = []
        for group, end in zip(groups, ends, strict=True):
            for x in group:
                if len(cells[x].data) > _MAX_CELL_CHARACTERS:
                    line[x] = cells[x] = cells[x]._replace(data=cells[x].data[:_MAX_CELL_CHARACTERS])
            text = "".join(cells[x].data or " " for x in group)
            spans.append(_span(text, end - group[0], cells[group[0]], self._cursor == (group[0], y)))
        return spans


def _span(text: str, cells: int, look: Char, has_cursor: bool) -> Span:
    styles = [name for field, name in _STYLES.items() if getattr(look, field)] + ["cursor"] * has_cursor
    return Span(text, cells, _colour(look.fg), _colour(look.bg), styles)


def _colour(name: str) -> str | None:
    # pyte calls yellow brown, and misspells one background.
    return None if name == "default" else name.replace("brown", "yellow").replace("bfight", "bright")


def _unreadable() -> Refusal:
    return Refusal(
        "no-terminal",
        "The node sent terminal output that the hub cannot read.",
        "Use `runbus agent terminal AGENT`.",
    )
