"""Tells an agent of outbox items that the hub refused, often long after `send` returned."""

from contextlib import suppress
from typing import Optional

from ...node.disk import FileBatch, entries, exists, read, read_json
from ...node.layout import Spool
from ...rules.mail import Rejection
from ...rules.refusal import Refusal
from ...rules.shapes import parse
from ...rules.text.wrapper import one_line, printable
from ..pages import cut
from .mailbox import Output
from .spool_channel import SpoolChannel

_MOST_SHOWN = 4
_MOST_DIGESTS = 256  # in one request


class LateRefusals:
    """A spool's refusals, by their names in rejected/, and which of them the agent has been shown."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._told: set[str] = set()

    def untold(self) -> Optional[Output]:
        found: dict[str, Rejection] = {}
        for item in self._items():
            with suppress(OSError, Refusal):  # a damaged one must not hide the mail
                if item in self._told or exists(self._marker(item)):
                    self._told.add(item)
                else:
                    found[item] = read_json(Rejection, self._spool.refusal(item))
        if not found:
            return None
        lines = [self._line(item, found[item]) for item in list(found)[:_MOST_SHOWN]]
        if more := len(found) - len(lines):
            lines.append(f"So it is with {more} more: see `runbus-agent rejects`, or the receipts tool.")
        return Output(None, "\n".join(lines), lambda: self.mark_told(found))

    def mark_told(self, refusals: dict[str, Rejection]) -> None:
        """Mark them shown, also at the hub, which then alerts no operator. On failure they show again."""
        digests = [each.digest for each in refusals.values()]
        with suppress(OSError):
            for at in range(0, len(digests), _MOST_DIGESTS):
                body = {"digests": digests[at : at + _MOST_DIGESTS]}
                SpoolChannel(self._spool).tell("POST", "/v1/rejections/seen", body)
            for item in refusals:
                FileBatch(self._spool.tmp).put({self._marker(item): b""}, durable=False)

    def _items(self) -> list[str]:
        names: list[str] = []
        with suppress(OSError):
            names = sorted(name for name in entries(self._spool.rejected) if name.startswith("refusal-"))
        return [name.removeprefix("refusal-").removesuffix(".json") for name in names]

    def _marker(self, item: str) -> str:
        return self._spool.history(item, "told")

    def _line(self, item: str, rejection: Rejection) -> str:
        what = f"key {one_line(rejection.key)}"
        with suppress(OSError, Refusal, LookupError, TypeError):
            draft = parse(read(f"{self._spool.rejected}/rejected-{item}.json"))
            what = one_line({name: draft[name] for name in ("to", "reply_to", "body") if draft[name]})
        why = cut(printable(f"{rejection.code}: {rejection.message}"), 500)
        return f"Not sent: the hub refused a message from your outbox, {cut(what, 200)}: {why}"
