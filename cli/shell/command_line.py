"""Splits command lines that no shell has read, and finds the command that they name."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import click

from ...rules.refusal import Refusal
from ...rules.roster import OWN_RUN
from ..main import runbus


def split(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield each command's words, unexpanded. An open quote or a final backslash continues the line."""
    pending = ""
    for line in lines:
        if not pending and line.lstrip().startswith("#"):
            continue
        pending += line.removesuffix("\n").removesuffix("\r")
        try:
            words = shlex.split(pending)
        except ValueError:
            continued = (len(pending) - len(pending.rstrip("\\"))) % 2
            pending = pending[:-1] if continued else pending + "\n"
            continue
        pending = ""
        if words := without_program(words):
            yield words
    if pending:
        raise Refusal(
            "usage",
            "A quotation or a final backslash is left open.",
            'Put text with a \' in "double quotes".',
        )


def without_program(words: list[str]) -> list[str]:
    """Drop a leading `runbus`, so that a line from a hint or the manual can be pasted as it is."""
    return words[1:] if words[:1] == ["runbus"] else words


def resolve(words: Sequence[str], root: click.Command = runbus) -> tuple[click.Command, int]:
    """Return the innermost command that the words name, and how many words it takes to name it."""
    command, depth = root, 0
    with suppress(click.UsageError):
        for position, word in enumerate(words, 1):
            if not isinstance(command, click.Group):
                break
            if inner := None if word.startswith("-") else command.get_command(click.Context(command), word):
                command, depth = inner, position
    return command, depth


def defaults_in_run(words: list[str], run: str | None) -> dict[str, Any]:
    """Return a click `default_map` that fills in `run` wherever the command takes one by default."""
    command, depth = resolve(words)
    defaults: dict[str, Any] = {
        str(each.name): run
        for each in command.params
        if run and ("--run" in each.opts or each.default == OWN_RUN)
    }
    for word in reversed(words[:depth]):
        defaults = {word: defaults}
    return defaults
