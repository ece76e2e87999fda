"""Claude Code: submit on its inbox socket, prove from its transcript, and see presence in its registry."""

import glob
import json
import os
import shlex
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Optional

from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import exists, publish, read
from .adapter import SERVER, Plan, Presence, Setting, Sight, Submission, Unsupported, lacking
from .flags import Flags

Entry = dict[str, Any]

# Claude Code silently drops what exceeds a burst of 30, refilled by one in 2 s. This stays just inside that.
_BURST, _REFILL_SECONDS = 27, 2.05
_SOCKET_SECONDS = 15
_TASK_SECONDS = 15
_PRESENCE: dict[object, Presence] = {"idle": "idle", "waiting": "approval"}


def config_folder(env: Mapping[str, str]) -> str:
    return env.get("CLAUDE_CONFIG_DIR") or f"{env.get('HOME') or os.path.expanduser('~')}/.claude"


class Window:
    """One running Claude Code: the oldest in the registry that `is_own` accepts."""

    def __init__(self, config: str, is_own: Callable[[Entry], bool]) -> None:
        self._config = config
        self._is_own = is_own
        self._entry_path: Optional[str] = None
        self._socket = ""
        self._transcripts: dict[str, _Transcript] = {}

    @classmethod
    def at(cls, socket_path: str, config: str) -> "Window":
        """For a process that Claude Code started, which has $CLAUDE_CODE_MESSAGING_SOCKET."""
        return cls(config, lambda entry: entry.get("messagingSocketPath") == socket_path)

    def look(self) -> Optional[Sight]:
        entry = self._entry()
        if not entry or not all(entry.get(name) for name in ("sessionId", "messagingSocketPath", "status")):
            return None
        self._socket = entry["messagingSocketPath"]
        folder = os.lstat(os.path.dirname(self._socket))
        if folder.st_uid != os.getuid() or folder.st_mode & 0o077:
            raise Unsupported(f"the folder of its socket {self._socket} is not private")
        session, presence = entry["sessionId"], _PRESENCE.get(entry["status"], "busy")
        return Sight(session, presence, presence != "approval" and self._transcript(session).has_room())

    def submit(self, submission: Submission) -> None:
        """Claude Code drops a line that names another session than its own, and answers nothing."""
        message = {"role": "user", "content": submission.text}
        line = {
            "type": "user",
            "message": message,
            "session_id": submission.session,
            "msg_id": submission.key,
        }
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(5)
            try:
                inbox.connect(self._socket)
            except OSError as error:
                raise Refusal(
                    "runtime", f"Claude Code's inbox socket could not be reached: {error}."
                ) from None
            inbox.sendall(encode(line) + b"\n")

    def proves(self, submission: Submission) -> bool:
        return self._transcript(submission.session).shows(submission)

    def _transcript(self, session: str) -> "_Transcript":
        transcript = self._transcripts.setdefault(session, _Transcript(self._config, session))
        transcript.catch_up()
        return transcript

    def _entry(self) -> Optional[Entry]:
        paths = (
            [self._entry_path]
            if self._entry_path
            else glob.glob(f"{glob.escape(self._config)}/sessions/*.json")
        )
        own: list[tuple[float, str, Entry]] = []
        for path in paths:
            with suppress(OSError, ValueError, KeyError, TypeError):
                entry = json.loads(read(path))
                os.kill(entry["pid"], 0)  # an entry outlives a process that was killed
                if self._is_own(entry):
                    own.append((entry["startedAt"], path, entry))
        _, self._entry_path, entry = min(own, default=(0, None, None))
        return entry


def _transcript_path(config: str, session: str) -> Optional[str]:
    return next(glob.iglob(f"{glob.escape(config)}/projects/*/{glob.escape(session)}.jsonl"), None)


class _Transcript:
    """The messages from outside that a session has taken in. Each row of the file is read once."""

    def __init__(self, config: str, session: str) -> None:
        self._config, self._session = config, session
        self._path: Optional[str] = None
        self._read = 0
        self._rows: dict[str, int] = {}
        self._drained = 0.0  # when the rate limit will have forgotten all of them

    def has_room(self) -> bool:
        return self._drained - time.time() < (_BURST - 1) * _REFILL_SECONDS

    def shows(self, submission: Submission) -> bool:
        if self._path is None or submission.key not in self._rows:
            return False
        with open(self._path, "rb") as file:
            file.seek(self._rows[submission.key])
            taken = self._taken(file.readline())
        return taken is not None and submission.text in taken[1]

    def catch_up(self) -> None:
        if self._path is None or not exists(self._path) or os.stat(self._path).st_size < self._read:
            self._path, self._read, self._drained = _transcript_path(self._config, self._session), 0, 0
        if self._path is None:
            return
        with open(self._path, "rb") as file:
            file.seek(self._read)
            while (line := file.readline()).endswith(b"\n"):
                if b'"msg_id"' in line and (taken := self._taken(line)):
                    self._rows[taken[0]] = self._read
                    self._drained = max(self._drained, min(taken[2], time.time())) + _REFILL_SECONDS
                self._read += len(line)

    def _taken(self, line: bytes) -> Optional[tuple[str, str, float]]:
        """Key, text and time of a message that began a turn or joined one. A row for the queue is neither."""
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            row = json.loads(line)
            if row["type"] == "user":
                origin, text = row["origin"], row["message"]["content"]
            elif row["type"] == "attachment" and row["attachment"]["type"] == "queued_command":
                origin, text = row["attachment"]["origin"], row["attachment"]["prompt"]
            else:
                return None
            if origin["kind"] == "peer" and row["sessionId"] == self._session and isinstance(text, str):
                when = datetime.fromisoformat(row["timestamp"].replace("Z", "+00:00"))
                return origin["msg_id"], text, when.timestamp()
        return None


class Claude(Window):
    def __init__(self, setting: Setting, env: dict[str, str]) -> None:
        super().__init__(config_folder(env), self._was_launched)
        self._setting, self._env = setting, env
        self._settings = f"{setting.folder}/claude-settings.json"
        self._opened = f"{setting.folder}/session-opened"
        self._first_seen = 0.0

    def plan(self) -> Plan:
        setting, flags = self._setting, Flags(self._setting.record.command)
        one_shot = flags.has("-p", "--print")
        if lack := lacking(setting.record, self._env, "--mcp-config", "--settings"):
            return Plan(flags.command(prompt=setting.task), needs_terminal=False, inbox_only=lack)
        publish(setting.folder, self._settings, encode(self._merged(flags.take("--settings"))), durable=False)
        servers = {"mcpServers": {SERVER: {"command": setting.tool, "args": ["mcp"]}}}
        added = ["--mcp-config", json.dumps(servers), "--settings", self._settings]
        if setting.resume:
            flags.take("--resume", "-r", "--session-id", "--from-pr")
            flags.drop("--continue", "-c", "--fork-session")
            # A session in which nothing was said has no transcript, and cannot be resumed.
            added += [
                "--resume" if _transcript_path(self._config, setting.resume) else "--session-id",
                setting.resume,
            ]
        command = flags.command(*added, prompt=setting.task, resuming=bool(setting.resume))
        lack = Unsupported("with --print, Claude Code ends after one answer") if one_shot else None
        return Plan(command, needs_terminal=not one_shot, inbox_only=lack)

    def look(self) -> Optional[Sight]:
        sight = super().look()
        never_seen = sight is None and not self._socket and exists(self._opened)
        if never_seen and time.time() - os.stat(self._opened).st_mtime > _SOCKET_SECONDS:
            raise Unsupported("this Claude Code opened a session, but no inbox socket for it")
        if sight and self._setting.task:
            # The socket opens a moment before the task is taken up, and mail must not overtake that.
            self._first_seen = self._first_seen or time.monotonic()
            early = time.monotonic() - self._first_seen < _TASK_SECONDS
            if early and not _transcript_path(self._config, sight.session):
                return sight._replace(accepting=False)
        return sight

    def _was_launched(self, entry: Entry) -> bool:
        started_since = entry["startedAt"] / 1000 >= os.stat(self._settings).st_mtime - 1
        return started_since and os.getpgid(entry["pid"]) == self._setting.group

    def _merged(self, given: Optional[str]) -> Entry:
        """Only the last --settings counts, so the user's own are carried in ours."""
        record = self._setting.record
        notice = shlex.join([self._setting.tool, "notice", "--format", "claude"])
        hooks = [("SessionStart", notice), ("UserPromptSubmit", notice)]
        hooks.append(("SessionStart", shlex.join(["touch", self._opened])))
        try:
            if given and not given.lstrip().startswith("{"):
                with open(os.path.join(record.workspace, given), encoding="utf-8") as file:
                    given = file.read()
            settings = json.loads(given or "{}")
            for event, command in hooks:
                hook = {"hooks": [{"type": "command", "command": command}]}
                settings.setdefault("hooks", {}).setdefault(event, []).append(hook)
            if record.allow_bus_tools:
                settings.setdefault("permissions", {}).setdefault("allow", []).append(f"mcp__{SERVER}")
        except (ValueError, AttributeError) as error:
            raise Refusal(
                "invalid", f"its --settings are not Claude Code's JSON settings ({error})."
            ) from None
        return settings | ({"crossSessionInbound": "accept"} if record.accept_inbound else {})
