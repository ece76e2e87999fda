"""Which runtime session is calling. Its shell, its hooks and its MCP server must all get the same answer.

A conversation outlives its process (`--resume`), and a process outlives its conversation (`/clear`), so a
session is known by both, as far as its runtime shows them.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Optional

from ...rules.platform.processes import arguments, lasting_start, processes
from ...rules.platform.system import read_text

# What each runtime sets for its children. A runtime that is above this process but did not pass on its
# environment is not the caller.
_VARIABLES = {
    "codex": "CODEX_THREAD_ID",
    "claude": "CLAUDE_CODE_SESSION_ID",
    "opencode": "OPENCODE",
    "gemini": "GEMINI_CLI",
}
_NAME_THE_CONVERSATION = ("codex", "claude")


class ParentProcess(NamedTuple):
    pid: int
    started: str
    command: list[str]


class RuntimeSession(NamedTuple):
    runtime: str
    conversation: Optional[str]
    process: Optional[ParentProcess] = None

    @property
    def marks(self) -> list[str]:
        """The names of the session's identity files, the most specific first."""
        found = [self.conversation, self.process and f"process-{self.process.pid}-{self.process.started}"]
        return [re.sub("[^A-Za-z0-9_-]", "_", f"{self.runtime}-{each}")[:160] for each in found if each]


def calling_session(
    runtime: Optional[str] = None, conversation: Optional[str] = None
) -> Optional[RuntimeSession]:
    """Find the caller's session. A hook or a tool call from Codex states its runtime and conversation."""
    candidates = [runtime] if runtime else [name for name in _VARIABLES if os.environ.get(_VARIABLES[name])]
    if not candidates:
        return None

    def stated(name: str) -> Optional[str]:
        return conversation or (os.environ.get(_VARIABLES[name]) if name in _NAME_THE_CONVERSATION else None)

    # One runtime may have started another, and then both variables are set: the nearest one is calling.
    for process in _ancestors():
        if "claude" in candidates and (current := _claude_conversation(process.pid)):
            if conversation or process.pid == os.getppid() or current == stated("claude"):
                # Its MCP server's variable stays behind after /clear.
                return RuntimeSession("claude", conversation or current, process)
            return RuntimeSession("claude", stated("claude"))
        name = _program(process.command)
        if name in candidates:
            # One Codex process serves many windows.
            return RuntimeSession(name, stated(name), None if name in _NAME_THE_CONVERSATION else process)
    # A sandbox hides the processes above it.
    return next((RuntimeSession(name, stated(name)) for name in candidates if stated(name)), None)


def _claude_conversation(pid: int) -> Optional[str]:
    folder = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads(read_text(f"{folder}/sessions/{pid}.json"))["sessionId"])
    return None


def _program(command: list[str]) -> str:
    """Return a command's program name: `gemini` for `node --flag /x/gemini.js`."""
    for word in command:
        name = re.split("[.-]", os.path.basename(word).lstrip("."))[0]
        if name not in ("node", "nodejs", "bun") and not word.startswith("-"):
            return name
    return ""


def _ancestors() -> Iterator[ParentProcess]:
    """Yield this process's ancestors, nearest first."""
    pid = os.getppid()
    with suppress(OSError, ValueError):
        while pid and (process := next(processes(pid), None)):
            yield ParentProcess(pid, lasting_start(process), arguments(process))
            pid = process.parent
