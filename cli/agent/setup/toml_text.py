"""Adds or removes one table in a user's TOML file. tomlkit would move or drop their keys and comments."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .json_text import Step


class TomlText:
    """A TOML file's text, edited in place. Methods raise ValueError if it has the wrong shape."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._value = _parse(text)

    def get(self, path: Sequence[Step]) -> Any:
        parent, name = map(str, path)
        table = self._value.get(parent, {})
        if table.__class__ is not dict:
            raise ValueError(f"{parent} must be a table")
        return table.get(name)

    def add(self, path: Sequence[Step], value: Any) -> None:
        """Append the table or, if its parent is an inline table, insert it there."""
        parent, name = map(str, path)
        lines = ["", f"[{parent}.{name}]", *(_entry(*each) for each in value.items()), ""]
        edits = [self.text + ("\r\n" if "\r\n" in self.text else "\n").join(lines)]
        siblings, entry = self._value.get(parent, {}), _entry(name, value)
        for opening in re.finditer(rf"""{parent}["']?\s*=\s*{{""", self.text):
            at = opening.end()
            edits.append(f"{self.text[:at]} {entry}{',' if siblings else ''}{self.text[at:]}")
        if not self._apply(edits, parent, {**siblings, name: value}):
            raise ValueError(f"{parent} is written in a way that only you can add to. Put in it: {entry}")

    def remove(self, path: Sequence[Step]) -> None:
        parent, name = map(str, path)
        siblings = {**self._value[parent]}
        entry = _entry(name, siblings.pop(name))
        # The table and its subtables, as far as the first line that is no `key = value`.
        table = rf"(?m)^\[{parent}\.{name}(\.\w+)*\].*\n?(^[\w\"].*\n?)*"
        edits = [re.sub(pattern, "", self.text) for pattern in (table, f" {re.escape(entry)},?")]
        if not self._apply(edits, parent, siblings):
            raise ValueError(f"[{parent}.{name}] is written in a way that only you can take out")

    def _apply(self, edits: list[str], parent: str, wanted: dict[str, Any]) -> bool:
        """Take the first text that makes `parent` `wanted` and changes nothing else. False if none does."""
        for text in edits:
            with suppress(ValueError):
                if {parent: {}, **(value := _parse(text))} == {**self._value, parent: wanted}:
                    self.text, self._value = text, value
                    return True
        return False


def _entry(key: str, value: Any) -> str:
    if value.__class__ is dict:
        return f"{key} = {{ {', '.join(_entry(*each) for each in value.items())} }}"
    return f"{key} = {json.dumps(value, ensure_ascii=False, default=str)}"


def _parse(text: str) -> dict[str, Any]:
    import tomllib  # setup runs only where runbus is installed, so on Python 3.11 or later

    return tomllib.loads(text.removeprefix("\ufeff"))
