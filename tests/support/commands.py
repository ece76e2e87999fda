"""The operator's commands, as the parser knows them."""

import click

from runbus.cli.main import runbus


def every_command(group=runbus):
    """Yield each command that is not a group, at any depth."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from every_command(command) if isinstance(command, click.Group) else [command]
