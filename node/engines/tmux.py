"""Starts an agent in a tmux terminal."""

from dataclasses import replace
from typing import Optional

from ...rules.link.checks import Check
from ...rules.link.launches import LaunchRecord, Resolve, Resolved
from ...rules.platform.system import output
from ...rules.refusal import Refusal
from ..launch import tmux
from ..launch.attempts import Attempt
from ..launch.resolve import Resolver
from ..layout import LaunchFolder
from .local import LocalEngine


class Tmux(LocalEngine):
    def resolve(self, op: Resolve, resolver: Resolver) -> Resolved:
        found = resolver.resolve(op)
        if not tmux.find(found.path):
            found = replace(found, path=op.path or resolver.path_with("tmux", found.workspace))
            if not tmux.find(found.path):
                raise tmux.missing()
        return found

    def spawn(self, launch: LaunchFolder, record: LaunchRecord, number: int, runner: list[str]) -> None:
        try:
            tmux.open_session(launch, record, number, runner)
        except Refusal:
            # A start that was cut short may have made the session.
            if not self.is_claimed(launch, number, 2):
                raise

    def screen(self, launch: LaunchFolder, record: LaunchRecord, attempt: Attempt) -> Optional[bytes]:
        return tmux.capture(record, attempt) if attempt.socket else None

    def terminal(
        self, launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, for_console: bool
    ) -> Optional[list[str]]:
        return tmux.attach_command(record, attempt, for_console) if attempt.socket else None

    def check(self, resolver: Resolver) -> list[Check]:
        program = tmux.find("") or tmux.find(resolver.path_with("tmux"))
        if version := program and output(program, "-V"):
            return [Check("tmux", "ok", f"{version} at {program}")]
        return [Check("tmux", "warning", "Agents here can have no terminal", tmux.missing().message)]


ENGINE = Tmux()
