"""Moving commits between an operator's clone and a run, through the API."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Optional, Union

from ..rules.git.packs import make_pack, take_pack
from ..rules.git.refs import held, read_refs, set_refs
from ..rules.git.runner import LONG_SECONDS, Git
from ..rules.git.trees import check_tree
from ..rules.records import Run
from ..rules.refusal import Refusal
from ..rules.requests import NewRun
from ..rules.scratch import scratch_folder
from ..rules.shapes import encode, load
from ..rules.work.attachments import MISSING, Attachment, in_units
from ..rules.work.code import (
    MAX_WANTED,
    Branches,
    NewCommits,
    NewCopies,
    NewRepository,
    Repository,
    WantedCommits,
    check_repository,
    pulled_top,
    ref_part,
)
from .channel import Unreachable
from .files import upload
from .http import HttpChannel
from .local_files import PIECE_BYTES, Progress
from .mail import route
from .operator_clone import commit_of, name_of, open_clone, read_copied

AnyPath = Union[str, os.PathLike[str]]

_UPLOADS = 12  # each request that ends meanwhile with the same pack frees it
_RECENT = 256
_REMOTES = "refs/remotes/"


@dataclass(frozen=True)
class PulledRef:
    """A ref in the clone, and what it was `before`. `agent` is None for the run's branch and for mail."""

    name: str
    commit: str
    before: Optional[str]
    agent: Optional[str] = None


@dataclass(frozen=True)
class PulledRefs:
    """What a pull brought. `missed` says, for each agent that may have newer work, why it did not come.

    `set_aside` is where the refs of an earlier run of this name went. `to_merge` says that `HEAD` lacks
    part of the run's branch, and `is_unrelated` that they share no commit. `under_way` names the git command
    that each agent has half done.
    """

    run: str
    repo: str
    refs: list[PulledRef]
    fetched_bytes: int
    missed: dict[str, str]
    set_aside: Optional[str]
    to_merge: bool
    under_way: dict[str, str]
    is_unrelated: bool


def create_run(
    channel: HttpChannel,
    request: NewRun,
    repo: str,
    base: str,
    commands: tuple[Optional[str], int, Optional[str]],
    copy: Sequence[AnyPath],
    progress: Optional[Progress],
) -> Run:
    """Open a run whose branch starts at the commit `base` of the clone at `repo`.

    `commands` are the check, its time limit and the set-up command.
    """
    commit = commit_of(git := open_clone(repo), base)
    copied = list({each.path: each for each in (read_copied(git, os.fspath(name)) for name in copy)}.values())
    check_repository(new := NewRepository(name_of(git), commit, None, *commands, copied))
    check_tree(git, commit, [each.path for each in copied])

    def ask(pack: Optional[Attachment]) -> Any:
        body = replace(request, repository=replace(new, pack=pack))
        return channel.call("POST", route("runs"), body, wait=LONG_SECONDS)

    return load(Run, with_pack(channel, ask, git, commit, [], progress))


def supply(channel: HttpChannel, found: Branches, repo: str, ref: str, progress: Optional[Progress]) -> str:
    """Give the controller a commit of the clone, so that it can be landed. Return that commit."""
    commit = commit_of(git := open_clone(repo), ref)
    check_tree(git, commit)

    def ask(pack: Optional[Attachment]) -> Any:
        path = route("runs", found.run, "push")
        return channel.call("POST", path, NewCommits(commit, pack), wait=LONG_SECONDS)

    with_pack(channel, ask, git, commit, [found.repository.base, *_tips(found), *found.recent], progress)
    return commit


def with_pack(
    channel: HttpChannel,
    ask: Callable[[Optional[Attachment]], Any],
    git: Git,
    commit: str,
    haves: Sequence[str],
    progress: Optional[Progress],
) -> Any:
    """Make a request, and pack and upload only if that is all that the hub lacks."""
    with scratch_folder() as folder:
        file: Optional[Attachment] = None
        for _ in range(_UPLOADS):
            try:
                return ask(file and replace(file, path=None))
            except Refusal as refusal:
                if refusal.code != MISSING:
                    raise
            if not file:
                pack = make_pack(git, [commit], haves, folder)
                file = Attachment("commits.pack", pack.size, pack.sha256, pack.path)
            try:
                upload(channel, file, progress)
            except Refusal as refusal:
                if refusal.code != "too-large":
                    raise
                cause = f"The commits take {in_units(file.size)}, more than one upload to the hub may have."
                raise Refusal(
                    "too-large", cause, "Raise `file_bytes` under [limits] in config.toml."
                ) from None
        return ask(file and replace(file, path=None))


def pull(channel: HttpChannel, git: Git, found: Branches) -> PulledRefs:
    """Fetch what the clone lacks of a run's branches, and point the refs under `runbus/RUN/` at them."""
    top, tips = pulled_top(found.name), _tips(found)
    before = {name.removeprefix(_REMOTES): it for name, it in read_refs(git, _REMOTES + top).items()}
    had = held(git, [found.repository.base, *tips, *before.values(), *found.recent])
    lacking, size = sorted(set(tips) - set(had)), 0
    haves = [*had[: MAX_WANTED - _RECENT], *_recent(git, "--all")] if lacking else []
    for start in range(0, len(lacking), MAX_WANTED):
        wants = lacking[start : start + MAX_WANTED]
        size += fetch_pack(channel, route("runs", found.run, "pack"), WantedCommits(wants, haves), git, wants)
    aside, moves = _set_aside(git, found, before)
    refs = _pulled_refs(found, {} if aside else before)
    set_refs(git, {**moves, **{_REMOTES + it.name: it.commit for it in refs if it.commit != it.before}})
    missed = {each.name: each.problem for each in found.agents if each.problem}
    under_way: dict[str, str] = {each.name: each.under_way for each in found.agents if each.under_way}
    shared, clone = git.run("merge-base", "HEAD", found.head, ok=None), git.work_tree or git.folder
    to_merge = shared.text.strip() != found.head
    return PulledRefs(found.name, clone, refs, size, missed, aside, to_merge, under_way, shared.status == 1)


def _pulled_refs(found: Branches, before: dict[str, str]) -> list[PulledRef]:
    top = pulled_top(found.name)
    wanted: list[tuple[str, Optional[str], Optional[str]]] = [(f"{top}/main", found.head, None)]
    for each in found.agents:
        wanted.append((f"{top}/other/{ref_part(each.name)}", each.other, each.agent))
        saved = f"{top}/saved/{ref_part(each.name)}"
        wanted.append((f"{top}/agents/{ref_part(each.name)}", each.commit, each.agent))
        # Saved work that has since been committed must not stay behind as if it were the newest.
        wanted.append((saved, each.saved or (each.commit if saved in before else None), each.agent))
    wanted += [(f"{top}/mail/{message}", commit, None) for message, commit in found.mailed.items()]
    return [PulledRef(name, commit, before.get(name), agent) for name, commit, agent in wanted if commit]


def _set_aside(
    git: Git, found: Branches, before: dict[str, str]
) -> tuple[Optional[str], dict[str, Optional[str]]]:
    """Return a new name for the refs `before` if they are of another history, and the changes to make.

    A ref under `refs/runbus/pulled/` records which run they were pulled from.
    """
    top, marks = pulled_top(found.name), f"refs/runbus/pulled/{ref_part(found.name)}"
    marked, mark = read_refs(git, marks), f"{marks}/{found.run}"
    moves: dict[str, Optional[str]] = {} if mark in marked else {**dict.fromkeys(marked), mark: found.head}
    is_same_run = not marked or mark in marked
    if not before or (is_same_run and _contains(git, found.head, before.get(f"{top}/main", found.head))):
        return None, moves
    aside = next(name for number in count(1) if not read_refs(git, _REMOTES + (name := f"{top}@{number}")))
    for name, commit in before.items():
        moves.update({_REMOTES + name: None, _REMOTES + aside + name.removeprefix(top): commit})
    return aside, moves


def _contains(git: Git, tip: str, commit: str) -> bool:
    return tip == commit or not git.run("merge-base", "--is-ancestor", commit, tip, ok=None).status


def fetch_pack(channel: HttpChannel, path: str, wanted: object, git: Git, tips: Sequence[str]) -> int:
    """Ask a route for a pack, check and store it, and return its size."""
    try:
        with scratch_folder() as folder, open(f"{folder}/commits.pack", "wb") as file:
            file.writelines(pieces(channel, "POST", path, encode(wanted)))
            file.flush()
            take_pack(git, file.name, tips)
            return file.tell()
    except OSError as error:
        cause = f"The commits cannot be stored on this machine: {error.strerror}."
        raise Refusal("storage", cause, "No ref was changed.") from None


def diff(channel: HttpChannel, run: str, agent: Optional[str], committed: bool) -> bytes:
    path = route("runs", run, "diff", agent=agent, committed=committed or None)
    return b"".join(pieces(channel, "GET", path))


def copy_again(channel: HttpChannel, found: Branches, repo: str) -> Repository:
    """Give the hub the present content of a run's copied files."""
    git = open_clone(repo)
    files = NewCopies([read_copied(git, path) for path in found.repository.copied])
    return load(Repository, channel.call("PUT", route("runs", found.run, "copied"), files))


def pieces(channel: HttpChannel, method: str, path: str, body: bytes = b"") -> Iterator[bytes]:
    """Yield a response's bytes, and refuse one that was cut short."""
    headers = {"Content-Length": str(len(body))} if body else {}
    with channel.streaming(method, path, headers, [body] if body else None, wait=LONG_SECONDS) as response:
        while piece := response.read(PIECE_BYTES):
            yield piece
        if response.length:
            raise Unreachable("unreachable", "The controller's answer was cut short.", "Try again.")


def _tips(found: Branches) -> list[str]:
    of_agents = (it for each in found.agents for it in (each.commit, each.saved, each.other) if it)
    return [found.head, *of_agents, *found.mailed.values()]


def _recent(git: Git, start: str) -> list[str]:
    return git("rev-list", f"--max-count={_RECENT}", start).split()
