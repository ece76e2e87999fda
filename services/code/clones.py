"""The hub's side of a joined agent's clone: taking commits from it, and packing those that it may see.

An agent never names a commit to fetch. It names its own mail or landing, so a hash alone gives it nothing.
"""

from functools import partial

from ...actors.commits import on_git_thread
from ...rules.authority import Caller
from ...rules.git.history import describe, sample_history
from ...rules.git.packs import Pack, make_pack, revisions, take_pack
from ...rules.git.refs import check_hash, held, set_refs
from ...rules.git.runner import Git
from ...rules.git.trees import check_no_copied
from ...rules.refusal import Refusal
from ...rules.work.clones import MAX_HAVES, OfferedCommit, SharedHistory, WantedHistory
from ...rules.work.code import RUN_BRANCH, kept_ref
from ...rules.work.commits import Commit
from ...store.db.sql import Row, Transaction
from ...store.mail import blobs, commits, messages
from ...store.runs import claims, landings, repositories, runs, tasks
from ..controller import Controller
from .creation import uploaded

_RECENT, _DEEP = 64, 100_000


async def shared_history(controller: Controller, caller: Caller, run: Row, deep: bool) -> SharedHistory:
    repository = repositories.require(controller.db, run)
    git, known = _git(controller, run), _known(controller, caller, run)
    sample = await on_git_thread(lambda: sample_history(git, known, _DEEP if deep else _RECENT))
    return SharedHistory(run["id"], repository, known[0], sample)


async def take(controller: Controller, caller: Caller, run: Row, offer: OfferedCommit) -> list[Commit]:
    """Keep a commit durably, and let the caller send or land it. No branch moves."""
    runs.check_open(run)
    git, known, commit = _git(controller, run), _known(controller, caller, run), check_hash(offer.commit)

    def is_known() -> bool:
        beyond = git("rev-list", "--ignore-missing", "-1", "--stdin", input=revisions([commit], known))
        return not beyond and bool(held(git, [commit]))

    def keep() -> list[Commit]:
        set_refs(git, {kept_ref(commit): commit})
        return describe(git, commit, RUN_BRANCH)

    def supply(tx: Transaction) -> None:
        runs.check_open(runs.by_id(tx, run["id"]))
        commits.supply(tx, run["id"], caller.name, commit, named)

    if offer.pack or not await on_git_thread(is_known):
        copied = repositories.copied_paths(controller.db, run["id"])
        async with uploaded(controller, caller, offer.pack) as pack:
            await on_git_thread(lambda: _take_pack(git, str(pack), commit, known, copied))
    named = await on_git_thread(keep)
    await controller.write(supply)
    return named


async def pack(controller: Controller, caller: Caller, run: Row, wanted: WantedHistory) -> Pack:
    """Pack what a clone asks for. The caller removes the file."""
    db, git = controller.db, _git(controller, run)
    if len(wanted.haves) > MAX_HAVES:
        raise Refusal("invalid", f"Give at most {MAX_HAVES:,} `haves`.")
    tips: list[str | None] = [repositories.head(repositories.require(db, run))]
    if wanted.message is not None:
        tips.append(messages.view(messages.find(db, caller, run["id"], wanted.message)).commit)
    if wanted.landing is not None:
        tips.append(landings.find(db, caller, run["id"], wanted.landing)["merged"])
    if wanted.task is not None:
        claims.check_owner(db, caller, task := tasks.find(db, run["id"], wanted.task))
        tips.append(task["saved"])
    folder = str(blobs.state_of(db) / repositories.SCRATCH)
    return await on_git_thread(lambda: make_pack(git, list(filter(None, tips)), wanted.haves, folder))


def _take_pack(git: Git, pack: str, commit: str, known: list[str], copied: list[str]) -> None:
    vet = partial(check_no_copied, commit=commit, known=known, copied=copied)
    try:
        take_pack(git, pack, [commit], known, vet=vet)
    except Refusal as refusal:
        if refusal.code != "incomplete-pack":
            raise
        # Where commits' dates are out of order, git may not see that an old one lies behind those known.
        take_pack(git, pack, [commit], sample_history(git, known, _DEEP), vet=vet)


def _known(controller: Controller, caller: Caller, run: Row) -> list[str]:
    """Return the commits that the caller may build on. The run's branch is first."""
    head = repositories.head(repositories.require(controller.db, run))
    return [head, *commits.known_to(controller.db, run["id"], caller.name)]


def _git(controller: Controller, run: Row) -> Git:
    return Git(str(repositories.path_of(controller.db, run["id"])))
