"""The MCP tools, made from the declarations. Their list takes up every model's context, so keep it short."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from ..rules import operations
from ..rules.operations.declaration import GROUPS, PAGE, Argument, Operation, is_shown
from ..rules.refusal import Refusal, quote
from ..rules.shapes import load
from . import verbs
from .caller import Context
from .mailbox.mailbox import Rejected

_DECLARED = [each for each in operations.every() if each.tool]
# Each tool's operations: one, or the actions of a group.
TOOLS = {it.tool_name: [each for each in _DECLARED if each.tool_name == it.tool_name] for it in _DECLARED}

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


def shown(has: Collection[str]) -> dict[str, list[Operation]]:
    """Return the part of `TOOLS` that an agent is shown."""
    usable = {name: [each for each in tool if is_shown(each, has)] for name, tool in TOOLS.items()}
    return {name: tool for name, tool in usable.items() if tool}


def listing(context: Callable[[], Context]) -> list[dict[str, Any]]:
    has: Collection[str] = ()
    with suppress(Refusal):
        has = context().has()
    return [_describe(name, tool, has) for name, tool in shown(has).items()]


def call(name: str, given: dict[str, Any], context: Context) -> str:
    """Run a tool and return its text. What that shows is marked last, and only if the caller still waits."""
    operation, given = _action(name, given) if name in GROUPS else (TOOLS[name][0], given)
    try:
        output = verbs.perform(operation, context, _arguments(operation, given))
    except Rejected as rejected:
        if not context.cancelled():
            rejected.shown()
        raise
    if output.shown and not context.cancelled():
        output.shown()
        if output.lost and context.cancelled():
            output.lost()
    return output.text


def _action(name: str, given: dict[str, Any]) -> tuple[Operation, dict[str, Any]]:
    """Return the action that a call names, and its arguments, less other actions' that were left blank."""
    actions = {each.verb: each for each in TOOLS[name]}
    if (action := given.get("action")) is None:
        raise Refusal("invalid", f"{name} needs `action`.", f"Use one of: {', '.join(actions)}.")
    chosen = actions[_checked("action", Argument("action", "", choices=tuple(actions)), action)]
    blank = {
        key
        for each in TOOLS[name]
        for key, argument in parameters(each).items()
        if key not in parameters(chosen) and (not given.get(key) or given[key] == argument.default)
    }
    return chosen, {key: value for key, value in given.items() if key != "action" and key not in blank}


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


def _describe(name: str, tool: list[Operation], has: Collection[str]) -> dict[str, Any]:
    takes = {
        it.verb: {key: each for key, each in parameters(it).items() if is_shown(each, has)} for it in tool
    }
    arguments = {key: each for taken in takes.values() for key, each in taken.items()}
    if name in GROUPS:
        forms = [
            f"{verb}({','.join(it for it in taken if it != PAGE.name)})" for verb, taken in takes.items()
        ]
        description, required = " ".join([GROUPS[name], *forms]), ["action"]
        arguments = {"action": Argument("action", "", choices=tuple(takes)), **arguments}
    else:
        description = f"{tool[0].help} {tool[0].advice}".strip()
        required = [key for key, each in arguments.items() if each.required]
    properties = {
        key: _SCHEMAS[each.kind]
        | _present(description=each.help if each.tool_help is None else each.tool_help, enum=each.choices)
        for key, each in arguments.items()
    }
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, **_present(required=required)},
        "annotations": _hints(name, tool),
    }


def _hints(name: str, tool: list[Operation]) -> dict[str, bool]:
    """Return the annotations by which a runtime decides whether to ask its user."""
    if not any(each.writes or (each.route and each.route.keyed) for each in tool):
        return {"readOnlyHint": True}
    hints = {"destructiveHint": any(each.destructive for each in tool)}
    # Mail may reach other hubs, and an open world is the default.
    return hints if name == "send" else {**hints, "openWorldHint": False}


def _present(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}
