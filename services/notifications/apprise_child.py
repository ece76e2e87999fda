"""A program that checks one Apprise URL, or sends one notification to it.

The controller never loads Apprise: it is large, it can hang, and it logs URLs. This reads
`{"url", "title", "body"}` and prints `{"name", "failure"}`. Without a `body` it sends nothing.
"""

import io
import json
import logging
import os
import re
import signal
import sys
from importlib import import_module
from typing import Any

_LIFETIME_SECONDS = 60  # in case the controller dies, and cannot end it


def _attempt(url: str, title: str = "", body: str = "") -> tuple[str | None, str | None]:
    """Return the service's name, or None for a bad URL, and why the notification failed, if it did."""
    log = io.StringIO()
    logging.basicConfig(stream=log, level=logging.WARNING)
    apprise: Any = import_module("apprise")
    service = apprise.Apprise.instantiate(url)
    if service is None or not service.enabled or not 0 <= (service.port or 0) < 2**16:
        return None, "Apprise cannot use its URL"
    if not body or apprise.Apprise(service).notify(body, title, body_format="text"):
        return str(service.service_name), None
    # The log may hold the URL or the server's words, so only a status is taken from it.
    if status := re.search(r"error=(\d{3})\b", log.getvalue()):
        return str(service.service_name), f"it answered with status {status[1]}"
    unreachable = "connection error" in log.getvalue().lower()
    return str(service.service_name), "it gave no answer" if unreachable else "Apprise could not send to it"


if __name__ == "__main__":
    signal.alarm(_LIFETIME_SECONDS)
    name, failure = _attempt(**json.load(sys.stdin))
    print("\n" + json.dumps({"name": name, "failure": failure}), flush=True)
    os._exit(0)  # at once: until the controller stores the outcome, a crash repeats the notification
