"""Moves commits between a joined agent's clone and the hub.

It writes only objects, and refs under `refs/runbus/`.
"""

import os
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, Optional

from ...client.http import HttpChannel
from ...client.mail import route
from ...client.repositories import fetch_pack, with_pack
from ...rules.git.refs import held, set_refs
from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.mail import Message
from ...rules.refusal import Refusal, quote
from ...rules.roster import OWN_RUN
from ...rules.shapes import load
from ...rules.text.wrapper import one_line, printable
from ...rules.work.attachments import Attachment
from ...rules.work.clones import RUN_BRANCH_HERE, OfferedCommit, SharedHistory, WantedHistory
from ...rules.work.commits import mail_ref
from ...rules.work.tasks import Task, task_ref
from ..identity.identity import SavedIdentity
from ..mailbox.mailbox import is_passing

_GUIDE = (
    "This run's branch is `runbus/main` in your clone. Joining again, landing and reading a commit update it."
    " Use plain git. Pass commits on with `send --commit HEAD`, and merge them into that branch with `land`."
)


class Clone:
    """A clone of the run's repository, and what it shares with the hub's copy.

    Another repository is refused. An empty one will do, and is sent the whole history.
    """

    def __init__(self, channel: HttpChannel, git: Git, run: str = OWN_RUN) -> None:
        self._channel, self._git = channel, git
        for deep in (None, True):
            self.shared = load(SharedHistory, channel.call("GET", route("runs", run, "commits", deep=deep)))
            self._haves = held(git, self.shared.commits)
            if self._haves:
                return
        if git("for-each-ref", "--count=1"):
            where, name = quote(git.work_tree or git.folder), quote(self.shared.repository.name)
            cause = f"{where} shares no commit with the run's repository, {name}."
            raise Refusal("other-repository", cause, "Work in a clone of that one, or in a new `git init`.")

    def supply(self, commit: str) -> None:
        """Upload what the hub lacks of a commit, so that a message or a landing may name it."""
        path = route("runs", self.shared.run_id, "commits")

        def ask(pack: Optional[Attachment]) -> Any:
            return self._channel.call("POST", path, OfferedCommit(commit, pack), wait=LONG_SECONDS)

        with_pack(self._channel, ask, self._git, commit, self._haves, None)

    def fetch(
        self,
        commit: Optional[str] = None,
        message: Optional[str] = None,
        landing: Optional[int] = None,
        task: Optional[Task] = None,
    ) -> None:
        """Bring `runbus/main` up to date, and fetch the commit of a message, a landing or a task."""
        run, head = self.shared.run_id, self.shared.head
        tips = sorted({head, commit or head})
        if len(held(self._git, tips)) < len(tips):
            path = route("runs", run, "commits", "pack")
            wanted = WantedHistory(self._haves, message, landing, task.id if task else None)
            fetch_pack(self._channel, path, wanted, self._git, tips)
        of_mail = {mail_ref(run, message): commit} if message and commit else {}
        of_task = {task_ref(task): commit} if task and commit else {}
        set_refs(self._git, {RUN_BRANCH_HERE: head, **of_mail, **of_task})


@contextmanager
def opened(identity: SavedIdentity, git: Git, run: str = OWN_RUN) -> Generator[Clone, None, None]:
    with closing(HttpChannel(identity.hub, identity.token)) as channel:
        yield Clone(channel, git, run)


def find(identity: SavedIdentity) -> Git:
    """Return the repository of the current folder, or else of the one in which the agent joined."""
    with suppress(Refusal, OSError):
        return Git.find(os.getcwd())
    try:
        return Git.find(identity.workspace or "/")
    except Refusal as refusal:
        remedy = "Work in a clone of the run's repository, or in a new `git init`."
        raise Refusal(refusal.code, "You are not in a git repository.", remedy) from None


def introduce(identity: SavedIdentity) -> str:
    """Fetch the run's branch for an agent that has joined, and tell it how to work with code."""
    try:
        with opened(identity, find(identity)) as clone:
            clone.fetch()
    except Refusal as refusal:
        cause = printable(refusal.message)
        return f"This run has a git repository, but its branch was not fetched: {cause} Then join again."
    check, setup = clone.shared.repository.check, clone.shared.repository.setup
    commands = one_line([each for each in (setup, check) if each])
    return _GUIDE + f" Landing first runs these of the operator's on this machine: {commands}." * bool(check)


def supply(identity: SavedIdentity, commit: str) -> None:
    with opened(identity, find(identity)) as clone:
        clone.supply(commit)


def receive(identity: SavedIdentity, message: Message) -> Message:
    """Fetch a message's commit, or return the message with the reason why this folder cannot take it.

    A fault that may pass is raised instead, so that the mail stays unread.
    """
    try:
        with opened(identity, find(identity), message.run_id or OWN_RUN) as clone:
            clone.fetch(message.commit, message.id)
    except Refusal as refusal:
        if is_passing(refusal):
            raise
        return replace(message, not_fetched=f"{refusal.message} Then read this again to fetch its commit.")
    return message
