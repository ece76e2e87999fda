"""Edits one entry of a user's JSON file, and leaves every other character, comments too, as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Union

Step = Union[str, int]

_STRING = r'"(?:[^"\\]|\\.)*"'
_DECODER = json.JSONDecoder()


class _Item(NamedTuple):
    """Where an object's member or a list's item lies in the text. A member starts at its name."""

    name: Step
    start: int
    value: int
    end: int


class JsonText:
    """A JSON file's text, edited in place. Methods raise ValueError if it has the wrong shape."""

    def __init__(self, text: str, *, comments: bool = False, trailing_commas: bool = False) -> None:
        self._allowed = comments, trailing_commas
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._set_text(text)

    def get(self, path: Sequence[Step]) -> Any:
        value = self._value
        for depth, step in enumerate(path):
            kind = list if isinstance(step, int) else dict
            if value.__class__ is not kind:
                where = ".".join(map(str, path[:depth])) or "the file"
                raise ValueError(f"{where} must be a JSON {'list' if kind is list else 'object'}")
            if step not in (range(len(value)) if kind is list else value):
                return None
            value = value[step]
        return value

    def add(self, path: Sequence[Step], value: object) -> None:
        """Add a member or, if the last step is a number, append to a list. Missing parents are created."""
        if not self._bare.strip():
            after_comment = self._newline * ("/" in self.text)
            self._set_text(f"{self.text}{after_comment}{{}}{self._newline}")
        *parent, name = path
        if self.get(parent) is None and parent:
            self.add(parent, [value] if isinstance(name, int) else {name: value})
            return
        items, closer = self._items(parent)
        if any(item.name == name for item in items if isinstance(name, str)):
            raise ValueError(f"{'.'.join(map(str, path))} is null")
        unit = found[1] if (found := re.search(r'\n([ \t]+)"', self._bare)) else "  "
        outer = self._newline + unit * len(parent)
        lead = "" if isinstance(name, int) else f"{json.dumps(name)}: "
        entry = f"\n{lead}{json.dumps(value, indent=unit)}".replace("\n", outer + unit)
        at = len(self.text[:closer].rstrip())
        tail = "" if "\n" in self.text[at:closer] else outer
        text = self.text[:at] + entry + tail + self.text[at:]
        if items and "," not in self._uncommented[items[-1].end : closer]:
            text = f"{text[: items[-1].end]},{text[items[-1].end :]}"
        self._set_text(text)

    def remove(self, path: Sequence[Step]) -> None:
        items, closer = self._items(path[:-1])
        at = next(at for at, item in enumerate(items) if item.name == path[-1])
        start, end = len(self.text[: items[at].start].rstrip()), items[at].end
        if not re.match(",?\r?\n", self.text[end:]):
            start = items[at].start  # the line break before it may be what ends a comment
        text = list(self.text)
        comma = self._uncommented.find(",", end, closer if at == len(items) - 1 else items[at + 1].start)
        if comma < 0 and at:
            comma = self._uncommented.find(",", items[at - 1].end)
        if comma >= 0:
            text[comma] = ""
        self._set_text("".join(text[:start] + text[end:]))

    def _set_text(self, text: str) -> None:
        """Parse `text`, with comments and trailing commas blanked out so that positions stay the same."""
        self.text = text
        comments, trailing_commas = self._allowed
        self._uncommented = _blank(r"\A\ufeff" + r"|//[^\r\n]*|/\*.*?\*/" * comments, self.text)
        self._bare = _blank(r",(?=\s*[]}])", self._uncommented) if trailing_commas else self._uncommented
        self._value: Any = json.loads(self._bare if self._bare.strip() else "{}", object_pairs_hook=_unique)

    def _items(self, path: Sequence[Step]) -> tuple[list[_Item], int]:
        """Return the items of the container at `path`, and the position of its closing bracket."""
        if path:
            at = next(item.value for item in self._items(path[:-1])[0] if item.name == path[-1])
        else:
            at = self._skip(0)
        items: list[_Item] = []
        is_object, at = self._bare[at] == "{", self._skip(at + 1)
        while self._bare[at] not in "]}":
            name, value = _DECODER.raw_decode(self._bare, at) if is_object else (len(items), at)
            value = self._skip(value)
            items.append(_Item(name, at, value, _DECODER.raw_decode(self._bare, value)[1]))
            at = self._skip(items[-1].end)
        return items, at

    def _skip(self, at: int) -> int:
        return len(self._bare) - len(self._bare[at:].lstrip(" \t\r\n,:"))


def _blank(pattern: str, text: str) -> str:
    def blank(match: "re.Match[str]") -> str:
        return match[1] or re.sub("[^\n]", " ", match[0])

    return re.sub(f"({_STRING})|{pattern}", blank, text, flags=re.DOTALL)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f"{json.dumps(next(name for name in names if names.count(name) > 1))} appears twice")
    return dict(pairs)
