"""The documents of the routes for refused outbox items."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Seen:
    """The digests of refusals that the agent's tool has shown it."""

    digests: list[str]


@dataclass(frozen=True)
class Cleared:
    agent: str
    cleared: int
