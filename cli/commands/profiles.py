"""Saved launches, one TOML file each in the user's config folder, and profile list and remove."""

import json
import os
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from ...node.disk import publish
from ...rules.engines import ContainerEngine
from ...rules.names import check_name, suggest
from ...rules.refusal import Refusal
from ...rules.runtimes import AdapterName, Restart
from ...rules.shapes import load
from ..ui.command import Group
from ..ui.durations import grant_seconds
from ..ui.output import Paint, Part, hint, printed_json, say, show, table
from ..ui.toml_file import read_toml


@dataclass(frozen=True)
class LaunchProfile:
    """The flags of `launch`. None means not given. `env` holds names only, since values are secrets."""

    run: str | None = None
    node: str | None = None
    command: list[str] | None = None
    label: str | None = None
    workspace: str | None = None
    env: list[str] | None = None
    headless: bool | None = None
    adapter: AdapterName | None = None
    task: str | None = None
    brief: str | None = None
    takes_tasks: bool | None = None
    may_wake: bool | None = None
    allow_bus_tools: bool | None = None
    accept_inbound: bool | None = None
    restart: Restart | None = None
    grant: str | None = None
    sbatch: str | None = None
    container: str | None = None
    container_args: str | None = None
    container_engine: ContainerEngine | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def under(self, flags: "LaunchProfile") -> "LaunchProfile":
        """Return this profile with `flags` applied. They replace its values, but variables add up."""
        names = sorted({*(self.env or ()), *(flags.env or ())})
        return replace(self, **flags.given() | {"env": names or None})


def folder() -> Path:
    import platformdirs

    return platformdirs.user_config_path("runbus") / "profiles"


def names() -> list[str]:
    return sorted(path.stem for path in folder().glob("[!.]*.toml"))


def path_of(name: str) -> Path:
    return folder() / f"{check_name(name, 'the name of a profile')}.toml"


def read(name: str) -> LaunchProfile:
    path = _existing(name)
    try:
        fields = read_toml(path)
    except Refusal as refusal:
        raise Refusal("bad-profile", refusal.message) from None
    try:
        _check_env(fields.get("env", []))
        profile = load(LaunchProfile, fields, strict=True)
        grant_seconds(profile.grant)
    except Refusal as error:
        raise Refusal("bad-profile", f"In {path}: {error}") from None
    return profile


def save(name: str, profile: LaunchProfile) -> None:
    path = path_of(name)
    lines = [f"{key} = {_as_toml(value)}\n" for key, value in profile.given().items()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        target = path.resolve()  # a link into someone's dotfiles stays a link
        publish(str(target.parent), str(target), "".join(lines).encode())
    except OSError as error:
        raise Refusal("bad-profile", f"{path} cannot be written: {error}.", "Nothing was launched.") from None


def _as_toml(value: object) -> str:
    """Write a value as JSON, with TOML's escape for what cannot be seen. TOML has no surrogate pairs."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _check_env(env: object) -> None:
    """Refuse an `env` that is not a list of names. The error from `load` could quote a secret value."""
    with suppress(Refusal):
        if not any("=" in variable for variable in load(list[str], env)):
            return
    raise Refusal(
        "invalid", 'env is not a list such as ["API_KEY"].', "List only names, and export their values."
    )


def _existing(name: str) -> Path:
    if not os.path.lexists(path := path_of(name)):
        remedy = suggest(name, names(), "Save one with `runbus launch --save-profile NAME ...`.")
        raise Refusal("unknown-profile", f"There is no profile {name} in {folder()}.", remedy)
    return path


@click.group(cls=Group)
def profile() -> None:
    """List and remove saved launches.

    `runbus launch --save-profile NAME` saves one, and `runbus launch --profile NAME` uses it.
    """


@profile.command("list")
def list_profiles() -> None:
    """List saved launches, and say what is wrong with any that cannot be read."""
    entries = [_entry(name) for name in names()]
    if not printed_json(entries):
        table(
            ["profile", "launch"],
            ([entry["name"], _as_typed(entry)] for entry in entries),
            empty="No profiles. Save one with `runbus launch --save-profile NAME ...`.",
        )
        if entries:
            hint(f"To edit one, open its file in {folder()}")


@profile.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete a saved launch. Its agents keep running."""
    try:
        _existing(name).unlink()
    except OSError as error:
        raise Refusal("bad-profile", f"The profile {name} cannot be removed: {error}.") from None
    show({"name": name}, lambda _: say(f"Removed the profile {name}."))


def _entry(name: str) -> dict[str, Any]:
    try:
        return {"name": name, "flags": read(name).given()}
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
