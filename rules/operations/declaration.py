"""What a declaration holds: all that the route, the client, the commands, MCP and the guide are made from."""

from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Optional, Union

from ..refusal import Refusal, quote

if TYPE_CHECKING:
    from ..roster import Kind, Scope

# What an agent must have to be shown an operation or an argument. The hub checks each call anyway.
Need = Literal["repository", "may_launch"]

# What each group of operations is for, as a command with subcommands or as a tool with actions.
GROUPS = {
    "task": "Work with the run's task list.",
    "agent": "Spawn agents from your templates, and control them.",
}


class Argument(NamedTuple):
    """One argument. Its `name` is the same in the handler, the route and the MCP tool.

    `usage` is how a command takes it: `ID`, `[ID]`, `--flag` or `--option N`, or not at all if empty. With
    `...` it repeats, and with `|-` a dash means standard input. Only a bare positional is required.
    `kind` is str, int, float, bool, list[str] or dict[str, Any], and a number is at least `least`.
    `tool` hides it from the MCP tool, or renames it there; `tool_help` replaces `help` there.
    With `needs`, the tool and the guide show it only to an agent that has that.
    """

    name: str
    usage: str
    help: str = ""
    kind: Any = str
    default: Any = None
    choices: tuple[str, ...] = ()
    least: int = 0
    tool: Union[bool, str] = True
    tool_help: Optional[str] = None
    needs: Optional[Need] = None

    @property
    def flag(self) -> str:
        return self.usage.split()[0] if self.usage.startswith("-") else ""

    @property
    def metavar(self) -> str:
        return self.usage.removeprefix(self.flag).strip(" [].")

    @property
    def required(self) -> bool:
        return self.usage[:1].isalpha()

    @property
    def repeats(self) -> bool:
        return "..." in self.usage

    @property
    def when_missing(self) -> Any:
        return False if self.kind is bool else [] if self.kind == list[str] else self.default

    def joined(self, values: list[str]) -> Union[str, list[str]]:
        """Return repeated values as its `kind`. In a string, commas part options and spaces part words."""
        return ("," if self.flag else " ").join(values) if self.kind is str else values

    def check(self, value: Any, shown_as: str, code: str = "invalid") -> Any:
        """Return a value of the right kind, unless it is out of range."""
        if self.choices and value not in self.choices:
            remedy = f"Use one of: {', '.join(self.choices)}."
        elif self.kind in (int, float) and not value >= self.least:
            remedy = f"Give {self.least} or more."
        elif self.kind is int and value > 2**53:
            remedy = "It is far too large."
        else:
            return value
        raise Refusal(code, f"{shown_as} cannot be {quote(value)}.", remedy)


PAGE = Argument("page", "--page N", "Which page of a long text", int, 1, least=1, tool_help="")
KEY = Argument("key", "--key KEY", "Repeating a request with its key does it only once", tool=False)


class Route(NamedTuple):
    """How the hub serves an operation, and who may call it.

    `handler` names a store function, which takes the session, the caller, and each argument by name. If
    `path` has `{run}` or ends in `?run`, it also takes `run`, an id. Arguments that `path` does not name are
    the query of a GET, and otherwise the body. With a `cursor`, that field of the result pages it, and the
    handler also takes `after` and `limit`. `id` and `body` replace the generated names in OpenAPI.
    With no `handler`, the route is written by hand in `transport/http/routes/`.
    """

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    handler: str
    result: Any
    operators: Optional["Scope"]
    agents: tuple["Kind", ...] = ("joined", "launched")
    cursor: str = ""
    id: str = ""
    body: Any = None

    @property
    def keyed(self) -> bool:
        """Whether it takes a request key. Every write does."""
        return self.method != "GET"


class Operation(NamedTuple):
    """One thing that an agent or an operator can ask for.

    It needs a `route`, and a `text` that words its result, or one item of a list, in a line; `empty` stands
    for an empty list. An agent's verb that does more than call its route names a function as `handler`, which
    takes the caller and each argument by name. With `tool` it is an MCP tool, described by `help` and then
    `advice`. `writes` marks a tool that changes something without a keyed route.

    A name of two words, such as `task add`, is a subcommand of its group, and an action of the group's tool.
    `tool` may instead name the group whose tool has it as an action. With `needs`, the tool list and the
    guide show it only to an agent that has that. `destructive` marks one that cannot be undone.
    """

    name: str
    help: str
    arguments: tuple[Argument, ...] = ()
    route: Optional[Route] = None
    text: Callable[[Any], str] = str
    empty: str = "There are none."
    handler: str = ""
    tool: Union[bool, str] = False
    advice: str = ""
    writes: bool = False
    in_guide: bool = True
    needs: Optional[Need] = None
    destructive: bool = False

    @property
    def group(self) -> str:
        return self.name.rpartition(" ")[0]

    @property
    def verb(self) -> str:
        return self.name.rpartition(" ")[2]

    @property
    def tool_name(self) -> str:
        return self.tool if isinstance(self.tool, str) else self.group or self.name

    @property
    def agent_arguments(self) -> tuple[Argument, ...]:
        """Its arguments for an agent. With no handler, a write gains `key` and a read gains `page`."""
        if self.handler or not self.route:
            return self.arguments
        return (*self.arguments, KEY if self.route.keyed else PAGE)

    @property
    def route_arguments(self) -> list[Argument]:
        return [each for each in self.arguments if each is not PAGE]


def is_shown(declared: Union[Operation, Argument], has: Collection[str]) -> bool:
    return declared.needs is None or declared.needs in has


def resolve(handler: str) -> Callable[..., Any]:
    """Import the function that a declaration names as `package.module.function`."""
    module, name = handler.rsplit(".", 1)
    return getattr(import_module(f"runbus.{module}"), name)
