"""A concern's identity, and the survey that collects those which hold at one moment."""

import math
import time
from datetime import datetime
from typing import NamedTuple

from ...rules.limits import Limits
from ...rules.work.concerns import ConcernKind
from ..db.sql import Session

# The subject of a concern about mail whose cause has a concern of its own. No target is told of it.
EXPLAINED = "explained"
_USUAL_SECONDS = 300  # for a finish or an archival


class ConcernKey(NamedTuple):
    """A concern's identity, which outlasts its wording. `subject` tells apart those of one kind."""

    kind: ConcernKind
    subject: str = ""
    run: str | None = None
    agent: str | None = None

    @property
    def node(self) -> str | None:
        return self.subject if self.kind == "node" else None


class Survey:
    """Collects each concern's cause and remedy, and the next time at which the clock alone changes one."""

    def __init__(self, db: Session, limits: Limits) -> None:
        self.db, self.limits = db, limits
        self.found: dict[ConcernKey, tuple[str, str]] = {}
        self.hidden: set[ConcernKey] = set()
        self.early: set[ConcernKey] = set()
        self.valid_until = math.inf

    def add(self, key: ConcernKey, cause: str, remedy: str = "", *, hidden: bool = False) -> None:
        """Add a concern. A `hidden` one is out of sight but not over: it is not shown, started or ended."""
        if hidden:
            self.hidden.add(key)
        else:
            self.found[key] = cause, remedy

    def add_unfinished(self, key: ConcernKey, cause: str, remedy: str, began: str) -> None:
        """Add work that may just be under way. While it is `early`, it is shown, but not stored or told."""
        self.add(key, cause, remedy)
        if time.time() < datetime.fromisoformat(began).timestamp() + _USUAL_SECONDS:
            self.early.add(key)
            self.changes_at(began, _USUAL_SECONDS)

    def changes_at(self, moment: str, seconds_later: float = 0) -> None:
        """Note a time at which a concern starts or ends with no commit."""
        self.valid_until = min(self.valid_until, datetime.fromisoformat(moment).timestamp() + seconds_later)
