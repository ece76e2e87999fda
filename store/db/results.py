"""The results of keyed writes: stored in the commit that has the effect, and given again to a repeat.

Sends, launches and joins keep their keys for good, in `request_keys`. Other keyed writes use `Once`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from ...rules.link.inventory import key_hash
from ...rules.refusal import Refusal
from .models import Result
from .request_keys import reused
from .sql import Session, Statement, Transaction, slot, slots, timestamp

R = TypeVar("R")

KEPT_SECONDS = 24 * 3600
KEPT_FOR_A_CALLER = 1024

_OWN = Result.caller == slot("caller")
_FIRST_TOO_MANY = (
    Result.select(Result.id).where(_OWN).order_by(Result.id.desc()).limit(1).offset(slot("kept"))
)

_FIND = Statement(Result.select().where(_OWN, Result.key == slot("key")))
_ADD = Statement(Result.insert(**slots("caller", "key", "content", "answer", "ts")))
_FORGET_OLD = Statement(Result.delete().where(Result.ts < slot("since")))
_FORGET_EXCESS = Statement(Result.delete().where(_OWN, Result.id <= _FIRST_TOO_MANY))


@dataclass(frozen=True)
class Once:
    """A request that is to be done once. `content` is its hash. With no `key`, it is done each time."""

    caller: str = ""
    key: str | None = None
    content: bytes = b""

    def __call__(
        self, kind: type[R], work: Callable[[Transaction], R], *, secret: str | None = None
    ) -> Callable[[Transaction], R]:
        """Wrap a write that returns a `kind`. A refusal changes nothing, so it uses no key up.

        `secret` names a field of the result that must not be stored, so no repeat can be answered from here.
        """

        def write(tx: Transaction) -> R:
            first: Any = self.recall(tx, kind)
            if first is not None and secret:
                cause = f"This request has made {first.id} already, whose secret the hub no longer holds."
                raise Refusal("secret-gone", cause, "Revoke it, and ask again with a new key.")
            if first is not None:
                return first
            result: Any = work(tx)
            self._store(tx, replace(result, **{secret: None}) if secret else result)
            return result

        return write

    def recall(self, db: Session, kind: type[R]) -> R | None:
        """Return the first result, if there is one. Refuse other content under the same key."""
        if self.key is None or not (first := db.row(_FIND, caller=self.caller, key=key_hash(self.key))):
            return None
        if first["content"] != self.content:
            raise reused(self.key)
        return msgspec.json.decode(first["answer"], type=kind)

    def _store(self, tx: Transaction, result: object) -> None:
        assert result is not None, "`recall` could not tell it from no result"
        if self.key is None:
            return
        key, answer = key_hash(self.key), msgspec.json.encode(result)
        tx.insert(_ADD, caller=self.caller, key=key, content=self.content, answer=answer, ts=tx.now)
        tx.change(_FORGET_OLD, since=timestamp(-KEPT_SECONDS))
        tx.change(_FORGET_EXCESS, caller=self.caller, kept=KEPT_FOR_A_CALLER)


UNKEYED = Once()
