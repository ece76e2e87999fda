"""The digest."""

from datetime import UTC, datetime
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from .....rules.records import Digest
from .....rules.refusal import Refusal
from .....store.views import digest
from ...call import OBSERVE, Call, InRun

_Since = Annotated[datetime | None, QueryParameter(description="Count usage from then on. UTC by default.")]


@get("/v1/digest", access=OBSERVE)
async def get_digest(request: Call, run: InRun = None, since: _Since = None) -> Digest:
    """What needs a human, what went wrong, and each agent's state, last words and usage."""
    controller, run, start = request.controller, request.run_filter(run), _as_stored(since) if since else None
    return await controller.read(lambda db: digest.gather(db, request.caller, controller.limits, run, start))


def _as_stored(moment: datetime) -> str:
    try:
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="milliseconds")
    except OverflowError:
        raise Refusal(
            "invalid", "`since` is out of range.", "Give a time such as 2027-01-04T09:00:00Z."
        ) from None
