"""Many sends in one request. Each has its own key and its own result."""

from dataclasses import dataclass
from typing import Optional

from .draft import Draft
from .mail import Sent

MAX_BATCH = 64
MAX_BATCH_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Keyed:
    key: str
    draft: Draft


@dataclass(frozen=True)
class SendBatch:
    messages: list[Keyed]


@dataclass(frozen=True)
class Refused:
    code: str
    message: str


@dataclass(frozen=True)
class Outcome:
    """One message's result: `sent` or `error`. A refused message does not hold up the ones after it."""

    key: str
    sent: Optional[Sent] = None
    error: Optional[Refused] = None
