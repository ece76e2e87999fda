"""What `log` and `search` read with --archive: folders on this machine, and no controller."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import click

from ...rules.mail import Found, Message
from ...rules.refusal import Refusal
from ..ui.output import complain


class Archives:
    """The runs in an archive, or in a folder of them. As a context, it ends by naming what it left out."""

    def __init__(self, folder: str, run: str | None, senders: Sequence[str]) -> None:
        from ...store.retention import reading

        runs, self._refused = reading.open_all(Path(folder), run)
        self.runs = {each.id: each for each in runs}  # of two copies of a run, one is read
        self._senders = senders
        if not self._refused:  # else the name may be in what is left out
            reading.check_senders(runs, senders)

    def __enter__(self) -> "Archives":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._refused and not failure:
            for refusal in self._refused:
                complain(f"Left out: {refusal.message}")
            raise click.exceptions.Exit(1)

    def log(self, since: str | None, tail: int | None) -> Iterable[Message]:
        messages = self._messages(datetime.fromisoformat(since) if since else None)
        return messages if tail is None else deque(messages, tail)

    def search(self, words: str, limit: int) -> list[Found]:
        from ...store.retention import reading

        return reading.search(self._messages(None), words, limit)

    def _messages(self, since: datetime | None) -> Iterator[Message]:
        for run in self.runs.values():
            try:
                yield from run.messages(self._senders, since)
            except Refusal as refusal:
                self._refused.append(refusal)
