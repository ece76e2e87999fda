"""A running Claude Code: submit on its socket, prove from its transcript, see presence in its registry."""

import glob
import json
import os
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Optional

from ....rules.link.reports import Report
from ....rules.platform.processes import start_ticks
from ....rules.refusal import Refusal
from ....rules.shapes import encode
from ....rules.wakes import Activity
from ...disk import exists, is_private, read
from ..adapter import RuntimeInput, RuntimeStatus, Unsupported
from ..held_socket import HeldSocket
from .conversation import Conversation
from .rows import MALFORMED, time_of

Entry = dict[str, Any]

# In a server's entry, this shows its tools without a search. With --print, the prompt also waits for them.
ALWAYS_LOAD = {"alwaysLoad": True}

# Claude Code silently drops what exceeds a burst of 30, refilled by one in 2 s. This stays just inside that.
_BURST, _REFILL_SECONDS = 27, 2.05
_PRESENCE: dict[object, Activity] = {"idle": "idle", "waiting": "approval"}


def may_read(folder: str) -> str:
    """Return the permission rule that lets Claude Code read what is in a folder, and not write it."""
    return f"Read(/{folder}/**)"


def config_folder(env: Mapping[str, str]) -> str:
    return env.get("CLAUDE_CONFIG_DIR") or f"{env.get('HOME') or os.path.expanduser('~')}/.claude"


class Window:
    """One running Claude Code: the oldest in the registry that `is_own` accepts.

    It reports what happened after the Unix time `since`: its turns and, unless `turns_only`, its usage.
    """

    def __init__(
        self, config: str, is_own: Callable[[Entry], bool], since: float, *, turns_only: bool
    ) -> None:
        self._since, self._turns_only = since, turns_only
        self._conversation: Optional[Conversation] = None
        self._seen: Entry = {}
        self._reports: list[Report] = []
        self._has_looked = False
        self._config = config
        self._is_own = is_own
        self._entry_path: Optional[str] = None
        self._socket = ""
        self._inbox = HeldSocket("")
        self._transcripts: dict[str, _Transcript] = {}

    def look(self) -> Optional[RuntimeStatus]:
        entry, self._has_looked = self._catch_up(), True
        if not entry or not all(entry.get(name) for name in ("sessionId", "messagingSocketPath", "status")):
            return None
        if (path := entry["messagingSocketPath"]) != self._inbox.path:
            self._inbox = HeldSocket(path)
        self._socket = self._inbox.address()
        if self._socket == path and not is_private(os.path.dirname(path)):
            raise Unsupported(f"the folder of its socket {path} is not private")
        session, presence = entry["sessionId"], _PRESENCE.get(entry["status"], "busy")
        accepting = presence != "approval" and self._transcripts[session].is_under_rate_limit()
        if presence == "idle" and self._running_turn():
            presence = "busy"  # until the transcript tells how the turn ended
        return RuntimeStatus(session, presence, accepting)

    def reports(self) -> list[Report]:
        if not self._has_looked:
            self._catch_up()
        taken, self._reports, self._has_looked = self._reports, [], False
        return taken + (self._conversation.take() if self._conversation else [])

    def submit(self, submission: RuntimeInput) -> None:
        self._write(submission)

    def proves(self, submission: RuntimeInput) -> bool:
        return self._transcript(submission.session).shows(submission)

    def _write(self, submission: RuntimeInput, **more: str) -> None:
        """Write to the inbox socket, which never answers. Claude Code drops a line for another session."""
        session, key, text = submission
        message = {"role": "user", "content": text}
        line = {"type": "user", "message": message, "session_id": session, "msg_id": key, **more}
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(5)
            try:
                inbox.connect(self._socket)
            except OSError as error:
                raise Refusal(
                    "runtime", f"Claude Code's inbox socket could not be reached: {error}."
                ) from None
            inbox.sendall(encode(line) + b"\n")

    def _catch_up(self) -> Entry:
        """Read the registry, then its conversation's new rows. Return the entry, empty if it is gone."""
        entry = self._seen = self._entry() or {}
        session, earlier = entry.get("sessionId"), self._conversation
        if session and (path := self._transcript(session).path) != (earlier and earlier.path):
            if earlier:
                earlier.catch_up(is_idle=False)
                earlier.turns.end_unmarked(time.time())
                self._reports += earlier.take()
            self._conversation = (
                Conversation(path, self._since, turns_only=self._turns_only) if path else None
            )
        if self._conversation:
            self._conversation.catch_up(is_idle=entry.get("status") == "idle")
        return entry

    def _running_turn(self) -> Optional[str]:
        return self._conversation.turns.running if self._conversation else None

    def _transcript(self, session: str) -> "_Transcript":
        transcript = self._transcripts.setdefault(session, _Transcript(self._config, session))
        transcript.catch_up()
        return transcript

    def _entry(self) -> Optional[Entry]:
        registry = f"{glob.escape(self._config)}/sessions/*.json"
        own: list[tuple[float, str, Entry]] = []
        for path in [self._entry_path] if self._entry_path else glob.glob(registry):
            with suppress(OSError, ValueError, KeyError, TypeError):
                entry = json.loads(read(path))
                os.kill(entry["pid"], 0)  # an entry outlives a process that was killed
                if self._is_own(entry) and not _is_of_another_process(entry):
                    own.append((entry["startedAt"], path, entry))
        _, self._entry_path, entry = min(own, default=(0, None, None))
        return entry


def _is_of_another_process(entry: Entry) -> bool:
    """Return whether the process with its pid is not its writer. Hosts that share a home share the registry.

    Only on Linux are both starts known in the same form, as clock ticks.
    """
    stated = str(entry.get("procStart"))
    return stated.isdecimal() and start_ticks(entry["pid"]) not in (None, stated)


def transcript_path(config: str, session: str) -> Optional[str]:
    return next(glob.iglob(f"{glob.escape(config)}/projects/*/{glob.escape(session)}.jsonl"), None)


class _Transcript:
    """The messages from outside that a session has taken in. Each row of the file is read once."""

    def __init__(self, config: str, session: str) -> None:
        self._config, self._session = config, session
        self.path: Optional[str] = None
        self._read = 0
        self._rows: dict[str, int] = {}
        self._drained = 0.0  # when the rate limit will have forgotten all of them

    def is_under_rate_limit(self) -> bool:
        return self._drained - time.time() < (_BURST - 1) * _REFILL_SECONDS

    def shows(self, submission: RuntimeInput) -> bool:
        if self.path is None or submission.key not in self._rows:
            return False
        with open(self.path, "rb") as file:
            file.seek(self._rows[submission.key])
            taken = self._taken(file.readline())
        return taken is not None and submission.text in taken[1]

    def catch_up(self) -> None:
        if self.path is None or not exists(self.path) or os.stat(self.path).st_size < self._read:
            self.path, self._read, self._drained = transcript_path(self._config, self._session), 0, 0
        if self.path is None or os.stat(self.path).st_size == self._read:
            return
        with open(self.path, "rb") as file:
            file.seek(self._read)
            while (line := file.readline()).endswith(b"\n"):
                if b'"msg_id"' in line and (taken := self._taken(line)):
                    self._rows[taken[0]] = self._read
                    self._drained = max(self._drained, min(taken[2], time.time())) + _REFILL_SECONDS
                self._read += len(line)

    def _taken(self, line: bytes) -> Optional[tuple[str, str, float]]:
        """Return the key, text and time of a row whose message began or joined a turn, or else None."""
        with suppress(*MALFORMED):
            row = json.loads(line)
            if row["type"] == "user":
                origin, text = row["origin"], row["message"]["content"]
            elif row["type"] == "attachment" and row["attachment"]["type"] == "queued_command":
                origin, text = row["attachment"]["origin"], row["attachment"]["prompt"]
            else:
                return None
            if origin["kind"] == "peer" and row["sessionId"] == self._session and isinstance(text, str):
                return str(origin["msg_id"]), text, time_of(row)
        return None
