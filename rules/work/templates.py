"""Templates, and the agents that are spawned from them."""

from dataclasses import field
from typing import Optional

from ..frozen import frozen
from ..requests import NewLaunch
from ..states import AgentState

DEFAULT_MAX_SPAWNS = 50
MOST_SPAWNS = 1000
MOST_TEMPLATES = 64
MAX_PROMPT = 8000


@frozen
class Template:
    """A launch that an agent with `may_launch` can have made on one of `nodes`.

    Its `node`, `label` and `lead` are ignored. Its `task` is the first prompt of a spawn that gives none.
    """

    launch: NewLaunch
    nodes: list[str] = field(default_factory=lambda: ["local"])


@frozen
class NewSpawn:
    """All that an agent chooses of an agent that it spawns."""

    template: str
    label: Optional[str] = None
    prompt: Optional[str] = None


@frozen
class Spawned:
    """A spawned agent, and its state when the request took effect."""

    name: str
    label: Optional[str]
    node: str
    state: AgentState
