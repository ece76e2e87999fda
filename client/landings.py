"""Asking for a landing, following it, and listing a run's."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Optional

from ..rules.refusal import Refusal
from ..rules.shapes import load
from ..rules.work.landings import CheckVerdict, Landing, NewLanding
from .channel import Unreachable
from .mail import PAGE, MailClient, route

POLL_SECONDS = 20

_OUTAGE_SECONDS = 30


def ask(
    client: MailClient, run: str, new: NewLanding, *, wait: float = 0, until_check: bool = False
) -> Landing:
    """Queue a landing, or find the same one again, and wait a while for its end."""
    path = route("runs", run, "landings", wait=wait, until_check=until_check or None)
    return load(Landing, client.channel.call("POST", path, new, wait=wait))


def follow(
    client: MailClient,
    landing: Landing,
    timeout: Optional[float] = None,
    *,
    until_check: bool = False,
    stop: Callable[[], bool] = lambda: False,
) -> Landing:
    """Return the landing once it has ended, or as last seen when time is up or the hub stays away.

    With `until_check`, also return when it is to be checked.
    """
    answered = time.monotonic()
    deadline = answered + (float("inf") if timeout is None else timeout)
    while landing.is_open and not (until_check and landing.state == "checking") and not stop():
        if (left := min(deadline, answered + POLL_SECONDS + _OUTAGE_SECONDS) - time.monotonic()) <= 0:
            break
        wait = round(min(left, POLL_SECONDS), 3)
        path = _path(landing, wait=wait, until_check=until_check or None)
        try:
            landing, answered = load(Landing, client.channel.call("GET", path, wait=wait)), time.monotonic()
        except Refusal as refusal:
            if not isinstance(refusal, Unreachable) and refusal.code not in ("unavailable", "overloaded"):
                raise
            time.sleep(min(left, 0.5))
    return landing


def judge(client: MailClient, landing: Landing, verdict: CheckVerdict) -> Landing:
    """Give the verdict of a check that the caller ran for its own landing."""
    return load(Landing, client.channel.call("POST", _path(landing, "verdict"), verdict))


def mark_seen(client: MailClient, landing: Landing) -> None:
    """Say that the caller has the outcome. If that fails, it only gets a notice as well."""
    with suppress(Refusal):
        client.channel.call("POST", _path(landing, "seen"))


def get(client: MailClient, run: str, landing: int) -> Landing:
    return load(Landing, client.channel.call("GET", route("runs", run, "landings", landing)))


def cancel(client: MailClient, run: str, landing: int) -> Landing:
    return load(Landing, client.channel.call("POST", route("runs", run, "landings", landing, "cancel")))


def of_run(client: MailClient, run: str) -> list[Landing]:
    """Return a run's landings in the order asked. An agent gets only its own."""
    found: list[Landing] = []
    while True:
        path = route("runs", run, "landings", after=found[-1].id if found else 0, limit=PAGE)
        found += (page := load(list[Landing], client.channel.call("GET", path)))
        if len(page) < PAGE:
            return found


def _path(landing: Landing, *more: str, **query: Any) -> str:
    return route("runs", landing.run_id, "landings", landing.id, *more, **query)
