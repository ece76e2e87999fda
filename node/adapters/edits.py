"""Shows an edit that a runtime asks to make, given as old and new text, as the lines of a diff."""


def edit_lines(old: str, new: str) -> list[str]:
    """Return every line of both texts, with those that they share at either end as context.

    A final line break shows as an empty last line, so both texts can be read back exactly.
    """
    before, after = (text.split("\n") if text else [] for text in (old, new))
    first = _shared(before, after)
    last = _shared(before[first:][::-1], after[first:][::-1])
    parts = (
        (" ", before[:first]),
        ("-", before[first : len(before) - last]),
        ("+", after[first : len(after) - last]),
        (" ", before[len(before) - last :]),
    )
    return [sign + line for sign, lines in parts for line in lines]


def _shared(one: list[str], other: list[str]) -> int:
    """Return how many lines both begin with."""
    return next((at for at, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))
