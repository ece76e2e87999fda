"""Finds the mistakes in a team that need no hub, and names each by its key."""

import re
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import Optional

from ..engines import check_options
from ..names import check_name, suggest
from ..refusal import Refusal, quote
from .briefs import check_brief
from .code import check_commands
from .team import LaunchOptions, Team
from .templates import MOST_SPAWNS, MOST_TEMPLATES
from .usage import check_caps

MAX_AGENTS = 256
ONLY_NAMES = 'Export the variable, and list only its name, as in env = ["API_KEY"].'
_MOST_SHOWN = 20


class Mistakes:
    """Collects refusals, so that one answer names them all."""

    def __init__(self) -> None:
        self._found: dict[str, str] = {}

    def add(self, key: str, message: str, code: str = "invalid") -> None:
        self._found[f"{key}: {message}"] = "invalid" if code == "usage" else code

    @contextmanager
    def at(self, key: str) -> Generator[None, None, None]:
        """Record a refusal in the block under `key`, and go on after the block."""
        try:
            yield
        except Refusal as refusal:
            self.add(key, refusal.message, refusal.code)

    def refuse(self) -> None:
        """Raise one refusal for all that were found, with the code of the first."""
        if lines := list(self._found):
            more = [f"And {len(lines) - _MOST_SHOWN} more."] if lines[_MOST_SHOWN:] else []
            why = "now" if set(self._found.values()) == {"node-down"} else "as it is written"
            message = "\n".join([f"The team cannot start {why}.", *lines[:_MOST_SHOWN], *more])
            raise Refusal(self._found[lines[0]], message)


def sections(team: Team) -> dict[str, LaunchOptions]:
    """Return the entries and templates by their full keys, such as `agents.lead`."""
    entries: dict[str, LaunchOptions] = {f"agents.{key}": it for key, it in team.agents.items()}
    return {**entries, **{f"templates.{key}": it for key, it in team.templates.items()}}


def check_team(team: Team, values: Mapping[str, str], mistakes: Mistakes) -> None:
    """Record what is wrong with a team, whose variables have these `values`."""
    with mistakes.at("run"):
        check_name(team.run, "a run's name")
    with mistakes.at("max_tokens"):
        check_caps(team.max_tokens, None)
    with mistakes.at("max_cost"):
        check_caps(None, team.max_cost)
    with mistakes.at("check"):
        check_commands(team.check, team.check_seconds, None)
    with mistakes.at("setup"):
        check_commands(None, 1, team.setup)
    for key in ("base", "check", "setup", "copy"):
        if team.repo is None and getattr(team, key) not in (None, []):
            mistakes.add(key, 'It needs a repository. Add repo = "." above it.')
    _check_labels(team, mistakes)
    if len(team.templates) > MOST_TEMPLATES:
        mistakes.add("templates", f"A team has at most {MOST_TEMPLATES}.")
    if not 0 <= (team.max_spawns or 0) <= MOST_SPAWNS:
        mistakes.add("max_spawns", f"It must be from 0 to {MOST_SPAWNS:,}.")
    for key, template in team.templates.items():
        with mistakes.at(f"templates.{key}"):
            check_name(key, "a template's name")
        if not template.nodes:
            mistakes.add(f"templates.{key}.nodes", "It is empty. Name a node, or leave it out for `local`.")
    for key, options in sections(team).items():
        _check_options(team, key, options, mistakes)
        for index, name in enumerate(options.env):
            if fault := _variable_fault(name, values):
                mistakes.add(f"{key}.env[{index}]", fault)


def _check_labels(team: Team, mistakes: Mistakes) -> None:
    owners: dict[str, str] = {}
    for key, entry in team.agents.items():
        if entry.count is not None and not 0 < entry.count <= MAX_AGENTS:
            mistakes.add(f"agents.{key}.count", f"It must be from 1 to {MAX_AGENTS}.")
            continue
        with mistakes.at(f"agents.{key}"):
            for label in entry.labels(key):
                if owners.setdefault(check_name(label, "a label"), key) != key:
                    cause = f"The label {label} is repeated: agents.{owners[label]} gives it too."
                    raise Refusal("name-taken", cause, "Rename one.")
    if len(owners) > MAX_AGENTS:
        mistakes.add("agents", f"A team has at most {MAX_AGENTS}, and this one has {len(owners):,}.")


def _check_options(team: Team, key: str, options: LaunchOptions, mistakes: Mistakes) -> None:
    if not options.command or not options.command[0]:
        mistakes.add(f"{key}.command", 'It names no program. Write it like ["claude"].')
    elif not options.has_adapter:
        for option in ("prompt", "allow_bus_tools", "accept_inbound"):
            if getattr(options, option):
                cause = "It needs a runtime that runbus has an adapter for. Set `adapter`, or leave it out."
                mistakes.add(f"{key}.{option}", cause, "no-adapter")
    try:
        check_options(options)
    except Refusal as refusal:
        mistakes.add(f"{key}.{refusal.field}", refusal.message)
    with mistakes.at(f"{key}.brief"):
        check_brief(options.brief)
    for template, most in options.may_launch.items():
        if template not in team.templates:
            advice = suggest(template, team.templates, "Add it under [templates].")
            mistakes.add(f"{key}.may_launch", f"There is no template {quote(template)}. {advice}")
        elif not 0 < most <= MAX_AGENTS:
            mistakes.add(f"{key}.may_launch.{template}", f"It must be from 1 to {MAX_AGENTS}.")


def _variable_fault(name: str, values: Mapping[str, str]) -> Optional[str]:
    """Say what is wrong with a variable's name, without repeating anything that may be a secret."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        return f"This looks like a value, where a variable's name belongs. {ONLY_NAMES}"
    if name in values:
        return None
    if re.search(r"[A-Za-z0-9]{16}", name):
        return f"No variable of this name is set, and it may be a value. {ONLY_NAMES}"
    return f"The variable {name} is not set. Export it first."
