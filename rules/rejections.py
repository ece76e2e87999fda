"""Requests and results about outbox items that the hub refused."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Seen:
    """The digests of refusals that the agent's tool has shown it."""

    digests: list[str]


@dataclass(frozen=True)
class Cleared:
    agent: str
    cleared: int
