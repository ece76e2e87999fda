"""Operator commands that are made from the declared operations."""

from collections.abc import Callable
from typing import Any

import click

from ...agent.compose import from_command_line
from ...client import Client
from ...rules import operations
from ...rules.draft import new_key
from ...rules.operations.declaration import GROUPS, Argument, Operation, Route
from ..ui.command import Command, Group, in_run, maybe_in_run, with_key
from ..ui.output import say, show


def declared(operation: Operation, **settings: Any) -> Callable[[Callable[..., None]], Command]:
    """Decorate a function as the command that takes an operation's arguments."""
    parameters = [_parameter(each) for each in operation.route_arguments if each.usage]
    return click.command(operation.verb, cls=Command, params=parameters, **settings)


def commands() -> dict[str, click.Command]:
    """Build a command for each operation that needs no handler, in its group if it has one."""
    found: dict[str, click.Command] = {}
    groups: dict[str, Group] = {}
    for each in operations.every():
        if each.handler or not (each.route and each.route.operators):
            continue
        command = _command_for(each, each.route)
        if each.group:
            found[each.group] = group = groups.setdefault(
                each.group, Group(each.group, help=GROUPS[each.group])
            )
            group.add_command(command)
        else:
            found[each.name] = command
    return found


def _command_for(operation: Operation, route: Route) -> Command:
    """Build the command that calls an operation's route, and prints the result."""

    def render(result: Any) -> None:
        items: Any = result if result.__class__ is list else [result]
        for line in [it for each in items for it in operation.text(each).split("\n")] or [operation.empty]:
            say(line)

    def call(key: str | None = None, **arguments: Any) -> None:
        key = new_key() if key is None and route.keyed else key  # so that a refusal can name it
        show(Client().call(operation, key=key, **arguments), render)

    for option, wanted in (
        (with_key, route.keyed),
        (in_run, "{run}" in route.path),
        (maybe_in_run, route.path.endswith("?run")),
    ):
        if wanted:
            option(call)
    return declared(operation, help=operation.help)(call)


def _parameter(argument: Argument) -> click.Parameter:
    def convert(context: click.Context, _: click.Parameter, typed: Any) -> Any:
        return typed if context.resilient_parsing else from_command_line(argument, typed)

    if argument.flag:
        form: dict[str, Any] = {"is_flag": argument.kind is bool, "multiple": argument.repeats}
        names = [argument.flag, argument.name]
        return click.Option(
            names, metavar=argument.metavar, help=f"{argument.help}.", callback=convert, **form
        )
    nargs = -1 if argument.repeats else 1
    return click.Argument(
        [argument.name], argument.required, metavar=argument.usage, nargs=nargs, callback=convert
    )
