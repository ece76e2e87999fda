"""profile list and remove."""

import shlex
from typing import Any

import click

from ...rules.refusal import Refusal
from ..ui.command import Group
from ..ui.output import Paint, Part, hint, printed_json, say, show, table
from . import launch_profile


@click.group(cls=Group)
def profile() -> None:
    """List and remove saved launches.

    `runbus launch --save-profile NAME` saves one, and `runbus launch --profile NAME` uses it.
    """


@profile.command("list")
def list_profiles() -> None:
    """List saved launches, and say what is wrong with any that cannot be read."""
    entries = [_entry(name) for name in launch_profile.names()]
    if not printed_json(entries):
        table(
            ["profile", "launch"],
            ([entry["name"], _as_typed(entry)] for entry in entries),
            empty="No profiles. Save one with `runbus launch --save-profile NAME ...`.",
        )
        if entries:
            hint(f"To edit one, open its file in {launch_profile.folder()}")


@profile.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete a saved launch. Its agents keep running."""
    launch_profile.remove(name)
    show({"name": name}, lambda _: say(f"Removed the profile {name}."))


def _entry(name: str) -> dict[str, Any]:
    try:
        return {"name": name, "flags": launch_profile.read(name).given()}
    except Refusal as refusal:
        return {"name": name, **refusal.document()}


def _as_typed(entry: dict[str, Any]) -> Part:
    if "error" in entry:
        return Paint(entry["error"]["message"], "red")
    flags, words = dict(entry["flags"]), list[str]()
    command = flags.pop("command", None)
    for key, value in flags.items():
        flag = "--" + key.replace("_", "-")
        if isinstance(value, bool):
            words += [flag] if value else []
        else:
            words += [word for each in (value if key == "env" else [value]) for word in (flag, each)]
    return shlex.join([*words, "--", *command] if command else words)
