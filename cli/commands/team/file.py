"""Reads a team file, and names each mistake in it by its key."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from ....client.operator_clone import commit_of, open_clone, read_copied
from ....rules.names import suggest
from ....rules.refusal import Refusal, quote_path
from ....rules.shapes import check_type, load
from ....rules.work.team import AgentEntry, LaunchOptions, Team, TemplateEntry
from ....rules.work.team_checks import ONLY_NAMES, Mistakes, check_team
from ...ui.durations import check_seconds, grant_seconds
from ...ui.toml_file import read_toml

Options = TypeVar("Options", bound=LaunchOptions)

DEFAULT_FILE = "runbus.toml"
_SECTIONS = {"agents": AgentEntry, "templates": TemplateEntry}
# Keys that differ from the field that they fill, and what reads their text.
_RENAMED: dict[str, tuple[str, Callable[[str], object]]] = {
    "grant": ("grant_seconds", grant_seconds),
    "check_timeout": ("check_seconds", check_seconds),
    "task": ("prompt", str),
}


def run_of(path: Path) -> str:
    """Return the file's run, whatever else in it is wrong."""
    mistakes = Mistakes()
    found = _table(Team, {key: it for key, it in _parse(path).items() if key == "run"}, "", mistakes)
    mistakes.refuse()
    return found["run"]


def read_team(path: Path, *, hub_is_here: bool) -> Team:
    """Return the file's team. Paths on this machine count from the file's folder."""
    mistakes, document = Mistakes(), _parse(path)
    top = _table(Team, {key: it for key, it in document.items() if key not in _SECTIONS}, "", mistakes)
    for section, kind in _SECTIONS.items():
        top[section] = {}
        for key, value in _as_table(document.get(section, {}), section, mistakes).items():
            if isinstance(value, dict):
                found = _table(kind, cast("dict[str, Any]", value), f"{section}.{key}.", mistakes)
                top[section][key] = kind(**found)
            else:
                mistakes.add(f"{section}.{key}", f"It must be a table. Put it under [{section}.NAME].")
    check_team(team := Team(**top), os.environ, mistakes)
    if not document.get("agents"):
        mistakes.add("agents", 'There are none. Add [agents.lead], with command = ["claude"] under it.')
    mistakes.refuse()

    def here(text: str) -> str:
        return os.path.abspath(path.parent / os.path.expanduser(text))

    def placed(it: Options, nodes: list[str]) -> Options:
        is_here = hub_is_here and set(nodes) == {"local"}
        return replace(it, workspace=here(it.workspace)) if is_here and it.workspace else it

    return replace(
        team,
        repo=None if team.repo is None else here(team.repo),
        agents={key: placed(it, [it.node]) for key, it in team.agents.items()},
        templates={key: placed(it, it.nodes) for key, it in team.templates.items()},
    )


def check_clone(team: Team) -> None:
    """Refuse a clone, base or copied file that a new run could not be made from."""
    mistakes = Mistakes()
    if team.repo is not None:
        with mistakes.at("repo"):
            git = open_clone(team.repo)
            with mistakes.at("base" if team.base else "repo"):
                commit_of(git, team.base or "HEAD")
            for index, name in enumerate(team.copy):
                with mistakes.at(f"copy[{index}]"):
                    read_copied(git, name)
    mistakes.refuse()


def _parse(path: Path) -> dict[str, Any]:
    if not os.path.lexists(path):
        remedy = "Run this in the team's folder, or give its file. `runbus init` writes a new one."
        raise Refusal("no-team", f"There is no team file {quote_path(str(path))}.", remedy)
    return read_toml(path)


def _as_table(value: object, key: str, mistakes: Mistakes) -> dict[str, Any]:
    if isinstance(value, dict):
        return cast("dict[str, Any]", value)
    mistakes.add(key, f"It must be a table. Write [{key}.NAME] above each one.")
    return {}


def _table(kind: Any, table: dict[str, Any], prefix: str, mistakes: Mistakes) -> dict[str, Any]:
    """Return the table's good values by field. A required one that is bad gets a stand-in, to check on."""
    types: dict[str, Any] = {it.name: it.type for it in fields(kind)}
    known = [name for name in types if not name.endswith("_seconds")]
    known += [key for key, (name, _) in _RENAMED.items() if name in types]
    required, stand_in = ("run", "run") if kind is Team else ("command", ["claude"])
    found: dict[str, Any] = {required: stand_in}
    for key, value in table.items():
        if key not in known:
            mistakes.add(prefix + key, f"This key is unknown. {_advice(key, known, kind)}", "unknown-field")
        elif key == "env" and not _is_names(value):  # the usual message would show the value
            mistakes.add(prefix + key, f"It must be a list of variables' names, with no value. {ONLY_NAMES}")
        elif key == "command" and isinstance(value, str):
            mistakes.add(prefix + key, 'It must be a list of words, such as ["claude", "--model", "opus"].')
        elif key in ("sbatch", "container_args") and isinstance(value, list):
            mistakes.add(prefix + key, 'It must be one string of options, such as "--one=1 --two".')
        elif key == "task" and "prompt" in table:
            mistakes.add(prefix + key, "It is another name for `prompt`. Keep one of them.")
        elif key == "may_launch" and isinstance(value, dict):
            found[key] = {}
            for template, most in cast("dict[str, object]", value).items():
                with mistakes.at(f"{prefix}{key}.{template}"):
                    found[key][template] = load(int, most, strict=True)
        elif key in _RENAMED:
            with mistakes.at(prefix + key):
                check_type(str, value, "")
                found[_RENAMED[key][0]] = _RENAMED[key][1](value)
        else:
            with mistakes.at(prefix + key):
                found[key] = load(types[key], value, strict=True)
    if required not in table:
        mistakes.add(prefix + required, "This key is missing.")
    return found


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(it, str) for it in cast("list[object]", value))


def _advice(key: str, known: list[str], kind: Any) -> str:
    if kind is not Team and key in {"check_timeout", *(it.name for it in fields(Team))}:
        return "It belongs at the top of the file, above the first [table]."
    if key == "label":
        return "An agent's label is the name of its table."
    return suggest(key, known, f"Known here: {', '.join(known)}.")
