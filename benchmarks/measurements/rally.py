"""A launched agent that takes turns with another: `rally.py PARTNER TURNS REST REPORT [--serve] [--mcp]`.

It rests for REST seconds before each send. Each note holds the time of its send. Both agents are on one
machine, so they share that clock.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.rules.draft import Draft

_PATIENCE = 50


class ByMailbox:
    """The verbs, called in this process."""

    def __init__(self, mailbox: SpoolMailbox) -> None:
        self._mailbox = mailbox

    def send(self, partner: str, text: str) -> tuple[str, str]:
        """Return the message's id, and its recipient's name."""
        sent = self._mailbox.send(Draft("note", {"text": text}, [partner])).sent or sys.exit("No verdict.")
        return sent.id, sent.deliveries[0].to

    def wait(self) -> None:
        self._mailbox.wait(timeout=_PATIENCE)

    def read(self, message: str) -> None:
        self._mailbox.read(message)


class ByMcp:
    """The same verbs as tools of the launch's own `runbus-agent mcp`, called as a runtime does."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self._server = subprocess.Popen(["runbus-agent", "mcp"], stdin=pipe, stdout=pipe, text=True)
        client = {"name": "benchmark", "version": "1"}
        self._ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)

    def send(self, partner: str, text: str) -> tuple[str, str]:
        said = self._use("send", to=partner, text=text)
        if not said.startswith("Sent "):
            sys.exit(said)
        words = said.replace("(", " ").replace(")", " ").split()
        return words[1], next(word for word in words[3:5] if word != partner)

    def wait(self) -> None:
        self._use("wait", timeout=_PATIENCE)

    def read(self, message: str) -> None:
        self._use("read", id=message)

    def _use(self, tool: str, **arguments: object) -> str:
        result = self._ask("tools/call", name=tool, arguments=arguments)
        text = result["content"][0]["text"]
        return sys.exit(text) if result["isError"] else text

    def _ask(self, method: str, **parameters: object) -> dict:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        self._server.stdin.write(json.dumps(request) + "\n")
        self._server.stdin.flush()
        return json.loads(self._server.stdout.readline())["result"]


def play(partner: str, turns: int, rest: float, report: Path, *, serves: bool, mcp: bool) -> None:
    mailbox = SpoolMailbox(os.environ["RUNBUS_SPOOL"])
    name, verbs = mailbox.whoami().name, ByMcp() if mcp else ByMailbox(mailbox)
    sent: list[tuple[str, str, str]] = []
    arrived: list[tuple[str, str, str]] = []
    seconds: list[float] = []

    def send() -> None:
        time.sleep(rest)
        text = repr(time.monotonic())
        sent.append((*verbs.send(partner, text), text))

    def receive() -> None:
        verbs.wait()
        now = time.monotonic()
        for message in mailbox.inbox() or sys.exit("No mail came."):
            verbs.read(message.id)
            arrived.append((message.id, name, message.body["text"]))
            seconds.append(now - float(message.body["text"]))

    for step in ((send, receive) if serves else (receive, send)) * turns:
        step()
    staged = report.with_suffix(".tmp")
    staged.write_text(json.dumps({"sent": sent, "arrived": arrived, "seconds": seconds}))
    staged.rename(report)


if __name__ == "__main__":
    partner, turns, rest, report, *flags = sys.argv[1:]
    play(partner, int(turns), float(rest), Path(report), serves="--serve" in flags, mcp="--mcp" in flags)
