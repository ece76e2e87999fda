"""What an adapter reports of its runtime, and an operator's answer to one of its prompts."""

from dataclasses import field
from typing import Literal, Optional

from ..frozen import frozen

Failure = Literal["rate-limit", "billing", "login", "network", "other"]


@frozen
class TurnReport:
    """The start or the end of a turn of the agent itself, never of a sub-agent.

    `words` are the agent's last words or, after a failure, the runtime's own text. `retry_at` is the Unix
    time at which the runtime says that a limit ends.
    """

    state: Literal["started", "completed", "interrupted", "failed"]
    words: Optional[str] = None
    failure: Optional[Failure] = None
    retry_at: Optional[float] = None


@frozen
class Question:
    text: str
    options: list[str] = field(default_factory=list[str])


@frozen
class Prompt:
    """A permission prompt or, with `questions`, a question of the runtime's.

    `id` names this prompt and no later one, also across bridges and starts. `detail` is all that is asked.
    Whoever shortens one of its texts sets `cut`, and then it can only be denied.
    """

    id: str
    tool: str
    detail: str
    questions: list[Question] = field(default_factory=list[Question])
    cut: bool = False


@frozen
class PromptClosed:
    """A prompt's end: the runtime took an operator's answer, or it was answered or dropped elsewhere."""

    id: str
    how: Literal["taken", "elsewhere"]


@frozen
class CallUsage:
    """The tokens of one model call. `input` leaves out cached tokens. `cost` is the runtime's own, in USD."""

    model: str
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cost: Optional[float] = None


@frozen
class Report:
    """One fact, in one of the last four fields, and the Unix time at which it happened.

    `key` is the same whenever the same fact is reported, by any bridge, so that it counts once.
    """

    key: str
    at: float
    turn: Optional[TurnReport] = None
    prompt: Optional[Prompt] = None
    closed: Optional[PromptClosed] = None
    usage: Optional[CallUsage] = None


@frozen
class Answer:
    """An operator's answer to a prompt. A question is allowed with `answers`, one for each."""

    prompt: str
    allow: bool
    reason: Optional[str] = None
    answers: list[str] = field(default_factory=list[str])
