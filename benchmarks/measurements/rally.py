"""A launched agent that takes turns with another: `rally.py PARTNER TURNS REPORT [--serve]`.

Each note holds the time of its send. Both agents are on one machine, so they share that clock.
"""

import json
import os
import sys
import time
from pathlib import Path

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.rules.draft import Draft

# Lets the last receipts settle and the partner begin to wait, so that each note meets an idle bus.
_REST_SECONDS = 0.02


def play(partner: str, turns: int, report: Path, serves: bool) -> None:
    mailbox = SpoolMailbox(os.environ["RUNBUS_SPOOL"])
    name = mailbox.whoami().name
    sent: list[tuple[str, str, str]] = []
    arrived: list[tuple[str, str, str]] = []
    seconds: list[float] = []

    def send() -> None:
        time.sleep(_REST_SECONDS)
        text = repr(time.monotonic())
        verdict = mailbox.send(Draft("note", {"text": text}, [partner])).sent or sys.exit("The link is down.")
        sent.append((verdict.id, verdict.deliveries[0].to, text))

    def receive() -> None:
        mail = mailbox.wait(timeout=60)
        now = time.monotonic()
        for message in mail:
            mailbox.read(message.id)
            arrived.append((message.id, name, message.body["text"]))
            seconds.append(now - float(message.body["text"]))

    for step in ((send, receive) if serves else (receive, send)) * turns:
        step()
    staged = report.with_suffix(".tmp")
    staged.write_text(json.dumps({"sent": sent, "arrived": arrived, "seconds": seconds}))
    staged.rename(report)


if __name__ == "__main__":
    play(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), "--serve" in sys.argv)
