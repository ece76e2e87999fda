"""What runbus needs from a runtime. `Runtime` is the live side, and an `Adapter` can also start it."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple, Optional, Protocol

from ...rules.link.wire import LaunchRecord
from ...rules.refusal import Refusal
from ...rules.wakes import Activity
from ..disk import publish

SERVER = "runbus"  # the name that the bus's MCP server has in every runtime


class RuntimeStatus(NamedTuple):
    """`accepting` means that a submission now would be neither lost nor harmful."""

    session: str
    presence: Activity
    accepting: bool


class RuntimeInput(NamedTuple):
    """`key` is a UUID, the same for a delivery whenever it is worked out."""

    session: str
    key: str
    text: str


class Unsupported(Refusal):
    """The runtime lacks something that direct delivery needs, so the agent is inbox-only."""

    def __init__(self, cause: str) -> None:
        super().__init__("inbox-only", f"It is inbox-only: {cause}.")


class Runtime(Protocol):
    """Any method may raise `OSError` while the runtime is out of reach."""

    def look(self) -> Optional[RuntimeStatus]:
        """None while there is no session. May raise `Unsupported`."""
        ...

    def submit(self, submission: RuntimeInput) -> None:
        """Raises `Refusal` only if the runtime certainly did not take it. Never retries."""
        ...

    def proves(self, submission: RuntimeInput) -> bool:
        """Whether that session shows this key and this exact text as input."""
        ...


@dataclass(frozen=True)
class StartContext:
    """One start of an agent.

    `folder` is private, and lasts as long as this start. Its path is short enough for sockets: it is a link
    to the launch's own folder, and is made again if the temporary folder is cleared. `tool` is the agent's
    own `runbus-agent`. `resume` is the session to continue. `group` is the process group of the runtime.
    """

    record: LaunchRecord
    folder: str
    tool: str
    first_prompt: Optional[str]
    resume: Optional[str]
    group: int

    def write(self, name: str, data: bytes) -> str:
        """Write a file in `folder`, and return its path."""
        publish(self.folder, path := f"{self.folder}/{name}", data, durable=False)
        return path


@dataclass(frozen=True)
class StartPlan:
    """`server` runs beside `command`. It starts first, and is ready when the file `server_ready` exists."""

    command: list[str]
    env: dict[str, str] = field(default_factory=dict[str, str])
    server: Optional[list[str]] = None
    server_ready: str = ""
    needs_terminal: bool = True
    inbox_only: Optional[Unsupported] = None


class Adapter(Runtime, Protocol):
    """The runner calls `plan`, and each bridge process has its own instance for the rest.

    They share only the files in the context's folder. `env` is the runtime's environment.
    """

    def __init__(self, context: StartContext, env: dict[str, str]) -> None: ...

    def plan(self) -> StartPlan: ...


def make_adapter(context: StartContext, env: dict[str, str]) -> Adapter:
    """Make the launch's adapter: the `ADAPTER` of the module or package here that has its name."""
    return import_module(f".{context.record.adapter}", __package__).ADAPTER(context, env)
