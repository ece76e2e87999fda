"""Rows that a batch has admitted, held back to be written in one statement for each table.

SQLite copies every page that a statement touches, to be able to undo it, and the interpreter changes
threads at every call. A batch pays both once.
"""

from typing import NamedTuple

from ...rules.draft import Draft
from ...rules.names import split_id
from ..db import request_keys
from ..db.models import Delivery, Message, Sequence
from ..db.sql import Statement, Transaction, insert_all
from ..mail import messages, search
from .addressing import Addressed


class MessageRow(NamedTuple):
    id: int
    run: str
    sender: str
    seq: int
    ts: str
    type: str
    body: str
    uid: str
    thread: int | None
    audience: tuple[list[str], list[str]] = [], []
    subject: str | None = None
    reply_to: str | None = None


ADD_MESSAGES = insert_all(Message, *MessageRow._fields)
_ADD_DELIVERIES = insert_all(
    Delivery, "id", "message", "run", "recipient", "state", "since", "wake", "warning", "asks"
)
_LAST_DELIVERY = Statement(Sequence.select(Sequence.seq).where(Sequence.name == "delivery"))


class InsertBuffer:
    """Rows not yet inserted. Call `write` before anything reads them, and before the commit."""

    def __init__(self, tx: Transaction, run: str) -> None:
        self._tx, self._run = tx, run
        self._last_message, self._last_delivery = messages.last_position(tx), tx.value(_LAST_DELIVERY) or 0
        self._messages: dict[tuple[str, int], MessageRow] = {}
        self._deliveries: list[tuple[object, ...]] = []
        self._last_question = 0
        self.verdicts: list[request_keys.Use] = []

    def holds_parent_of(self, draft: Draft) -> bool:
        return any(
            split_id(each) in self._messages for each in (draft.reply_to, draft.body.get("re")) if each
        )

    def add_message(self, sender: str, seq: int, draft: Draft, body: str, addressed: Addressed) -> int:
        to, cc, _, parent, subject = addressed
        self._last_message = position = self._last_message + 1
        if draft.type == "question":
            self._last_question = position
        thread = (parent["thread"] or parent["id"]) if parent else None
        self._messages[sender, seq] = MessageRow(
            *(position, self._run, sender, seq, self._tx.now, draft.type, body),
            *(messages.new_uid(), thread, (to, cc), subject, draft.reply_to),
        )
        return position

    def add_delivery(
        self, message: int, recipient: str, state: str, wake: str | None, warning: str | None
    ) -> int:
        """Add a delivery of the message that was added last."""
        self._last_delivery += 1
        asks = int(message == self._last_question)
        self._deliveries.append(
            (self._last_delivery, message, self._run, recipient, state, self._tx.now, wake, warning, asks)
        )
        return self._last_delivery

    def write(self) -> None:
        tx, count = self._tx, len(self._messages)
        tx.change_all(ADD_MESSAGES, list(self._messages.values()))
        tx.change_all(_ADD_DELIVERIES, self._deliveries)
        request_keys.remember(tx, *self.verdicts)
        self._messages, self._deliveries, self.verdicts = {}, [], []
        if self._last_message % search.MOST_BEHIND < count:
            search.catch_up_some(tx)
