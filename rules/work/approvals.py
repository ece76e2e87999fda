"""Approval requests: what a runtime asks of a human, and an operator's answer."""

from dataclasses import field
from typing import Literal, Optional

from ..frozen import frozen
from ..link.reports import Question

MAX_ANSWER_CHARACTERS = 4096
# The runtimes' names for their tools that change files.
EDIT_TOOLS = ("Edit", "Write", "apply_patch", "edit")

Verdict = Literal["allowed", "denied", "answered"]
# `closed`: the runtime no longer asks, and no answer is known to be the cause. `ended`: the hub gave it up.
ApprovalState = Literal["open", "allowed", "denied", "answered", "closed", "ended"]


@frozen
class NewDecision:
    """Allow once, or deny with a `reason`. Questions are allowed with `answers`, one for each."""

    allow: bool
    reason: Optional[str] = None
    answers: list[str] = field(default_factory=list[str])


@frozen
class Decision:
    """An operator's answer to a request. `outcome` says whether the runtime took it."""

    operator: str
    ts: str
    verdict: Verdict
    reason: Optional[str]
    answers: list[str]
    outcome: Literal["taken", "not-taken", "unknown"]


@frozen
class Approval:
    """A permission prompt or, with `questions`, a question of an agent's runtime.

    `tool`, `detail` and `questions` are the runtime's words. If they are `cut`, it can only be denied.
    `summary` is the hub's sentence on what has become of it. With `is_edit`, `detail` holds a diff's lines.
    """

    id: str
    position: int
    agent: str
    label: Optional[str]
    run: str
    run_id: str
    tool: str
    detail: str
    questions: list[Question]
    cut: bool
    asked: str
    state: ApprovalState
    settled: Optional[str]
    summary: str
    decisions: list[Decision]
    is_edit: bool = False


@frozen
class Decided:
    """The result of an answer. After `unknown`, a request that is still open can be answered again."""

    outcome: Literal["taken", "unknown"]
    message: str
    approval: Approval
