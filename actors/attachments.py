"""Moves a spool's files and commits beside its exchanges: pulls before an admission, pushes before an offer.

Nothing here needs to survive a crash. The next round finds the same item or mail, and its transfers resume.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..rules.authority import Caller
from ..rules.git.history import describe
from ..rules.link.commits import Workspace
from ..rules.link.outbox import Submission
from ..rules.link.transfer import EndPush, NodePath
from ..rules.link.wire import DropFiles, Item, PlaceFile, Verdict
from ..rules.mail import TRANSFERRING, Message
from ..rules.refusal import Refusal, quote
from ..rules.text.file_names import file_names
from ..rules.work.attachments import FILES_FULL, MISSING, Attachment
from ..rules.work.code import RUN_BRANCH, kept_ref
from ..rules.work.commits import mail_ref
from ..store.agents.arrivals import HELD, MOST_OPEN, NONE, ON_THEIR_WAY, Arrivals, is_small
from ..store.agents.exchanges import Offer
from ..store.db.sql import Transaction
from ..store.mail import blobs, commits
from ..store.sending.admission import Published
from .background import Background
from .base import Actor, LoopTasks
from .commits import FetchCommits, GiveCommits, on_git_thread
from .context import DEADLINE, ActorContext
from .link import Link, Pull, Push

Items = list[tuple[Item, Submission]]

_RENEW_SECONDS = 300  # well within the time after which an upload counts as abandoned
# Any other fault in fetching a commit rejects its message, so that it cannot hold up the outbox for good.
_PASSING = ("link-lost", "storage", "disk-error", "not-ready", "overloaded", "unavailable")
_SLOWEST_COPY = 2**20  # bytes a second, on a node's own disk


class Outgoing:
    """Publishes a spool's items, and pulls the commit and files that the first lacks. `wake` asks again."""

    def __init__(
        self, actor: Actor, context: ActorContext, tasks: LoopTasks, sender: Caller, wake: Callable[[], None]
    ) -> None:
        self._actor, self._context, self._tasks, self._sender = actor, context, tasks, sender
        self._wake = wake
        self._pull: Background | None = None
        self._item: Item | None = None
        self._files: list[Attachment] = []
        self._commit: str | None = None
        self._problem: Refusal | None = None

    async def publish(
        self, link: Link, items: Items, admit: Callable[[Items], Awaitable[Published]]
    ) -> Published:
        """Judge items in order. Small files are awaited for a moment; others make the outbox wait."""
        verdicts: list[Verdict] = []
        awaited: tuple[Item, str | None] | None = None
        while True:
            published = await admit([self._with_problem(*each) for each in items] if self._pull else items)
            verdicts += published.verdicts
            if not (published.missing or published.commit):
                return Published(verdicts, published.waiting)
            items = items[len(published.verdicts) :]
            item = items[0][0]
            pull = self._pull_for(link, item, published.missing, published.commit)
            await pull.settled
            if awaited == (item, published.commit) or not (pull.done or _is_bad(pull.trouble)):
                break
            awaited = item, published.commit
        return Published(verdicts, Refusal(MISSING, pull.trouble.message if pull.trouble else TRANSFERRING))

    def end(self) -> None:
        """Forget the last pull. If it is incomplete, cancel it and give back the room set aside for it."""
        pull, self._pull = self._pull, None
        if pull and not pull.done:
            pull.cancel()
            self._context.write(partial(self._forget, self._files))

    def _pull_for(self, link: Link, item: Item, files: list[Attachment], commit: str | None) -> Background:
        if (item, commit) != (self._item, self._commit):
            self.end()
        if self._pull and not self._pull.ended:
            return self._pull
        self._item, self._files, self._commit, self._problem = item, files, commit, None
        work = partial(self._fetch, link, commit) if commit else partial(self._pull_all, link, item.id, files)
        self._pull = Background(self._actor, self._tasks, work, self._wake, slow=not is_small(files))
        return self._pull

    def _with_problem(self, item: Item, submission: Submission) -> tuple[Item, Submission]:
        if self._pull and item == self._item and _is_bad(self._pull.trouble):
            return item, replace(submission, draft=None, problem=self._problem or self._pull.trouble)
        return item, submission

    async def _fetch(self, link: Link, commit: str) -> None:
        """Fetch an item's commit for the run's repository to keep, and record that. On the event loop."""
        run, agent, mover = self._sender.run or "", self._sender.name, self._context.commits
        try:
            await mover.fetch(link, FetchCommits(run, agent, commit, kept_ref(commit)), self._context.write)
            named = await on_git_thread(partial(describe, mover.repository(run), commit, RUN_BRANCH))
        except Refusal as refusal:
            if refusal.code in _PASSING:
                raise
            self._problem = Refusal(refusal.code, f"The commit {commit[:12]} was not sent.", refusal.message)
            raise Refusal("bad-attachment", self._problem.message) from None
        await self._context.write(lambda tx: commits.supply(tx, run, agent, commit, named))

    async def _pull_all(self, link: Link, item: str, files: list[Attachment]) -> None:
        """Pull an item's files. With no room for them it is refused, so that later mail moves."""
        try:
            await self._reserve_and_pull(link, item, files)
        except Refusal as refusal:
            if refusal.code not in ("capacity", "storage"):
                raise
            for each in files:
                with suppress(OSError):
                    await asyncio.to_thread(os.unlink, f"{self._incoming(each)}.part")
            remedy = "Nothing was sent. Send it again once there is room, or now without the files."
            raise Refusal(FILES_FULL, refusal.message, remedy) from None

    def _incoming(self, file: Attachment) -> Path:
        return blobs.incoming(self._context.state, self._sender.name, file.sha256)

    async def _reserve_and_pull(self, link: Link, item: str, files: list[Attachment]) -> None:
        """Set room aside for all of an item's files, and pull them. On the event loop."""
        reserve = partial(self._context.write, partial(self._reserve, files))
        needed = await self._context.room.retrying(reserve)
        pulls = asyncio.ensure_future(_together([self._pull_one(link, item, each) for each in needed]))
        try:
            while not (await asyncio.wait([pulls], timeout=_RENEW_SECONDS))[0]:
                await reserve()
            pulls.result()
        finally:
            pulls.cancel()

    async def _pull_one(self, link: Link, item: str, file: Attachment) -> None:
        agent = self._sender.name
        source = NodePath.in_spool(agent, f"outgoing/{item}.{file.sha256}")
        target = self._incoming(file)
        try:
            await link.transfer(Pull(source, file.size, file.sha256, str(target), f"{target}.part"))
        except Refusal as refusal:
            if refusal.code != "bad-source":
                raise
            cause = f"The spool's copy of {quote(file.name)} is missing or altered, so nothing was sent."
            raise Refusal("bad-attachment", cause, "Attach the file again, with a new key.") from None
        if replaced := await self._context.write(lambda tx: blobs.keep(tx, agent, file.sha256, file.size)):
            with suppress(OSError):
                await asyncio.to_thread(os.unlink, replaced)

    def _reserve(self, files: list[Attachment], tx: Transaction) -> list[Attachment]:
        def needed() -> list[Attachment]:
            return [each for each in files if not blobs.begin(tx, self._sender, each.sha256, each.size)]

        with suppress(Refusal):
            return needed()
        blobs.drop_unused(tx, blobs.IDLE_SECONDS)
        return needed()

    def _forget(self, files: list[Attachment], tx: Transaction) -> None:
        for each in files:
            blobs.forget(tx, self._sender.name, each.sha256)


def _is_bad(trouble: Refusal | None) -> bool:
    return trouble is not None and trouble.code in ("bad-attachment", FILES_FULL)


class Incoming:
    """Pushes the files and commits of the mail that waits for one agent. `wake` asks for a commit."""

    def __init__(
        self, actor: Actor, context: ActorContext, tasks: LoopTasks, agent: str, wake: Callable[[], None]
    ) -> None:
        self._actor, self._context, self._tasks, self._agent, self._wake = actor, context, tasks, agent, wake
        self._pushes: dict[int, tuple[Message, Background]] = {}

    def arrivals(self) -> Arrivals:
        if not self._pushes:
            return NONE
        pushes = {delivery: push for delivery, (_, push) in self._pushes.items()}
        return Arrivals(
            frozenset(pushes),
            frozenset(delivery for delivery, push in pushes.items() if push.done),
            {
                delivery: HELD + push.trouble.message if push.trouble else ON_THEIR_WAY
                for delivery, push in pushes.items()
                if push.slow and not push.ended
            },
        )

    def follow(self, link: Link, offer: Offer) -> None:
        """End the pushes that a commit has no more use for, and begin those that it asks for."""
        for delivery in offer.unwanted:
            message, push = self._pushes.pop(delivery)
            push.cancel()
            self._tasks.run(link.call(DropFiles(self._agent, message.id), DEADLINE))  # a stop does it too
            for file in () if push.done else message.attachments:
                self._tasks.run(self._discard(link, file))
        for message in offer.store if self._pushes else ():
            self._pushes.pop(message.delivery or 0, None)
        for message in offer.lacking:
            known = self._pushes.get(message.delivery or 0)
            if known and (known[1].done or not known[1].ended):
                continue
            if sum(not push.ended for _, push in self._pushes.values()) >= MOST_OPEN:
                break
            work, slow = partial(self.push, link, message), not is_small(message.attachments)
            push = Background(self._actor, self._tasks, work, self._wake, slow=slow)
            self._pushes[message.delivery or 0] = message, push
            if slow:
                self._wake()  # so that its receipt says so

    def end(self) -> None:
        while self._pushes:
            self._pushes.popitem()[1][1].cancel()

    async def push(self, link: Link, message: Message) -> None:
        """Put a message's files where the exchange that stores it will look. On the event loop."""
        names = file_names(each.name for each in message.attachments)
        files = zip(message.attachments, names, strict=True)
        pushes = [self._push_one(link, message.id, *each) for each in files]
        await _together([*pushes, self.give_commit(link, message)])

    async def give_commit(self, link: Link, message: Message) -> None:
        """Put a message's commit, if it has one, in the agent's repository. On the event loop."""
        if message.commit:
            refs = {mail_ref(message.run_id, message.id): message.commit}
            await self._context.commits.give(link, GiveCommits(message.run_id, Workspace(self._agent), refs))

    def _turn(self, link: Link, file: Attachment) -> asyncio.Lock:
        return self._context.pushing.setdefault((link, file.sha256), asyncio.Lock())

    async def _discard(self, link: Link, file: Attachment) -> None:
        """Delete the start of a blob on the node, after the pushes that wait to go on with it."""
        async with self._turn(link, file):
            await link.call(EndPush(file.sha256, discard=True), DEADLINE + file.size / _SLOWEST_COPY)

    async def _push_one(self, link: Link, message: str, file: Attachment, name: str) -> None:
        place = PlaceFile(self._agent, message, name, file.size, file.sha256)
        seconds = DEADLINE + file.size / _SLOWEST_COPY
        async with self._turn(link, file):
            if await link.call(place, seconds):
                return
            source = str(blobs.path(self._context.state, file.sha256))
            await link.transfer(Push(source, file.size, file.sha256, NodePath(".", f"blobs/{file.sha256}")))
            if not await link.call(place, seconds):
                raise Refusal("node-error", f"The node lost {quote(file.name)} as soon as it had arrived.")


async def _together(transfers: list[Coroutine[Any, Any, None]]) -> None:
    """Run transfers at once. The first refusal cancels the others, and is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in transfers:
                group.create_task(each)
    except* Refusal as refusals:
        raise refusals.exceptions[0] from None
