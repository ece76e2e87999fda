"""Many sends in one request. Each has its own key and its own result."""

from typing import Optional

from .draft import Draft
from .frozen import frozen
from .mail import Sent

MAX_BATCH = 64
MAX_BATCH_BYTES = 1024 * 1024


@frozen
class Keyed:
    key: str
    draft: Draft


@frozen
class SendBatch:
    messages: list[Keyed]


@frozen
class Refused:
    code: str
    message: str


@frozen
class Outcome:
    """One message's result: `sent` or `error`. A refused message does not hold up the ones after it."""

    key: str
    sent: Optional[Sent] = None
    error: Optional[Refused] = None
