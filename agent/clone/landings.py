"""A joined agent's part in its landing: supplying the commit, and checking the merge on its own machine.

The check is followed by a process of its own, so it outlives a tool call. The hub takes that process's long
polls as a sign of life, and passes over a landing whose asker has gone silent.
"""

import fcntl
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ...client import landings
from ...client.channel import NotSent, Unreachable
from ...client.http import HttpChannel
from ...client.mail import MailClient
from ...client.operator_clone import read_copied
from ...node.disk import entries, make_folder
from ...node.git import checks
from ...node.git.check_tree import remove_tree
from ...node.launch.shim import python_command
from ...rules.git.runner import Git
from ...rules.link.landings import CheckJob
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load, parse
from ...rules.text.file_names import file_names
from ...rules.text.wrapper import one_line
from ...rules.work.code import MAX_CHECK_SECONDS, CopiedFile, Repository
from ...rules.work.landings import CANNOT_RUN, CheckVerdict, Landing, NewLanding
from ..identity.identity import SavedIdentity, explained, folder, own_folder
from ..mailbox.mailbox import is_passing
from .transfers import Clone, opened

R = TypeVar("R")

_OUTAGE_SECONDS = 3600
_RETRY_SECONDS = 1
_BEAT_SECONDS = 10  # well within the hub's patience


@dataclass(frozen=True)
class _Order:
    """What the following process reads from its standard input, since it holds the token."""

    hub: str
    token: str
    clone: str
    landing: Landing


def ask(identity: SavedIdentity, client: MailClient, git: Git, commit: str) -> Landing:
    """Supply a commit and queue its landing. If the run has a check, see that a process follows it."""
    try:
        with opened(identity, git) as clone:
            if has_check := bool(clone.shared.repository.check):
                with explained(f"{folder()}/"):  # before it holds the queue up
                    make_folder(f"{own_folder()}/checks")
            clone.supply(commit)
    except Unreachable as refusal:
        raise NotSent(refusal.code, refusal.message) from None
    landing = landings.ask(client, clone.shared.run_id, NewLanding(commit))
    if has_check and landing.is_open:
        _start(_Order(identity.hub, identity.token, git.work_tree or git.folder, landing))
    return landing


def update_branch(identity: SavedIdentity, git: Git) -> str:
    """Bring `runbus/main` up to date. A failure is only told, since the landing's outcome stands."""
    try:
        with opened(identity, git) as clone:
            clone.fetch()
    except Refusal as refusal:
        return f"runbus/main in your clone could not be updated: {one_line(refusal.message)}"
    return ""


def _start(order: _Order) -> None:
    process = subprocess.Popen(
        python_command("agent.clone.landings"),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    assert process.stdin
    with process.stdin:
        process.stdin.write(encode(order))
    threading.Thread(target=process.wait, daemon=True).start()


def main() -> None:
    """Follow a landing to its end, unless another process does."""
    order = load(_Order, parse(sys.stdin.buffer.read()))
    name = file_names([f"{order.landing.run_id}-{order.landing.id}"])[0]
    _sweep()
    make_folder(scratch := f"{folder()}/checks/{name}")
    with open(f"{scratch}/follower", "a") as lock, closing(HttpChannel(order.hub, order.token)) as channel:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        try:
            _follow(channel, order, scratch)
        finally:
            checks.end(scratch, order.landing.id)
            remove_tree(scratch)


def _follow(channel: HttpChannel, order: _Order, scratch: str) -> None:
    client, landing = MailClient(channel), order.landing
    while landing.state == "waiting":
        _insist(partial(landings.get, client, landing.run_id, landing.id))
        landing = landings.follow(client, landing, until_check=True)
    if landing.state == "checking":
        threading.Thread(target=_stay_present, args=[order, scratch], daemon=True).start()
        try:
            verdict = _check(channel, Git.find(order.clone), landing, scratch)
        except (Refusal, OSError) as error:
            cause = error.message if isinstance(error, Refusal) else error
            verdict = CheckVerdict(
                landing.commit or "", "set-up", CANNOT_RUN, f"The check could not run: {cause}"
            )
        landing = landings.follow(client, _insist(partial(landings.judge, client, landing, verdict)))
    Clone(channel, Git.find(order.clone), landing.run_id).fetch()


def _check(channel: HttpChannel, git: Git, landing: Landing, scratch: str) -> CheckVerdict:
    clone = _insist(partial(Clone, channel, git, landing.run_id))
    _insist(partial(clone.fetch, landing.commit, landing=landing.id))
    it = clone.shared.repository
    assert landing.commit and it.check
    job = CheckJob(landing.id, landing.commit, it.check, it.check_seconds, it.setup, _own_copies(git, it))
    while not (verdict := checks.poll(scratch, git.objects, job, os.environ.copy, _BEAT_SECONDS)):
        if not checks.wanted_in(scratch):
            raise Refusal("cancelled", "Its landing has ended.")
    return verdict


def _stay_present(order: _Order, scratch: str) -> None:
    """Hold long polls on the landing, and end its check if it is cancelled or the hub stays away."""
    landing = order.landing
    with closing(HttpChannel(order.hub, order.token)) as channel, suppress(Refusal):
        client = MailClient(channel)
        while landing.is_open:
            _insist(partial(landings.get, client, landing.run_id, landing.id))
            landing = landings.follow(client, landing)
    if os.path.exists(f"{scratch}/job"):
        checks.end(scratch, landing.id)


def _own_copies(git: Git, repository: Repository) -> list[CopiedFile]:
    """Return the clone's own versions of the run's copied files. The hub's are secrets for its nodes."""
    found: list[CopiedFile] = []
    for path in repository.copied:
        with suppress(Refusal):
            found.append(read_copied(git, path))
    return found


def _insist(request: Callable[[], R]) -> R:
    """Repeat a request while the hub is away."""
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return request()
        except Refusal as refusal:
            if not is_passing(refusal) or refusal.code == "storage" or time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_SECONDS)


def _sweep() -> None:
    """Delete the scratch folders that killed processes left, once no check can still be using them."""
    for name in entries(root := f"{folder()}/checks", missing_ok=True):
        with suppress(OSError):
            if time.time() - os.stat(f"{root}/{name}").st_mtime > 2 * MAX_CHECK_SECONDS:
                remove_tree(f"{root}/{name}")
