"""What the engines share whose runner is a process of the helper's own host."""

from abc import abstractmethod
from typing import Optional

from ...rules.link.launches import LaunchRecord, Resolve, Resolved
from ...rules.link.wire import ProcessState
from ...rules.refusal import Refusal
from ..launch import attempts, tmux
from ..launch.polling import wait_until
from ..launch.processes import end_all
from ..launch.resolve import Resolver
from ..launch.shim import python_command
from ..layout import LaunchFolder
from .engine import Engine

START_SECONDS = 10


class LocalEngine(Engine):
    """The runner's claim of its attempt keeps a repeated start from running the command twice."""

    @abstractmethod
    def spawn(self, launch: LaunchFolder, record: LaunchRecord, number: int, runner: list[str]) -> None:
        """Run the `runner` command so that it outlives the helper."""

    def resolve(self, op: Resolve, resolver: Resolver) -> Resolved:
        return resolver.resolve(op)

    def start(self, launch: LaunchFolder, record: LaunchRecord, number: int) -> None:
        earlier = attempts.latest(launch)
        if earlier and earlier.state != "exited":
            self.end(launch, record)  # its runner vanished, and the command may have outlived it
        self.spawn(launch, record, number, python_command("node.runner", launch.spool.path, number))
        if not self.is_claimed(launch, number, START_SECONDS):
            raise Refusal(
                "timeout",
                f"Its runner did not start within {START_SECONDS} s.",
                "Check the node with `runbus doctor`, then resume the agent.",
            )

    def process(self, launch: LaunchFolder) -> ProcessState:
        return attempts.process(launch)

    def end(self, launch: LaunchFolder, record: LaunchRecord, last: Optional[int] = None) -> None:
        attempt = attempts.latest(launch)
        end_all(launch, attempt)
        if attempt:
            tmux.close(record, attempt)

    def fail(self, launch: LaunchFolder, number: int, why: str) -> None:
        attempts.shut_out(launch, number, why)

    def is_claimed(self, launch: LaunchFolder, number: int, seconds: float) -> bool:
        return wait_until(lambda: attempts.process(launch).attempt >= number, seconds)
