"""What the helper needs of a way to start an agent."""

from abc import ABC, abstractmethod
from typing import Optional

from ...rules.link.checks import Check
from ...rules.link.launches import LaunchRecord, Resolve, Resolved
from ...rules.link.wire import ProcessState
from ..launch.attempts import Attempt
from ..launch.resolve import Resolver
from ..layout import LaunchFolder


class Engine(ABC):
    """Starts an agent's runner somewhere, says how it is, and ends it.

    The helper may be killed at any moment, and its successor repeats the call. `start` and `end` are never
    called at once for one agent. A failure is a `Refusal`, in the engine's own words and with a next step.
    """

    @abstractmethod
    def resolve(self, op: Resolve, resolver: Resolver) -> Resolved:
        """Find the program and workspace, or refuse the launch before anything is recorded."""

    @abstractmethod
    def start(self, launch: LaunchFolder, record: LaunchRecord, number: int) -> None:
        """Begin this attempt, unless that was done. Afterwards `process` reports it.

        A refusal means that it does not run, and ends the attempt.
        """

    @abstractmethod
    def process(self, launch: LaunchFolder) -> ProcessState:
        """Return the state of the latest attempt. Each exchange asks, so this must not be slow."""

    @abstractmethod
    def end(self, launch: LaunchFolder, record: LaunchRecord, last: Optional[int] = None) -> None:
        """End all that the attempts up to `last` left, or all attempts. Refuse unless it is gone."""

    @abstractmethod
    def fail(self, launch: LaunchFolder, number: int, why: str) -> None:
        """Record that this attempt could not begin, and shut out a runner that is merely late."""

    def screen(self, launch: LaunchFolder, record: LaunchRecord, attempt: Attempt) -> Optional[bytes]:
        """Return a running agent's terminal as text. With None, its log has the last saved screen."""
        return None

    def terminal(
        self, launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, for_console: bool
    ) -> Optional[list[str]]:
        """Return the command that attaches to a running agent's terminal, if it has one."""
        return None

    def check(self, resolver: Resolver) -> list[Check]:
        """Return what `runbus doctor` says of this engine without starting anything."""
        return []
