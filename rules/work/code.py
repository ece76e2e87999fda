"""A run's repository: its public types, and the names of its refs on the controller."""

import re
from dataclasses import field
from typing import Literal, Optional

from ..frozen import frozen
from ..names import check_name
from ..refusal import Refusal, quote
from ..shapes import check_text
from .attachments import Attachment, in_units

RUN_BRANCH = "refs/heads/main"
DEFAULT_CHECK_SECONDS, MAX_CHECK_SECONDS = 1800, 24 * 3600
MAX_COPIED, MAX_COPIED_BYTES = 32, 64 * 1024
MAX_WANTED = 1024  # of wants, and of haves
_MAX_COMMAND = 4096

UnderWay = Literal["rebase", "merge", "cherry-pick", "revert"]


def agent_ref(agent: str) -> str:
    """Return the controller's ref for an agent's branch. It takes the agent's name, never a label."""
    return f"refs/heads/agents/{agent}"


def saved_ref(agent: str) -> str:
    """Return the controller's ref for an agent's saved work: a commit on top of its branch."""
    return f"refs/heads/saved/{agent}"


def other_ref(agent: str) -> str:
    """Return the controller's ref that keeps an agent's other branches, stashes and dropped commits."""
    return f"refs/heads/other/{agent}"


def kept_ref(commit: str) -> str:
    """Return the controller's ref that keeps a commit which a message or a landing names."""
    return f"refs/kept/{commit}"


@frozen
class Repository:
    """A run's repository. Its branch began at the commit `base`, and is now at `head`.

    `id` is the first commit of its history, so runs on one project share it. `head` is None if the
    controller's copy cannot be read. `copied` names the ignored files that each checkout is given.
    """

    id: str
    name: str
    base: str
    head: Optional[str]
    check: Optional[str] = None
    check_seconds: int = DEFAULT_CHECK_SECONDS
    setup: Optional[str] = None
    copied: list[str] = field(default_factory=list[str])


@frozen
class CopiedFile:
    """An ignored file for each checkout. `path` is relative to its top, and `content` is base64."""

    path: str
    content: str = field(repr=False)
    executable: bool = False


@frozen
class NewRepository:
    """A repository for a new run. `pack` is an uploaded git pack of the commit `base` and its history.

    Ask without `pack` first: if nothing else is wrong, the refusal is `missing-attachment`.
    `check` and `setup` are shell commands that run on nodes, so they need the scope `launch`.
    """

    name: str
    base: str
    pack: Optional[Attachment] = None
    check: Optional[str] = None
    check_seconds: int = DEFAULT_CHECK_SECONDS
    setup: Optional[str] = None
    copied: list[CopiedFile] = field(default_factory=list[CopiedFile], repr=False)


@frozen
class NewCopies:
    """The content of all of a run's copied files, to replace what the controller has."""

    copied: list[CopiedFile] = field(repr=False)


@frozen
class ChangeCommands:
    """A new check, time limit or set-up command. What is left out stays, and an empty command is removed."""

    check: Optional[str] = None
    check_seconds: Optional[int] = None
    setup: Optional[str] = None


@frozen
class NewCommits:
    """An operator's commit for the run's branch. `pack` is an uploaded git pack of what the run lacks."""

    commit: str
    pack: Optional[Attachment] = None


@frozen
class WantedCommits:
    """A request for a pack of the `wants` and their history, less that of the `haves`."""

    wants: list[str]
    haves: list[str] = field(default_factory=list[str])


@frozen
class Branch:
    """An agent's branch, and `saved`, a commit of its uncommitted work. `name` is unique in the run.

    `other` keeps its other branches and stashes. `problem` says why the agent may have newer work than this.
    `under_way` is the git command that is half done in its checkout. With no checkout, its work is not known.
    """

    agent: str
    name: str
    commit: Optional[str]
    saved: Optional[str] = None
    other: Optional[str] = None
    problem: Optional[str] = None
    under_way: Optional[UnderWay] = None
    has_checkout: bool = True


@frozen
class Branches:
    """A run's branch, which is at `head`, and its agents' branches. `recent` are its newest commits.

    `mailed` has the commit of each message that carries one, by the message's id.
    """

    run: str
    name: str
    repository: Repository
    head: str
    agents: list[Branch]
    recent: list[str]
    mailed: dict[str, str] = field(default_factory=dict[str, str])


def ref_part(name: str) -> str:
    """Return a run's name or a label as part of a ref. A dot that git would refuse becomes `%2E`."""
    return re.sub(r"\.(?=\.|lock$|$)", "%2E", check_name(name, "part of a ref"))


def pulled_top(run: str) -> str:
    """Return the name below which a pull puts the refs of the run with this name."""
    return f"runbus/{ref_part(run)}"


def check_commit(commit: str) -> str:
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise Refusal("invalid", f"{quote(commit)} is not a commit's id.", "Give its 40 hex digits.")
    return commit


def check_commands(check: Optional[str], check_seconds: int, setup: Optional[str]) -> None:
    for what, command in (("The check", check), ("The set-up command", setup)):
        if command is not None:
            if not command.strip() or len(command) > _MAX_COMMAND:
                cause = f"{what} must have 1 to {_MAX_COMMAND:,} characters."
                raise Refusal("invalid", cause, "Leave it out, or name a script in the repository.")
            check_text(command, what)
    if not 0 < check_seconds <= MAX_CHECK_SECONDS:
        raise Refusal("invalid", "A check's time limit is 1 second to 24 hours.")


def check_copied(files: list[CopiedFile]) -> None:
    """Refuse too many or too large files, and a path that could lead out of a checkout's own files."""
    size = sum(len(each.content.rstrip("=")) * 3 // 4 for each in files)
    if len(files) > MAX_COPIED or size > MAX_COPIED_BYTES:
        raise too_much_to_copy()
    paths = [each.path for each in files]
    for each in files:
        check_text(each.path, "A copied file's path")
        parts = each.path.lower().split("/")
        if len(each.path) > 1024 or {"", ".", "..", ".git"} & set(parts):
            cause = f"{quote(each.path)} is not the path of a file in a checkout."
            raise Refusal("invalid", cause, "Give it from the repository's top, such as config/.env.")
        if sum(f"{other}/".startswith(f"{each.path}/") for other in paths) > 1:
            raise Refusal("invalid", f"{quote(each.path)} is named twice among the copied files.")
        if len(each.content) % 4 or not re.fullmatch("[A-Za-z0-9+/]*={0,2}", each.content):
            raise Refusal("invalid", f"The content of {quote(each.path)} is not base64.")


def too_much_to_copy() -> Refusal:
    cause = f"A run copies at most {MAX_COPIED} files, of {in_units(MAX_COPIED_BYTES)} together."
    return Refusal("too-large", cause, "Have --setup fetch or build the rest.")


def check_repository(new: NewRepository) -> None:
    """Refuse a new repository for whatever can be judged without its pack."""
    check_text(new.name, "A repository's name")
    if not 0 < len(new.name) <= 255:
        raise Refusal("invalid", "A repository's name has 1 to 255 characters.")
    check_commit(new.base)
    check_commands(new.check, new.check_seconds, new.setup)
    check_copied(new.copied)


def no_repository(run: str) -> Refusal:
    remedy = "A run gets one when it is made: `runbus run create NAME --repo PATH`."
    return Refusal("no-repository", f"The run {run} has no repository.", remedy)
