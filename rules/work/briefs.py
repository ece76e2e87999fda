"""A brief: what an operator tells a launched agent at its start, and again after each compaction."""

from typing import Optional

from ..refusal import Refusal
from ..shapes import check_text

# Claude Code takes 10,000 characters from a hook, and the name and the guide need the rest.
MAX_BRIEF = 6000


def check_brief(brief: Optional[str]) -> None:
    if brief is None:
        return
    check_text(brief, "brief")
    if len(brief) > MAX_BRIEF:
        cause = f"The brief has {len(brief):,} characters; the limit is {MAX_BRIEF:,}."
        raise Refusal(
            "too-large", cause, "Put the rest in a file, and name that in the brief.", field="brief"
        )
