"""Reads turns and usage from OpenCode's stored messages, so a new bridge finds what the last one missed.

Events only say which session to read. Each reply, a message of the assistant, is one model call. A fork
copies messages under new ids, so keys are made of their times.
"""

import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple, Optional

from ....rules.link.reports import CallUsage, Report, TurnReport
from ....rules.refusal import Refusal
from ..failures import Retries, failure_of
from .api import MALFORMED, Api, Json

_MOST_WORDS = 8192
_MOST_REMEMBERED = 1000
_ABORTED = "MessageAbortedError"


class _Reply(NamedTuple):
    """`end` is how its turn ended, if it is the turn's last reply. `completed` is 0 until it is."""

    key: str
    parent: str
    created: float
    completed: float
    error: Optional[Json]
    end: TurnReport
    usage: Optional[CallUsage]


def working_sessions(api: Api) -> dict[str, Json]:
    """Return the status of each session that is not idle."""
    try:
        statuses: dict[str, Json] = api.call("GET", "/session/status")
        return {session: status for session, status in statuses.items() if status["type"] != "idle"}
    except MALFORMED as error:
        raise ConnectionError(error) from None


class Sessions:
    """Reports what happened after `since`. The thread that reads events calls `note` and `note_all`."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._notes: deque[tuple[Optional[str], Optional[Json]]] = deque(maxlen=_MOST_REMEMBERED)
        self._changed: set[Optional[str]] = set()  # None means the agent's session and its sub-agents'
        self._errors: dict[Optional[str], tuple[Json, float]] = {}
        self._read_to: dict[str, float] = {}
        self._reported: dict[str, None] = {}
        self._retries = Retries()

    def note(self, session: str, error: Optional[Json]) -> None:
        self._notes.append((session, error))

    def note_all(self) -> None:
        self._notes.append((None, None))

    def reports(self, api: Api, own: str) -> list[Report]:
        """Read the sessions that changed. After an `OSError`, the next call reads them again."""
        while self._notes:
            session, error = self._notes.popleft()
            self._changed.add(session)
            if error and session == own:
                self._errors.setdefault(session, (error, time.time()))
        if not self._changed:
            return []
        sessions = {*filter(None, self._changed), *(_family(api, own) if None in self._changed else ())}
        found: list[Report] = []
        read_to, working = dict(self._read_to), dict[str, Json]()
        for session in sessions:
            with suppress(Refusal, *MALFORMED):  # it may have been deleted
                replies, prompts = self._read(api, session)
                done = [reply for reply in replies if reply.completed]
                found += [Report(each.key, each.completed, usage=each.usage) for each in done if each.usage]
                if session == own:
                    found += self._turns(api, own, replies, prompts)
                read_to |= {session: done[-1].created} if done else {}
        with suppress(Refusal):
            working = working_sessions(api)
        found = [each for each in found if each.key not in self._reported]
        found += self._retrying(own, working, has_moved=any(each.usage or each.turn for each in found))
        self._reported = dict.fromkeys([*self._reported, *(each.key for each in found)][-_MOST_REMEMBERED:])
        self._changed, self._read_to = set(), read_to
        return found

    def _read(self, api: Api, session: str) -> tuple[list[_Reply], dict[str, float]]:
        """Return the replies from the last complete one that was read, and when their prompts were made.

        A prompt that OpenCode made itself, to compact and go on, has the time 0.
        """
        replies: list[_Reply] = []
        prompts: dict[str, float] = {}
        start = self._read_to.get(session, self._since)
        for message in api.messages(session):
            with suppress(*MALFORMED):
                info = message["info"]
                created = info["time"]["created"] / 1000
                if info["role"] == "user":
                    is_own = all(part.get("synthetic") or part.get("auto") for part in message["parts"])
                    prompts[info["id"]] = 0 if is_own and message["parts"] else created
                elif created >= start:
                    replies.append(_reply(message))
                if info["role"] != "user" and created <= start:
                    break
        return replies[::-1], prompts

    def _turns(self, api: Api, own: str, replies: list[_Reply], prompts: dict[str, float]) -> list[Report]:
        found: list[Report] = []
        is_idle = own not in working_sessions(api)
        for before, reply in zip([None, *replies], replies):
            if before and _continues(before, reply, prompts):
                continue
            if before and before.completed:
                found.append(Report(f"{before.key}:end", before.completed, turn=before.end))
            if reply.created != self._read_to.get(own):
                key = f"opencode:{reply.created}:start"
                found.append(Report(key, reply.created, turn=TurnReport("started")))
        last = replies[-1] if replies else None
        # It was idle after the reading. Unless it has made a reply since, the last one was the turn's last.
        again = api.messages(own) if is_idle else ()
        newest = next((each for each in again if each["info"]["role"] != "user"), None)
        if last and last.completed and (last.error or (newest and _reply(newest).key == last.key)):
            found.append(Report(f"{last.key}:end", last.completed, turn=last.end))
        # A turn that fails before its model call, as with an unknown model, leaves no reply.
        if is_idle and own in self._errors:
            error, at = self._errors.pop(own)
            is_stored = any(reply.error == error or reply.created > at for reply in replies)
            is_passing = error.get("name") in (_ABORTED, "ContextOverflowError")
            if not (is_stored or is_passing or (last and not last.completed)):
                key = f"opencode:{next(iter(prompts), at)}:failed"
                found.append(Report(key, at, turn=_failure(error, at)))
        return found

    def _retrying(self, own: str, working: dict[str, Json], has_moved: bool) -> list[Report]:
        """Report long retries, a sub-agent's too, and that the turn goes on after them."""
        now, turns = time.time(), list[Optional[TurnReport]]()
        if (has_moved or own not in working) and self._retries.end() and own in working:
            turns.append(TurnReport("started"))
        for status in working.values() if own in working else ():
            with suppress(*MALFORMED):
                text = str(status["message"])[:_MOST_WORDS]
                turns.append(self._retries.add(text, now, status["next"] / 1000))
        return [Report(f"opencode:{turn.retry_at or now}:retry", now, turn=turn) for turn in turns if turn]


def _family(api: Api, own: str) -> list[str]:
    sessions = [own]
    for session in sessions:
        with suppress(Refusal, *MALFORMED):
            children = {str(child["id"]) for child in api.call("GET", f"/session/{session}/children")}
            sessions.extend(children.difference(sessions))
    return sessions


def _continues(before: _Reply, reply: _Reply, prompts: dict[str, float]) -> bool:
    """Return whether both are of one turn: they have one prompt, or the second's joined the turn."""
    if before.error or not before.completed:
        return False
    return before.parent == reply.parent or prompts.get(reply.parent, 0) <= before.completed


def _reply(message: Json) -> _Reply:
    info = message["info"]
    created, completed = info["time"]["created"] / 1000, info["time"].get("completed", 0) / 1000
    texts = (str(part["text"]) for part in message["parts"] if part["type"] == "text")
    words = None if info.get("summary") else "\n".join(texts)[:_MOST_WORDS] or None
    error = info.get("error")
    if error and error.get("name") != _ABORTED:
        end = _failure(error, completed)
    else:  # a turn stops at a tool call if the person rejects it
        end = TurnReport("interrupted" if error or info.get("finish") == "tool-calls" else "completed", words)
    usage = None
    with suppress(*MALFORMED):
        usage = _usage(info)
    key = f"opencode:{created}:{completed}:{usage.input if usage else 0}"
    return _Reply(key, str(info.get("parentID")), created, completed, error, end, usage)


def _usage(info: Json) -> Optional[CallUsage]:
    """It gives the cost 0 where it knows no price."""
    tokens = info["tokens"]
    output = int(tokens["output"]) + int(tokens.get("reasoning", 0))
    counts = (int(tokens["input"]), output, int(tokens["cache"]["read"]), int(tokens["cache"]["write"]))
    model = f"{info['providerID']}/{info['modelID']}"
    return CallUsage(model, *counts, float(info.get("cost", 0)) or None) if any(counts) else None


def _failure(error: Json, at: float) -> TurnReport:
    text, status, retry_at = str(error.get("name")), None, None
    with suppress(*MALFORMED):
        data = error["data"]
        text = str(data.get("message") or text)[:_MOST_WORDS]
        status = 401 if error["name"] == "ProviderAuthError" else data.get("statusCode")
        retry_at = at + int(data["responseHeaders"]["retry-after"])
    return TurnReport("failed", text, failure_of(text, status), retry_at)
