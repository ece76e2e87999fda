"""Tells an agent which mail its sub-agents read.

They share its identity, so their reads mark its mail, but what they are shown never enters its conversation.
Only a runtime's hooks tell the two apart.
"""

import json
import re
from typing import Any, Optional, cast

from ...rules.names import split_id
from ..disk import entries, make_folder, publish, remove

EVENT = "PostToolUse"
# The tools that can read mail, and those that can end with a sub-agent's result.
TOOLS = "^(Bash|Agent|.*wait_agent|mcp__runbus__.*)$"

_SHELL_READ = r"(?:read|reply|--reply-to)(?:\s+--\w+)*[\s='\"\\]+([\w-]+)"
_SHOWN = r'<runbus [^<>]*?message=\\*"([\w-]+)'
_MOST_LISTED = 20


def read_in(hook: dict[str, Any]) -> set[str]:
    """Return the ids of the messages that the hook's tool call may have marked read."""
    tool = str(hook.get("tool_name"))
    given = cast("dict[str, object]", hook["tool_input"] if isinstance(hook.get("tool_input"), dict) else {})
    found: list[object] = []
    if tool.endswith(("runbus__read", "runbus_read", "runbus__send", "runbus_send")):
        found = [given.get("id"), given.get("reply_to")]
    elif re.search(r"runbus-agent.*\b(read|reply)\b", command := str(given.get("command")), re.S):
        # An id may come from a variable, so the output counts too.
        found = re.findall(_SHELL_READ, command) + re.findall(_SHOWN, json.dumps(hook.get("tool_response")))
    return {each for each in found if isinstance(each, str) and split_id(each)}


class SubagentReads:
    """The reads that the agent has not been told of, as one empty file for each message."""

    def __init__(self, scratch: str) -> None:
        self._folder = f"{scratch}.subagent-reads"

    def add(self, messages: set[str]) -> None:
        for message in messages:
            make_folder(self._folder)
            publish(self._folder, f"{self._folder}/{message}", b"", durable=False)

    def take(self) -> Optional[str]:
        """Return a sentence that names those messages, and forget them."""
        messages = sorted(filter(split_id, entries(self._folder, missing_ok=True)))[:_MOST_LISTED]
        for message in messages:
            remove(f"{self._folder}/{message}")
        if not messages:
            return None
        return f"A sub-agent of yours read {', '.join(messages)}, which your inbox no longer lists."
