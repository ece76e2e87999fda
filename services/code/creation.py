"""Making a run with a repository, from an operator's upload or from the run that it succeeds.

The repository is whole and durable before the run's one commit, so there is never half a run.
"""

from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...actors.commits import on_git_thread
from ...rules.authority import Access, Caller
from ...rules.git.packs import make_pack, take_pack
from ...rules.git.refs import held, set_refs
from ...rules.git.runner import LONG_SECONDS, OLDEST_ON_CONTROLLER, Git, require_git
from ...rules.git.trees import check_no_copied, check_tree
from ...rules.records import Run
from ...rules.refusal import Refusal
from ...rules.requests import NewRun
from ...rules.work.attachments import MISSING, Attachment, check_blob
from ...rules.work.code import (
    RUN_BRANCH,
    CopiedFile,
    NewCommits,
    Repository,
    check_commit,
    check_copied,
    check_repository,
    kept_ref,
)
from ...rules.work.usage import check_caps
from ...store.db import audit
from ...store.db.results import Once
from ...store.db.sql import Transaction
from ...store.mail import blobs
from ...store.runs import repositories, runs
from ...store.runs.repositories import Prepared
from ..blobs import free_unused
from ..controller import Controller


async def create_run(controller: Controller, caller: Caller, request: NewRun, once: Once) -> Run:
    """Open a run, with a repository if the request has one."""
    if not (new := request.repository) or once.recall(controller.db, Run):
        return await controller.create_run(caller, request, once)
    if new.check or new.setup or new.copied:
        Access("launch").check(caller)
    check_repository(new)
    check_caps(request.max_tokens, request.max_cost)
    check = partial(runs.check_new, name=request.name, limit=controller.limits.runs)
    await controller.room.retrying(partial(controller.read, check))
    await on_git_thread(partial(require_git, OLDEST_ON_CONTROLLER))
    paths = [each.path for each in new.copied]

    def fill(git: Git) -> Repository:
        take_pack(git, str(pack), [new.base])
        check_tree(git, new.base, paths)
        first = git("rev-list", "--first-parent", "--max-parents=0", new.base, seconds=LONG_SECONDS)
        return Repository(first, new.name, new.base, new.base, new.check, new.check_seconds, new.setup, paths)

    async with (
        uploaded(controller, caller, new.pack) as pack,
        _prepared(controller, fill, new.copied) as made,
    ):
        return await controller.create_run(caller, request, once, made)


@asynccontextmanager
async def for_successor(controller: Controller, run: str) -> AsyncGenerator[Prepared | None]:
    """Prepare a repository that starts where a run's branch is, with its commands and copied files."""
    if not (old := repositories.find(controller.db, run)):
        yield None
        return
    head, state = repositories.head(old), blobs.state_of(controller.db)
    copied: list[CopiedFile] = []
    with suppress(Refusal):  # the successor's first launch then asks for them
        copied = repositories.copied_files(controller.db, run)

    def fill(git: Git) -> Repository:
        pack = make_pack(
            Git(str(repositories.path(state, run))), [head], [], str(state / repositories.SCRATCH)
        )
        try:
            take_pack(git, pack.path, [head])
        finally:
            pack.remove()
        return replace(old, base=head)

    async with _prepared(controller, fill, copied) as made:
        yield made


async def take_commits(controller: Controller, caller: Caller, run: str, new: NewCommits) -> None:
    """Store an operator's commit in a run's repository, from where a landing can take it."""
    runs.check_open(found := runs.find(controller.db, caller, run, to_change=True))
    it = repositories.require(controller.db, found)
    git, commit = Git(str(repositories.path_of(controller.db, found["id"]))), check_commit(new.commit)
    vet = partial(check_no_copied, commit=commit, known=[repositories.head(it)], copied=it.copied)
    if not await on_git_thread(partial(held, git, [commit])):
        async with uploaded(controller, caller, new.pack) as pack:
            await on_git_thread(partial(take_pack, git, str(pack), [commit], vet=vet))
    await on_git_thread(partial(check_tree, git, commit))
    await on_git_thread(partial(set_refs, git, {kept_ref(commit): commit}))


async def replace_copied(
    controller: Controller, caller: Caller, run: str, files: list[CopiedFile]
) -> Repository:
    """Replace the content of a run's copied files, for the checkouts that are made from now on."""
    runs.check_open(found := runs.find(controller.db, caller, run, to_change=True))
    repository, state = repositories.require(controller.db, found), blobs.state_of(controller.db)
    check_copied(files)
    if not files or sorted(each.path for each in files) != sorted(repository.copied):
        cause = f"The files that this run copies are: {', '.join(repository.copied) or 'none'}."
        raise Refusal("invalid", cause, "They are chosen when a run is made.")

    def store(tx: Transaction) -> None:  # in a transaction, so that the run cannot close meanwhile
        runs.check_open(runs.by_id(tx, found["id"]))
        try:
            repositories.keep_copied(state, found["id"], files)
        except OSError as error:
            raise Refusal("storage", f"The controller could not store the files: {error.strerror}.") from None
        audit.record(tx, caller, "run.copy", found["id"])

    await controller.write(store)
    return repository


@asynccontextmanager
async def uploaded(controller: Controller, caller: Caller, pack: Attachment | None) -> AsyncGenerator[Path]:
    """Yield the file of a pack that the caller has uploaded, and free it afterwards."""
    if pack:
        check_blob(pack.sha256, pack.size)
    if not (pack and blobs.may_name(controller.db, caller, pack.sha256, pack.size)):
        raise _not_uploaded()
    file = blobs.path(blobs.state_of(controller.db), pack.sha256)
    written = _written(file)
    try:
        yield file
    except (Refusal, FileNotFoundError):
        # Another request with the same pack may have freed it, and a third uploaded it again.
        if written and written == _written(file):
            raise
        raise _not_uploaded() from None
    finally:
        with suppress(Refusal, OSError):  # it is dropped after a day in any case
            await controller.write(lambda tx: blobs.forget(tx, caller.name, pack.sha256))
            await free_unused(controller)


@asynccontextmanager
async def _prepared(
    controller: Controller, fill: Callable[[Git], Repository], copied: list[CopiedFile]
) -> AsyncGenerator[Prepared]:
    """Make a repository for a new run. It is removed again unless the block commits that run."""
    run, state = runs.new_id(), blobs.state_of(controller.db)

    def make() -> Prepared:
        repositories.mark_new(state, run)
        repository = fill(git := Git.create(str(repositories.path(state, run))))
        set_refs(git, {RUN_BRANCH: repository.base})
        if copied:
            repositories.keep_copied(state, run, copied)
        return Prepared(run, repository)

    async def settle() -> None:
        with suppress(OSError):
            await controller.read(lambda db: repositories.settle_new(db, run))

    # After any other ending the commit may yet happen, so the next start decides.
    try:
        yield await on_git_thread(make)
    except Refusal as refusal:
        if refusal.code != "unavailable":
            await settle()
        raise
    await settle()


def _written(file: Path) -> int | None:
    with suppress(FileNotFoundError):
        return file.stat().st_mtime_ns
    return None


def _not_uploaded() -> Refusal:
    return Refusal(MISSING, "The hub does not have the pack.", "Upload it to /v1/uploads, and ask again.")
