"""Speed counts only if every message arrived exactly once."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple


class Void(Exception):
    """The work went wrong, so its figures would mean nothing."""


class Skipped(Exception):
    """This machine lacks something that the measurement needs."""


class Copy(NamedTuple):
    """One message at one recipient. No two sends of a measurement share a text."""

    id: str
    recipient: str
    text: str


def exactly_once(sent: Iterable[Copy], arrived: Iterable[Copy]) -> int:
    """Compares what senders were promised with what recipients hold, and returns how many that is."""
    promised, held = Counter(sent), Counter(arrived)
    faults = {"missing": promised - held, "repeated or never sent": held - Counter(set(promised))}
    found = [
        f"{copies.total()} {fault}, such as {next(iter(copies)).id}"
        for fault, copies in faults.items()
        if copies
    ]
    if found or not promised:
        raise Void(f"Of {promised.total()} messages: {'; '.join(found) or 'there is nothing to check'}.")
    return promised.total()
