"""The parts that rows of Claude Code's transcripts share. Their format is not documented."""

from datetime import datetime
from typing import Any, cast

Row = dict[str, Any]

# What reading a row of another shape raises.
MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


def time_of(row: Row) -> float:
    return datetime.fromisoformat(row["timestamp"].replace("Z", "+00:00")).timestamp()


def blocks(row: Row, kind: str) -> list[Row]:
    """Return the content blocks of this kind in the row's message."""
    content = row["message"]["content"]
    return (
        [each for each in cast("list[Row]", content) if each["type"] == kind] if type(content) is list else []
    )


def text_of(row: Row) -> str:
    return "\n".join(each["text"] for each in blocks(row, "text"))


def is_answer(row: Row) -> bool:
    """Return whether the row is a part of a model's answer. Claude Code writes some in the model's name."""
    return row["type"] == "assistant" and row["message"]["model"] != "<synthetic>"


def is_interruption(row: Row) -> bool:
    if row["type"] != "user" or "turnOrigin" in row:
        return False
    return text_of(row).startswith("[Request interrupted by user")
