"""Moves commits between a run's repository and a node. Only objects that the other side lacks travel.

It keeps only guesses of what nodes hold, so every step can be cut short and repeated.
"""

import asyncio
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from ..rules.git.history import sample_history
from ..rules.git.packs import MAX_PACK_BYTES, Pack, make_pack, oversized, remove_abandoned, take_pack
from ..rules.git.refs import check_hash, set_refs
from ..rules.git.runner import LONG_SECONDS, Git
from ..rules.git.trees import check_no_copied
from ..rules.link import commits as wire
from ..rules.link.commits import INLINE_BYTES, PACKS, Packed, Store, Target, Workspace
from ..rules.link.transfer import NodePath
from ..rules.refusal import Refusal
from ..rules.work.code import RUN_BRANCH, agent_ref, saved_ref
from ..store.db.sql import Transaction
from ..store.mail import commits
from ..store.runs import repositories
from .base import ActorMessage
from .link import Link, Pull, Push

R = TypeVar("R")
_Facts = tuple[list[str], list[str]]  # the commits that an agent may build on, and the run's copied paths
Writer = Callable[[Callable[[Transaction], _Facts]], Awaitable[_Facts]]

_ANSWER_SECONDS = 3 * LONG_SECONDS  # the node's own limits come first, since this one drops the link
_REMEMBERED = 32  # commits, for each repository on a node
_MOST_REPOSITORIES = 1024
_RECENT, _DEEP = 64, 100_000  # commits of history, from which a node is asked what it has
_THREADS = ThreadPoolExecutor(8, "git")


@dataclass(frozen=True)
class GiveCommits(ActorMessage[None]):
    """Have a repository on the node durably hold these commits of a run, under these refs.

    Of two open requests for one ref, either may win.
    """

    run: str
    into: Store | Workspace
    refs: dict[str, str]


@dataclass(frozen=True)
class FetchCommits(ActorMessage[None]):
    """Have the run's repository durably hold a commit from an agent's, under `ref` if one is given.

    Refusals: those of `BAD_PACK`, `secret-committed`, and `unknown-ref` if the agent has no such commit.
    """

    run: str
    agent: str
    commit: str
    ref: str | None
    most_bytes: int = MAX_PACK_BYTES


async def on_git_thread(work: Callable[[], R]) -> R:
    """Run blocking work on a repository. A fault of the disk becomes a refusal."""
    try:
        return await asyncio.wrap_future(_THREADS.submit(work))
    except OSError as error:
        cause = f"On the controller: {error}."
        raise Refusal("disk-error", cause, "Check that folder's disk and permissions.") from None


class CommitMover:
    """Serves both requests, for every node. For the event loop only."""

    def __init__(self, state: Path) -> None:
        self._state = state
        # By run, and by agent or else None for the node's store. The newest come last.
        self._held = WeakKeyDictionary[Link, dict[tuple[str, str | None], list[str]]]()
        self._turns = WeakValueDictionary[tuple[Link, str], asyncio.Lock]()

    async def give(self, link: Link, job: GiveCommits) -> None:
        """Send a small change at once, on a guess of what the node holds. Otherwise ask it first."""
        git, target, tips = self.repository(job.run), Target.of(job.into), list(job.refs.values())
        held = self._held.setdefault(link, {})
        guess = held.get((job.run, target.agent), []) + held.get((job.run, None), [])
        found: list[str] = []
        if not (guess and await self._send_on_guess(link, git, job, guess)):
            # One at a time, so that what two requests share travels once.
            async with self._turns.setdefault((link, target.store or job.run), asyncio.Lock()):
                asked = await on_git_thread(partial(sample_history, git, tips, _DEEP))
                answer = set(await link.call(wire.FindCommits(target, asked), _ANSWER_SECONDS))
                found = [each for each in asked if each in answer]
                await self._send(link, git, job, found, MAX_PACK_BYTES)
        self._remember(link, job.run, target.agent, [*found[:1], *tips])

    async def fetch(self, link: Link, job: FetchCommits, write: Writer) -> None:
        git, commit = self.repository(job.run), check_hash(job.commit)
        known, copied = await write(
            lambda tx: (commits.known_to(tx, job.run, job.agent), repositories.copied_paths(tx, job.run))
        )
        packed = None
        for depth in (_RECENT, _DEEP):
            haves = await on_git_thread(partial(_shared_history, git, job.agent, known, depth))
            request = wire.PackCommits(job.agent, commit, haves, job.most_bytes, depth == _RECENT)
            if packed := await link.call(request, _ANSWER_SECONDS):
                pack = await _pull(link, git, job, packed)
                await on_git_thread(partial(_take, git, job, pack, haves, copied))
                return self._remember(link, job.run, job.agent, [commit])
        raise Refusal("incomplete-pack", "The node sent no pack.")

    def repository(self, run: str) -> Git:
        return Git(str(repositories.path(self._state, run)))

    async def _send_on_guess(self, link: Link, git: Git, job: GiveCommits, guess: list[str]) -> bool:
        try:
            await self._send(link, git, job, guess, INLINE_BYTES)
        except Refusal as refusal:
            if refusal.code not in ("oversized-pack", "incomplete-pack"):
                raise
            if refusal.code == "incomplete-pack":
                self._held[link].pop((job.run, Target.of(job.into).agent), None)
            return False
        return True

    async def _send(self, link: Link, git: Git, job: GiveCommits, haves: list[str], most_bytes: int) -> None:
        packed = None
        if tips := sorted(set(job.refs.values()).difference(haves)):
            made = await on_git_thread(partial(_make, git, tips, haves, most_bytes))
            packed = made if isinstance(made, Packed) else await _push(link, made)
        await link.call(wire.TakeCommits(Target.of(job.into), job.refs, packed), _ANSWER_SECONDS)

    def _remember(self, link: Link, run: str, agent: str | None, tips: Iterable[str]) -> None:
        held = self._held.setdefault(link, {})
        held[run, agent] = [*dict.fromkeys([*held.pop((run, agent), []), *tips])][-_REMEMBERED:]
        if len(held) > _MOST_REPOSITORIES:
            del held[next(iter(held))]


def _folder(git: Git) -> str:
    """Return where a run's packs lie while they move, so that they go when its repository does."""
    return f"{git.folder}/transfers"


def _shared_history(git: Git, agent: str, known: list[str], depth: int) -> list[str]:
    """Return commits that an agent may build on: the run's branch, its own, and its mail's."""
    refs = (RUN_BRANCH, agent_ref(agent), saved_ref(agent))
    tips = filter(None, (repositories.read_ref(Path(git.folder), ref) for ref in refs))
    return sample_history(git, [*tips, *known], depth)


def _make(git: Git, tips: list[str], haves: list[str], most_bytes: int) -> Pack | Packed:
    pack = make_pack(git, tips, haves, _folder(git), most_bytes)
    if pack.size > INLINE_BYTES:
        return pack
    data = b64encode(pack.read()).decode()
    pack.remove()
    return Packed(pack.size, pack.sha256, data)


async def _push(link: Link, pack: Pack) -> Packed:
    name = os.path.basename(pack.path)
    try:
        await link.transfer(Push(pack.path, pack.size, pack.sha256, NodePath(".", f"{PACKS}/{name}")))
    finally:
        _THREADS.submit(pack.remove)
    return Packed(pack.size, pack.sha256, name=name)


async def _pull(link: Link, git: Git, job: FetchCommits, packed: Packed) -> bytes | str:
    """Return the bytes of a node's pack, or the path of a copy."""
    if packed.name is None:
        try:
            return b64decode(packed.data, validate=True)
        except ValueError:
            raise Refusal("damaged-pack", "The node sent a garbled pack.", "Send it again.") from None
    if packed.size > job.most_bytes:
        raise oversized(job.most_bytes)
    if packed.size < 0 or not re.fullmatch(
        r"[0-9a-f]{64} [0-9a-f]{24}\.pack", f"{packed.sha256} {packed.name}"
    ):
        raise Refusal("damaged-pack", "The node described its pack wrongly.", "Send it again.")
    folder, source = _folder(git), NodePath(".", f"{PACKS}/{packed.name}")
    await on_git_thread(partial(remove_abandoned, folder))
    target, start = f"{folder}/{os.urandom(12).hex()}.pack", f"{folder}/{job.agent}.{packed.sha256}.part"
    try:
        await link.transfer(Pull(source, packed.size, packed.sha256, target, start))
    except Refusal as refusal:
        if refusal.code != "bad-source":
            raise
        raise Refusal("damaged-pack", "The pack did not arrive as it was made.", refusal.message) from None
    finally:
        with suppress(Refusal):
            await link.call(wire.DropPack(packed.name), _ANSWER_SECONDS)
    return target


def _take(git: Git, job: FetchCommits, pack: bytes | str, known: list[str], copied: list[str]) -> None:
    vet = partial(check_no_copied, commit=job.commit, known=known, copied=copied)
    try:
        take_pack(git, pack, [job.commit], known, job.most_bytes, vet)
    finally:
        if isinstance(pack, str):
            os.unlink(pack)
    if job.ref:
        set_refs(git, {job.ref: job.commit})
