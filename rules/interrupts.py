"""The result of interrupting an agent."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interrupted:
    """`interrupted` is false if no turn was running. `message` says the same in a sentence."""

    agent: str
    interrupted: bool
    message: str
