"""Plans all of `setup`'s changes before it makes any, so that a refusal leaves every file alone."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Optional

from ....node.adapters.adapter import SERVER
from ....node.adapters.hooks import hook_group
from ....rules.refusal import Refusal
from .json_text import Step
from .runtimes import PLUGIN_MARK, RuntimeSetup, SettingsFile, Text


def read_text(path: str) -> Optional[str]:
    with refusing_errors(path):
        if not os.path.lexists(path):
            return None
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()


@contextmanager
def refusing_errors(path: str) -> Generator[None, None, None]:
    """Turn a failure to read, parse or write into a `bad-settings` refusal that names `path`."""
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "strerror", error)
        raise Refusal(
            "bad-settings", f"{path} cannot be changed: {cause}.", "Mend it and try again."
        ) from None


class SettingsPlan:
    """The planned changes. `files` holds each new text, or None to delete; `commands` run afterwards."""

    def __init__(self, runtime: RuntimeSetup) -> None:
        self.runtime = runtime
        self.files: dict[str, Optional[str]] = {}
        self.commands: list[list[str]] = []
        self.changes: list[str] = []

    def add_server(self) -> None:
        runtime, place = self.runtime, [self.runtime.section, SERVER]
        with self._editing(runtime.servers) as text:
            found = text.get(place)
            if found is not None and not _is_our_server(found):
                raise ValueError(f"it has another MCP server named {SERVER}")
            if found and all(found.get(name) == value for name, value in runtime.server.items()):
                return
        self.remove_server()
        if not self._run(runtime.add):
            self._add(runtime.servers, place, runtime.server)

    def remove_server(self) -> None:
        runtime, place = self.runtime, [self.runtime.section, SERVER]
        with self._editing(runtime.servers) as text:
            if not _is_our_server(text.get(place)) or self._run(runtime.remove):
                return
        self._remove(runtime.servers, place)

    def set_hooks(self, command: Optional[str]) -> None:
        """Make `command` our only hook for each event. None removes our hooks."""
        settings = self.runtime.hooks
        if not settings:
            return
        for event in self.runtime.events:
            with self._editing(settings) as text:
                ours = list(_our_hooks(text, event))
                if [text.get([*place, "command"]) for place in ours] == [command]:
                    continue
            for place in reversed(ours):
                self._remove(settings, place)
            if command:
                group = hook_group(event, command, timeout=self.runtime.timeout)
                self._add(settings, ["hooks", event, -1], group)

    def set_permission(self, *, wanted: bool) -> None:
        """Add or remove the rule that lets the runtime read the files that it receives."""
        settings, rule, place = self.runtime.hooks, self.runtime.permission, ["permissions", "allow"]
        if not (settings and rule):
            return
        with self._editing(settings) as text:
            found = [at for at in _indexes(text, [*place]) if text.get([*place, at]) == rule]
        if wanted and not found:
            self._add(settings, [*place, -1], rule)
        for at in () if wanted else reversed(found):
            self._remove(settings, [*place, at])

    def set_plugin(self, *, wanted: bool) -> None:
        if not self.runtime.plugin:
            return
        path, text = self.runtime.plugin
        found = read_text(path)
        if found is not None and not found.startswith(PLUGIN_MARK):
            if wanted:
                raise Refusal(
                    "bad-settings", f"{path} was not written by runbus.", "Rename it and try again."
                )
        elif found != (text if wanted else None):
            self.files[path] = text if wanted else None
            self.changes.append(f"{path}: {'write' if wanted else 'delete'} the plugin that gives notices")

    def _run(self, command: Optional[list[str]]) -> bool:
        """Plan to run the runtime's own command. Return False if it has none, or is not on PATH."""
        if not (command and shutil.which(command[0])):
            return False
        self.commands.append(command)
        self.changes.append(f"{self.runtime.servers.path}: run {shlex.join(command)}")
        return True

    def _add(self, settings: SettingsFile, place: Sequence[Step], value: object) -> None:
        with self._editing(settings) as text:
            text.add(place, value)
        self.changes.append(f"{settings.path}: add {_dotted(place)} {json.dumps(value)}")

    def _remove(self, settings: SettingsFile, place: Sequence[Step]) -> None:
        with self._editing(settings) as text:
            # A group of hooks, or an event, that holds nothing else goes with it.
            group = 3
            if len(place) > group and len(text.get(place[:-1])) == 1:
                place = place[:group] if len(text.get(place[:2])) > 1 else place[:2]
            text.remove(place)
        self.changes.append(f"{settings.path}: remove runbus's entry from {_dotted(place[:2])}")

    @contextmanager
    def _editing(self, settings: SettingsFile) -> Generator[Text, None, None]:
        before = self.files.get(settings.path) or read_text(settings.path) or ""
        with refusing_errors(settings.path):
            text = settings.read(before)
            yield text
        if text.text != before:
            self.files[settings.path] = text.text


def _is_our_server(server: Any) -> bool:
    return hasattr(server, "get") and "runbus-agent" in json.dumps(
        [server.get("command"), server.get("args")]
    )


def _our_hooks(text: Text, event: str) -> Iterator[list[Step]]:
    for group in _indexes(text, ["hooks", event]):
        for hook in _indexes(text, ["hooks", event, group, "hooks"]):
            place: list[Step] = ["hooks", event, group, "hooks", hook]
            if re.search("runbus-agent'? notice --format", str(text.get([*place, "command"]))):
                yield place


def _indexes(text: Text, place: list[Step]) -> range:
    text.get([*place, 0])  # refuses anything but a list
    return range(len(text.get(place) or ()))


def _dotted(place: Sequence[Step]) -> str:
    return ".".join(step for step in place if isinstance(step, str))
