"""A team's plan: its steps, and the confirmation that covers them."""

from collections.abc import Iterable
from hashlib import sha256
from json import dumps
from typing import Optional

from .team import AgentEntry, Step, Team, TeamPlan

FIXED_REMEDY = "That is fixed when a run is made, so give `run` a new name to apply it."


def entries(team: Team) -> dict[str, tuple[str, AgentEntry]]:
    """Return each label's full key and entry."""
    return {label: (f"agents.{key}", it) for key, it in team.agents.items() for label in it.labels(key)}


def confirmation(team: Team, steps: Iterable[Step], settings: Iterable[str]) -> str:
    """Return one code for the team, and one for each change that its file alone does not announce."""
    labels = entries(team)
    beyond = [it.name for it in steps if it.action != "keep" and (it.changed or it.label not in labels)]
    parts = (dumps(each, default=vars, sort_keys=True) for each in (team, *beyond, *settings))
    return "-".join(sha256(part.encode()).hexdigest()[:16] for part in parts)


def covers(shown: Optional[str], present: str) -> bool:
    """Return whether a plan does no more than the one that was shown. None covers any."""
    return shown is None or set(present.split("-")) <= set(shown.split("-"))


def plan_without_hub(team: Team) -> TeamPlan:
    """Return the plan for a hub that has nothing of the team yet."""
    steps = [Step("launch", label, it.node, it.command) for label, (_, it) in entries(team).items()]
    return TeamPlan(
        team.run, None, steps, [], sandbox_notes(team.check, team.setup), confirmation(team, [], [])
    )


def sandbox_notes(check: Optional[str], setup: Optional[str]) -> list[str]:
    outside = "on their nodes, outside their runtime's sandbox"
    notes = [f"The check `{check}` runs agents' code {outside}."] if check else []
    return notes + ([f"The set-up command `{setup}` runs in agents' checkouts {outside}."] if setup else [])
