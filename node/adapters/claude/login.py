"""Asks whether Claude Code is logged in. Without a login it shows no dialog, and says that it is idle."""

import json
import subprocess
from contextlib import suppress

from ....rules.link.launches import LaunchRecord
from ..probes import short_lived
from .rows import MALFORMED

_SECONDS = 20
_CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


def is_logged_out(record: LaunchRecord, env: dict[str, str], settings: str) -> bool:
    """Return True only if the program says so. A login that has expired shows when a turn fails."""
    if any(env.get(name) for name in _CREDENTIALS):
        return False
    command = [record.command[0], "--settings", settings, "auth", "status"]
    probe = short_lived(command, record.workspace, env, _SECONDS + 1, subprocess.DEVNULL)
    with suppress(OSError, subprocess.TimeoutExpired, *MALFORMED), probe as process:
        status = json.loads(process.communicate(timeout=_SECONDS)[0])
        return status["loggedIn"] is False and status["apiProvider"] == "firstParty"
    return False
