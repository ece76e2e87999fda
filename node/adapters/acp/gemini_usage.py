"""Reads Gemini CLI's model calls from its chat logs. Over ACP it leaves out sub-agents and cut turns."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from glob import escape, glob
from typing import Any

from ....rules.link.reports import CallUsage, Report
from ..growing_file import GrowingFile


class GeminiUsage:
    def __init__(self, env: Mapping[str, str], since: float) -> None:
        home = env.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
        self._folders = f"{escape(home)}/.gemini/tmp/*/chats"
        self._since = since
        self._logs: dict[str, GrowingFile] = {}
        self._counted: set[str] = set()  # a message is written again at each change

    def reports(self, session: str) -> Iterator[Report]:
        own = glob(f"{self._folders}/session-*-{escape(session[:8])}.jsonl")
        if own:
            self._folders = escape(os.path.dirname(own[0]))
        for path in (*own, *glob(f"{self._folders}/{escape(session)}/*.jsonl")):
            for row in self._logs.setdefault(path, GrowingFile(path)).rows(b'"tokens"'):
                with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError):
                    report = _call(row)
                    if report.at >= self._since and report.key not in self._counted:
                        self._counted.add(report.key)
                        yield report


def _call(row: dict[str, Any]) -> Report:
    """Its `input` includes the cached tokens, and its `output` leaves out thoughts."""
    tokens = {
        name: int(row["tokens"].get(name, 0)) for name in ("input", "cached", "tool", "output", "thoughts")
    }
    read, written = tokens["input"] + tokens["tool"] - tokens["cached"], tokens["output"] + tokens["thoughts"]
    at = datetime.fromisoformat(row["timestamp"].replace("Z", "+00:00")).timestamp()
    usage = CallUsage(str(row.get("model") or "unknown"), read, written, tokens["cached"])
    return Report(f"gemini:{row['id']}", at, usage=usage)
