"""Adopting a node: fence out the former hub, and recover what the node holds beyond this one.

The node stays held until the last commit, and every step can be repeated. So after a crash, the same command
begins again and finds less to do.
"""

from functools import partial
from typing import TypeVar

from ..actors.commits import CommitMover, FetchCommits, on_git_thread
from ..actors.context import DEADLINE
from ..actors.link import Link, Pull
from ..rules.authority import Caller
from ..rules.git.history import describe
from ..rules.git.refs import held, is_hash, resolve
from ..rules.link.adoption import HeldLaunch, ReadSpool, Survey, Surveyed
from ..rules.link.greeting import Hello, NodeInfo
from ..rules.link.transfer import NodePath
from ..rules.link.wire import Op
from ..rules.records import Adoption
from ..rules.refusal import Refusal
from ..rules.text.file_names import file_names
from ..rules.text.phrases import counted
from ..rules.work.code import RUN_BRANCH, kept_ref
from ..store.adoption import agents, mail
from ..store.adoption.findings import Findings, Found, describe_strangers, strangers
from ..store.db import hub, starts, topics
from ..store.db.sql import Transaction, timestamp
from ..store.mail import blobs, commits
from ..store.roster import adoption, gaps
from ..store.runs import landings, repositories, runs
from . import blobs as blob_files
from .code import merging, recovery
from .controller import Controller

R = TypeVar("R")

_CHUNK = 200  # messages in one commit
_MOST_PAGES = 100_000  # of one spool
_MOST_LINES = 200
# A fault of the link or of the hub ends the adoption. Any other leaves a gap.
_PASSING = ("link-lost", "storage", "disk-error", "overloaded", "unavailable")
HUB_ONLY = (
    "No node holds what was done since to tasks, claims, approvals, usage, grants, tokens and settings, "
    "nor mail from operators and joined agents that reached no node."
)


def _shown(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return lines if rest <= 0 else [*lines[:_MOST_LINES], f"And {rest:,} more, which a run's export lists."]


def _counts(findings: Findings, fileless: list[Found]) -> list[str]:
    """Count the mail that is news to the hub, without the files of those messages that lack them."""
    new = [findings.mail[key].message for key in findings.unknown]
    lacking = {(it.message.run_id, it.message.id) for it in fileless}
    counts = {
        "message": len(new),
        "attached file": sum(len(it.attachments) for it in new if (it.run_id, it.id) not in lacking),
        "mailed commit": sum(bool(each.commit) for each in new),
        "later receipt": findings.receipts,
    }
    return [counted(count, thing) for thing, count in counts.items() if count]


def _repository(launches: list[HeldLaunch]) -> str:
    return f"the repository of {launches[0].record.run}, without its check"


def recorded(controller: Controller, node: str) -> Adoption:
    """Return what is still missing of a node that needs no adoption."""
    return Adoption(node, "unneeded", [], _shown(gaps.of_node(controller.db, node, timestamp(1))))


class Adopter:
    """Plans or does one adoption, over a link that has not been greeted."""

    def __init__(self, controller: Controller, caller: Caller, node: str, link: Link) -> None:
        self._controller, self._caller, self._node, self._link = controller, caller, node, link
        self._db, self._write = controller.db, controller.write
        self._hub: str = hub.facts(self._db)["instance"]
        self._state = blobs.state_of(self._db)
        self._mover = CommitMover(self._state)

    async def plan(self) -> Adoption:
        found = await self._survey(challenge=True)
        runs_of = {it.record.agent: it.record.run_id for it in found.launches}
        findings = await self._read(runs_of)
        missing = [*agents.absent(self._db, self._node, found).values()]
        missing += [f"{name} in the spool of {agent}." for _, agent, name, _ in findings.unusable]
        here = {name for it in found.launches for name in (it.record.agent, it.record.label)}
        for sender, sends in findings.waiting.items():
            if names := [it for it in strangers(self._db, runs_of[sender], sends) if it not in here]:
                missing.append(describe_strangers(sender, names))
        new = [findings.mail[key] for key in sorted(findings.unknown)]
        fileless = [it for it in new if not (it.copies or self._has_files(it))]
        missing += [f"The files of {it.message.id}, unless a reader's node has them." for it in fileless]
        lines = _counts(findings, fileless)
        for run, (_, head) in self._heads(found).items():
            if not await self._is_on_branch(run, head):
                lines.append(self._landings(run, head))
        lines += [_repository(each) for each in recovery.lost(self._db, found).values()]
        lines += agents.changes(self._db, self._node, found)
        return Adoption(self._node, "planned", _shown(lines), [*_shown(missing), HUB_ONLY], found.in_use)

    async def adopt(self) -> tuple[Adoption, NodeInfo]:
        node, was_in_use = self._node, (await self._survey(challenge=True)).in_use
        began = await self._write(self._begin)
        info = await self._call(Hello(self._hub, node, starts.current(self._db), adopt=True))
        found = await self._survey()  # anew, now that no other hub can change it
        changes = agents.changes(self._db, node, found)
        for launches in recovery.lost(self._db, found).values():
            if await recovery.rebuild(self._controller, self._caller, node, launches, self._fetch):
                changes.insert(0, _repository(launches))
        await self._write(lambda tx: agents.recover(tx, self._caller, node, found))
        live = agents.live_on(self._db, node)
        readable = [it.record.agent for it in found.launches if it.record.agent in live]
        findings = await self._read({name: live[name]["run"] for name in readable})
        heads = self._heads(found).items()
        landed = [self._landings(run, it[1]) for run, it in heads if await self._recover_branch(run, *it)]
        ordered = sorted(findings.mail.values(), key=lambda it: (it.message.ts, it.message.seq))
        for first in range(0, len(ordered), _CHUNK):
            chunk = ordered[first : first + _CHUNK]
            for each in chunk:
                await self._fetch_contents(each)
            await self._write(lambda tx, chunk=chunk: [mail.recover(tx, node, each) for each in chunk])
        fileless = [it for it in ordered if not self._has_files(it)]
        lines = _shown(_counts(findings, fileless) + landed + changes)

        def finish(tx: Transaction) -> None:
            mail.settle(tx, node, live, findings)
            agents.finish(tx, self._caller, node, "; ".join(lines)[:1000])

        await self._write(finish)
        missing = [*_shown(gaps.of_node(self._db, node, began)), HUB_ONLY]
        return Adoption(node, "adopted", lines, missing, was_in_use), info

    def _begin(self, tx: Transaction) -> str:
        if not adoption.is_held(tx, self._node):
            adoption.leap(tx)
        adoption.hold(tx, self._node)
        return tx.now

    async def _call(self, op: Op[R]) -> R:
        return await self._link.call(op, 4 * DEADLINE)

    async def _survey(self, *, challenge: bool = False) -> Surveyed:
        """Ask for the node's agents. Refuse if this is the hub that an adoption has fenced out."""
        found = await self._call(Survey(self._hub, self._node, challenge))
        is_former = found.adopter and not starts.is_known(self._db, found.adopter)
        if is_former and not adoption.is_held(self._db, self._node):
            raise Refusal(
                "superseded",
                f"Another hub has adopted {self._node} from this one, and nothing was changed.",
                "Stop this controller. To go back to this state, restore a snapshot of it in a new folder.",
            )
        return found

    async def _read(self, runs_of: dict[str, str]) -> Findings:
        findings = Findings()
        for agent, run in runs_of.items():
            after = ""
            for _ in range(_MOST_PAGES):
                page = await self._call(ReadSpool(self._hub, self._node, agent, after))
                await self._controller.read(partial(findings.add, run=run, agent=agent, page=page))
                if not page.last:
                    break
                after = page.last
            else:
                raise Refusal("bad-node", f"The node's list of the mail of {agent} does not end.")
        return findings

    def _heads(self, found: Surveyed) -> dict[str, tuple[str, str]]:
        """Return, for each open run with a repository, an agent and the branch as its node has it."""
        known = {run for run in runs.open_ids(self._db) if repositories.exists(self._db, run)}
        return {
            it.record.run_id: (it.record.agent, it.head)
            for it in found.launches
            if it.head and is_hash(it.head) and it.record.run_id in known
        }

    async def _is_on_branch(self, run: str, commit: str) -> bool:
        git = self._mover.repository(run)
        return await on_git_thread(
            lambda: bool(held(git, [commit])) and self._leads_to(run, commit, RUN_BRANCH)
        )

    def _leads_to(self, run: str, older: str, newer: str) -> bool:
        git = self._mover.repository(run)
        return not git.run("merge-base", "--is-ancestor", older, newer, ok=(0, 1)).status

    def _landings(self, run: str, head: str) -> str:
        return f"the landings of {runs.by_id(self._db, run)['name']}, up to {head[:12]}"

    def _has_files(self, found: Found) -> bool:
        return all(blobs.is_kept(self._db, it.sha256, it.size) for it in found.message.attachments)

    async def _fetch(self, run: str, agent: str, commit: str) -> bool:
        """Have the run's repository keep a commit from an agent's, and return whether it does."""
        try:
            await self._mover.fetch(
                self._link, FetchCommits(run, agent, commit, kept_ref(commit)), self._write
            )
        except Refusal as refusal:
            if refusal.code in _PASSING:
                raise
            return False
        return True

    async def _recover_branch(self, run: str, agent: str, head: str) -> bool:
        """Move the run's branch on to the node's unless the two have forked, and return whether it moved."""
        if await self._is_on_branch(run, head):
            return False
        git, name = self._mover.repository(run), runs.by_id(self._db, run)["name"]

        def advance() -> bool:
            onto = resolve(git, RUN_BRANCH)
            return self._leads_to(run, onto, head) and merging.move(git, onto, head)

        def record(tx: Transaction) -> None:
            for landing in landings.queue(tx, run):
                if landing["state"] == "checking":  # its merge is out of date, or has landed
                    landings.step(tx, landing["id"], "waiting", head, None)
            tx.topics.add(topics.BRANCHES)

        if await self._fetch(run, agent, head) and await on_git_thread(advance):
            await self._write(record)
            return True
        text = (
            f"The landings of {name} up to {head} are not on its branch, which has moved on or could not be "
            f"given them. Have {agent} merge that commit, and land."
        )
        await self._write(lambda tx: gaps.note(tx, self._node, run, f"branch {run} {head}", text))
        return False

    async def _fetch_contents(self, found: Found) -> None:
        """Fetch a message's files from a reader's copies, and its commit from a reader or its sender."""
        message, run = found.message, found.message.run_id
        sender = message.id.rpartition("-")[0]
        for file, name in zip(
            message.attachments, file_names(it.name for it in message.attachments), strict=True
        ):
            for reader in found.copies:
                if not blobs.is_kept(self._db, file.sha256, file.size):
                    source = NodePath(f"launches/{reader}", f"received/{message.id}/{name}")
                    await self._pull(source, sender, file.sha256, file.size)
        if not (commit := message.commit) or not repositories.exists(self._db, run):
            return
        for agent in [*found.copies, *[sender] * bool(found.send)]:
            if not commits.is_supplied(self._db, run, sender, commit) and await self._fetch(
                run, agent, commit
            ):
                named = await on_git_thread(
                    partial(describe, self._mover.repository(run), commit, RUN_BRANCH)
                )
                await self._write(
                    partial(commits.supply, run=run, sender=sender, commit=commit, commits=named)
                )

    async def _pull(self, source: NodePath, sender: str, sha256: str, size: int) -> None:
        target = blobs.incoming(self._state, sender, sha256)
        try:
            await blob_files.begin(self._controller, Caller(sender, "launched"), sha256, size)
            await self._link.transfer(Pull(source, size, sha256, str(target), f"{target}.part"))
            await blob_files.keep(self._controller, sender, sha256, size)
        except Refusal as refusal:  # its reader has changed or deleted it, or the hub has no room
            if refusal.code in _PASSING:
                raise
            await self._write(lambda tx: blobs.forget(tx, sender, sha256))
