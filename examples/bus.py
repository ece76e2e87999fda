"""What the example agents share. They run `runbus-agent ... --json`, as any program can."""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, Optional

PATIENCE = "600"  # seconds


def tool(*arguments: str, expecting: Optional[str] = None) -> Any:
    """Run one command. The refusal `expecting` gives None. Any other ends the agent, and is in its log."""
    done = subprocess.run(["runbus-agent", *arguments, "--json"], stdout=subprocess.PIPE, text=True)
    if not done.returncode:
        return json.loads(done.stdout)
    if json.loads(done.stdout)["error"]["code"] != expecting:
        sys.exit(f"runbus-agent {arguments[0]}: {done.stdout.strip()}")
    return None


def mail(*filters: str) -> Iterator[Any]:
    """Read each message as it arrives. `filters` are options of `wait`."""
    while True:
        for unread in tool("wait", "--timeout", PATIENCE, *filters):
            yield tool("read", unread["id"])


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], text=True)
