"""The bounds on a report. The node applies them to a runtime's output, and the hub again to the node's."""

import sys
from dataclasses import replace
from hashlib import sha256
from typing import Optional

from ..refusal import Refusal
from ..shapes import encode, load, parse
from .reports import Prompt, Question, Report

WORDS_BYTES = 2048
DETAIL_BYTES = 32 * 1024
CUT = " [cut]"  # ends a text that was longer than its bound
_QUESTION_BYTES = 2048
_NAME_BYTES = 200
_MOST_QUESTIONS = _MOST_OPTIONS = 16
_LAST_TIME = 2**33


def bounded(report: Report) -> Optional[Report]:
    """Return the report with its texts cut and its times in range, or None if it is malformed."""
    try:
        return load(Report, parse(encode(_bounded(report))), strict=True)
    except (Refusal, AttributeError, TypeError, ValueError):
        return None


def _bounded(report: Report) -> Report:
    turn, prompt, closed, usage = facts = report.turn, report.prompt, report.closed, report.usage
    if not report.key or sum(fact is not None for fact in facts) != 1:
        raise ValueError("a report has a key and one fact")
    if turn:
        words = turn.words and _cut(turn.words, WORDS_BYTES)
        failure = (turn.failure or "other") if turn.state == "failed" else None
        turn = replace(turn, words=words, failure=failure, retry_at=turn.retry_at and _time(turn.retry_at))
    if usage:
        cost = usage.cost if usage.cost is not None and 0 <= usage.cost <= sys.float_info.max else None
        usage = replace(usage, model=_cut(usage.model, _NAME_BYTES), cost=cost)
    if any(each and not 0 < len(each.id) <= 2 * _NAME_BYTES for each in (prompt, closed)):
        raise ValueError("an answer could not name a prompt by a part of its id")
    key = report.key
    if _cut(key, _NAME_BYTES) != key:
        key = sha256(encode(key)).hexdigest()
    return Report(key, _time(report.at), turn, prompt and _prompt(prompt), closed, usage)


def _prompt(prompt: Prompt) -> Prompt:
    questions = [
        Question(
            _cut(each.text, _QUESTION_BYTES),
            [_cut(option, _NAME_BYTES) for option in each.options[:_MOST_OPTIONS]],
        )
        for each in prompt.questions[:_MOST_QUESTIONS]
    ]
    tool, detail = _cut(prompt.tool, _NAME_BYTES), _cut(prompt.detail, DETAIL_BYTES)
    shown = replace(prompt, tool=tool, detail=detail, questions=questions)
    return replace(shown, cut=prompt.cut or shown != prompt)


def _cut(text: str, most_bytes: int) -> str:
    """Return text that any store can hold, in at most this many bytes of UTF-8."""
    data = text[: most_bytes + 1].replace("\0", "\ufffd").encode(errors="replace")
    if len(data) <= most_bytes:
        return data.decode()
    return data[: most_bytes - len(CUT)].decode(errors="ignore") + CUT


def _time(seconds: float) -> float:
    return min(seconds, _LAST_TIME) if seconds > 0 else 0
