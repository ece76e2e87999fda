"""Adds or removes one table in a user's TOML file. tomlkit would move or drop their keys and comments."""

import json
import re
from collections.abc import Sequence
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
        lines = ["", f"[{'.'.join(map(str, path))}]"]
        for name, each in value.items():
            fields = {f"{name}.{inner}": each[inner] for inner in each} if name == "env" else {name: each}
            lines += (f"{key} = {json.dumps(fields[key], ensure_ascii=False)}" for key in fields)
        text = self.text + ("\r\n" if "\r\n" in self.text else "\n").join([*lines, ""])
        self.text, self._value = text, _parse(text)

    def remove(self, path: Sequence[Step]) -> None:
        parent, name = map(str, path)
        # The table and its subtables, as far as the first line that is no `key = value`.
        text = re.sub(rf"(?m)^\[{parent}\.{name}(\.\w+)*\].*\n?(^[\w\"].*\n?)*", "", self.text)
        value, wanted = _parse(text), {**self._value[parent]}
        del wanted[name]
        if {parent: {}, **value} != {**self._value, parent: wanted}:
            raise ValueError(f"[{parent}.{name}] is written in a way that only you can take out")
        self.text, self._value = text, value


def _parse(text: str) -> dict[str, Any]:
    import tomllib  # setup runs only where runbus is installed, so on Python 3.11 or later

    return tomllib.loads(text.removeprefix("\ufeff"))
