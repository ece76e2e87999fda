"""How the example agents reach the bus: they run `runbus-agent ... --json`, as any program can."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any, Optional

PATIENCE = 600  # seconds


def tool(*arguments: str) -> Any:
    """Run one command. A refusal ends the agent, with the reason in its log."""
    done = subprocess.run(["runbus-agent", *arguments, "--json"], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"runbus-agent {arguments[0]}: {done.stdout.strip()}")
    return json.loads(done.stdout)


def send(to: str, kind: str, body: dict[str, Any], *options: str) -> None:
    tool("send", "--to", to, "--type", kind, "--body", json.dumps(body), *options)


def mail(sender: Optional[str] = None) -> Iterator[Any]:
    """Read each message as it arrives. If `sender` exits with nothing more to say, so does this agent."""
    only = ["--from", sender] if sender else []
    while True:
        for unread in tool("wait", "--timeout", str(PATIENCE), *only):
            yield tool("read", unread["id"])


def meet(*labels: str) -> None:
    """Wait until these agents are in the run, since mail to anyone else is refused."""
    deadline = time.monotonic() + PATIENCE
    while missing := set(labels) - {agent["label"] for agent in tool("agents")}:
        if time.monotonic() > deadline:
            sys.exit(f"Nobody was launched with the label {', '.join(sorted(missing))}.")
        time.sleep(0.5)
