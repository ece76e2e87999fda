"""The adapter protocol. A `Runtime` takes mail while it runs, and an `Adapter` can also start it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple, Optional, Protocol

from ...rules.link.launches import LaunchRecord
from ...rules.link.reports import Answer, Report
from ...rules.refusal import Refusal
from ...rules.wakes import Activity
from ..disk import make_folder, publish
from ..layout import LaunchFolder, Spool
from ..notify_fifo import notify_nearby

SERVER = "runbus"  # the name that the bus's MCP server has in every runtime


class RuntimeStatus(NamedTuple):
    """What a runtime shows now. `accepting` means that a submission would be neither lost nor harmful.

    `drained` means that it is known to hold no submitted mail that it has yet to take in.
    """

    session: str
    presence: Activity
    accepting: bool
    drained: bool = False


class RuntimeInput(NamedTuple):
    """Text to submit to a session. `key` is a UUID that is always the same for one delivery."""

    session: str
    key: str
    text: str


class Unsupported(Refusal):
    """The runtime lacks something that direct delivery needs, so the agent is inbox-only."""

    def __init__(self, cause: str) -> None:
        super().__init__("inbox-only", f"It is inbox-only: {cause}.")


class Runtime(Protocol):
    """A running runtime. Any method may raise `OSError` while it is out of reach."""

    def look(self) -> Optional[RuntimeStatus]:
        """Return its status, or None while it has no session. May raise `Unsupported`."""
        ...

    def submit(self, submission: RuntimeInput) -> None:
        """Hand over the text, with no retry. Raise `Refusal` only if it certainly was not taken."""
        ...

    def proves(self, submission: RuntimeInput) -> bool:
        """Return whether that session shows this key and this exact text as input."""
        ...

    def reports(self) -> list[Report]:
        """Return what has happened since the last call, in order. It must be cheap when nothing has.

        It is called after each `look`, and once more when the bridge ends. What one call returns is stored
        before the next. A new instance recovers what it missed, and may repeat reports under the same keys.
        """
        ...

    def answer(self, answer: Answer) -> bool:
        """Answer exactly that prompt, for this one time. Return False if it had closed or another answer won.

        Raise `OSError` if the outcome is unknown, and `Refusal` only if the answer was not given.
        """
        ...

    def interrupt(self) -> bool:
        """End the running turn and keep the session. Return False if none ran; raise `Refusal` if it cannot.

        Mail that was submitted but not yet taken in must go in exactly once afterwards.
        """
        ...


def received_folder(env: dict[str, str]) -> str:
    """Return the folder of the files that come with the agent's mail, which its runtime must let it read."""
    make_folder(folder := LaunchFolder(Spool(env["RUNBUS_SPOOL"])).received)
    return folder


def wake_bridge(env: Mapping[str, str]) -> None:
    """Make a launched agent's bridge step now. Any thread or process may call it; `env` is the runtime's."""
    if spool := env.get("RUNBUS_SPOOL"):
        notify_nearby(Spool(spool))


@dataclass(frozen=True)
class StartContext:
    """One start of an agent.

    `folder` is private, and lasts as long as this start. Its path is short enough for sockets: it is a link
    to the launch's own folder, and is made again if the temporary folder is cleared. `tool` is the agent's
    own `runbus-agent`. `resume` is the session to continue. `group` is the process group of the runtime.
    `since` is the Unix time of the launch's first start. Older turns and model calls are not the agent's.
    """

    record: LaunchRecord
    folder: str
    tool: str
    first_prompt: Optional[str]
    resume: Optional[str]
    group: int
    since: float = 0

    def write(self, name: str, data: bytes) -> str:
        """Write a file in `folder`, and return its path."""
        publish(self.folder, path := f"{self.folder}/{name}", data, durable=False)
        return path


@dataclass(frozen=True)
class StartPlan:
    """How to start a runtime. `server` starts before `command`, and is ready once `server_ready` exists."""

    command: list[str]
    env: dict[str, str] = field(default_factory=dict[str, str])
    server: Optional[list[str]] = None
    server_ready: str = ""
    needs_terminal: bool = True
    inbox_only: Optional[Unsupported] = None


class Adapter(Runtime, Protocol):
    """A runtime that can be started. The runner calls `plan`; each bridge process has another instance.

    They share only the files in the context's folder. `env` is the runtime's environment.
    """

    def __init__(self, context: StartContext, env: dict[str, str]) -> None: ...

    def plan(self) -> StartPlan: ...


def make_adapter(context: StartContext, env: dict[str, str]) -> Adapter:
    """Make the launch's adapter: the `ADAPTER` of the module or package here that has its name."""
    return import_module(f".{context.record.adapter}", __package__).ADAPTER(context, env)
