"""The MCP tools, made from the declarations. Their list takes up every model's context, so keep it short."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..rules import operations
from ..rules.operations.declaration import PAGE, Argument, Operation
from ..rules.refusal import Refusal, quote
from ..rules.shapes import load
from . import verbs
from .caller import Context, LocalCaller
from .mailbox.mailbox import Rejected

TOOLS = {each.name: each for each in operations.every() if each.tool}

_SCHEMAS: dict[Any, dict[str, Any]] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    list[str]: {"type": "array", "items": {"type": "string"}},
    dict[str, Any]: {"type": "object"},
}


def parameters(tool: Operation) -> dict[str, Argument]:
    """Return the arguments that a tool takes, by the name that it gives them."""
    return {each.name if each.tool is True else each.tool: each for each in tool.agent_arguments if each.tool}


def listing(context: Callable[[], Context]) -> list[dict[str, Any]]:
    lands = _lists_land(context)
    tools = {name: _describe(tool) for name, tool in TOOLS.items() if name != "land" or lands}
    if not lands and "RUNBUS_SPOOL" in os.environ:  # its run has no repository
        del tools["send"]["inputSchema"]["properties"]["commit"]
    return list(tools.values())


def _lists_land(context: Callable[[], Context]) -> bool:
    """Whether the caller can land. A window lists its tools before it joins, so a clone will do."""
    with suppress(Refusal, OSError, ValueError, LookupError):
        if isinstance(caller := context(), LocalCaller):
            if not caller.spool:
                return os.path.isfile(git := f"{caller.workspace}/.git") or os.path.isfile(f"{git}/HEAD")
            return caller.has_run_repository()
    return False


def call(name: str, given: dict[str, Any], context: Context) -> str:
    """Run a tool and return its text. What that shows is marked last, and only if the caller still waits."""
    try:
        output = verbs.perform(TOOLS[name], context, _arguments(TOOLS[name], given))
    except Rejected as rejected:
        if not context.cancelled():
            rejected.shown()
        raise
    if output.shown and not context.cancelled():
        output.shown()
        if output.lost and context.cancelled():
            output.lost()
    return output.text


def _arguments(tool: Operation, given: dict[str, Any]) -> dict[str, Any]:
    known = parameters(tool)
    for name in given:
        if name not in known:
            takes = f"It takes: {', '.join(known) or 'nothing'}."
            raise Refusal("unknown-field", f"{tool.name} has no argument {quote(name)}.", takes)
    values = {each.name: each.when_missing for each in tool.agent_arguments}
    for name, argument in known.items():
        value = given.get(name)
        # Some models fill in every argument, and leave those that they do not mean empty.
        if value not in (None, "", [], {}) and (argument, value) != (PAGE, 0):
            values[argument.name] = _checked(name, argument, value)
        elif argument.required:
            raise Refusal("invalid", f"{tool.name} needs `{name}`.", "Add it.")
    return values


def _checked(name: str, argument: Argument, value: Any) -> Any:
    try:
        if argument.repeats:  # models give one value or a list, whatever the schema says
            return argument.joined(load(list[str], [value] if isinstance(value, str) else value, strict=True))
        value = load(argument.kind, value, strict=True)
    except Refusal as refusal:
        raise Refusal(refusal.code, f"In `{name}`:", refusal.message) from None
    return argument.check(value, f"`{name}`")


def _describe(tool: Operation) -> dict[str, Any]:
    properties = {
        name: _SCHEMAS[each.kind]
        | _present(description=each.help if each.tool_help is None else each.tool_help, enum=each.choices)
        for name, each in parameters(tool).items()
    }
    required = [name for name, each in parameters(tool).items() if each.required]
    sends, keyed = tool.name == "send", bool(tool.route and tool.route.keyed)
    changes = {"readOnlyHint": False, "destructiveHint": False, "idempotentHint": not (sends or keyed)}
    return {
        "name": tool.name,
        "description": f"{tool.help} {tool.advice}".strip(),
        "inputSchema": {"type": "object", "properties": properties, **_present(required=required)},
        # Mail reaches other agents, and may reach other hubs.
        "annotations": (changes if tool.writes or keyed else {"readOnlyHint": True})
        | {"openWorldHint": sends},
        "_meta": {"anthropic/alwaysLoad": True},  # or Claude Code hides the tool behind a search
    }


def _present(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}
