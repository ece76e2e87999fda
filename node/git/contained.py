"""Runs git on what a container can write, and its landings' checks, in other containers of the same image.

Whatever the agent's config, links or alternates name, these can reach no more than the agent itself.
"""

import os
import re
import shlex
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Optional

from ...rules.engines import words
from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.link.checkouts import contained_folder_of
from ...rules.link.commits import PACKS, Packed, TakeCommits
from ...rules.link.landings import CheckJob, checked_ref
from ...rules.link.launches import LaunchRecord
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load, parse
from ..disk import make_folder, remove_folder
from ..engines import container_command
from ..engines.container_command import HOME, PYTHON, call, failure, mount, program_of, run_command
from ..engines.container_mounts import work_mounts
from ..fence import Fence
from ..launch.attempts import record_of
from ..launch.shim import PACKAGE, python_command
from ..layout import LaunchFolder, Spool
from . import given
from .store_refs import set_store_refs

SECONDS = 2 * LONG_SECONDS

_PUBLISHES = re.compile(r"(-p|--publish=).+")


@dataclass(frozen=True)
class Request:
    """A request of the link, named `op`, for a container to serve. Its packs lie in the folder `packs`."""

    home: str
    record: LaunchRecord
    packs: str
    op: str
    args: str


@dataclass(frozen=True)
class Reply:
    """A result as JSON, or else a refusal's `code` and message."""

    text: str
    code: Optional[str] = None


@dataclass(frozen=True)
class CheckContainer:
    """Where a check runs. `enter` goes before its command. Its tree is made in `folder` from `objects`."""

    program: str
    launch: LaunchFolder
    enter: list[str]
    folder: str
    objects: str

    def end(self) -> None:
        """Remove the container, or refuse. While it lives, its tree is not safe to touch."""
        container_command.remove(self.program, check_name_of(self.launch))


def ask(fence: Fence, record: LaunchRecord, op: object, kind: Any) -> Any:
    """Have a short-lived container serve a request on the agent's repository. `kind` is the result's type."""
    fence.check()
    program, name = program_of(record), f"runbus-git-{os.urandom(6).hex()}"
    with _packs_for(fence, op) as packs:
        mounts = {PACKAGE: False, packs: True, **work_mounts(fence.home, record)}
        command = [PYTHON, *python_command("node.git.in_container")[1:]]
        options = ["--rm", "--interactive", f"--name={name}"]
        request = Request(fence.home, record, packs, type(op).__name__, encode(op).decode())
        done = call(
            run_command(_unpublished(record), program, mounts, options, command), SECONDS, encode(request)
        )
        if done is None or done.returncode:
            with suppress(Refusal):
                container_command.remove(program, name)
            cause = f"git could not run in the image of {record.agent}. {failure(program, done)}"
            raise Refusal("container", cause, "See that the image is still on its node.")
        reply = load(Reply, parse(done.stdout))
        if reply.code:
            raise Refusal(reply.code, reply.text)
        result: Any = load(kind, parse(reply.text.encode()))
        if isinstance(result, Packed) and result.name:
            make_folder(f"{fence.home}/{PACKS}")
            _move(result.name, packs, f"{fence.home}/{PACKS}")
        return result


def check_name_of(launch: LaunchFolder) -> str:
    return f"runbus-check-{sha256(os.fsencode(launch.path)).hexdigest()[:12]}"


def check_container(spool: str, store: Git, job: CheckJob, of_run: str) -> CheckContainer:
    """Ready a check of a commit of the node's `store`. `of_run` is the folder of the run's checks.

    It has the agent's home and variables, and a tree of its own, in which no other agent's check runs.
    """
    record = record_of(launch := LaunchFolder(Spool(spool)))
    folder = f"{of_run}/agents/{record.agent}"
    if record.repository:  # so that it goes with the checkout
        folder = f"{launch.spool.home}/{contained_folder_of(record.agent)}"
    commits, tree = given.create(Git(f"{folder}/given")), f"{folder}/check/tree"
    given.copy(store, commits, [job.commit])
    set_store_refs(commits, {checked_ref(record.run_id): job.commit})
    make_folder(f"{folder}/check")
    program, name = program_of(record), check_name_of(launch)
    mounts = {PACKAGE: False, launch.path: False, commits.folder: False, tree: True}
    options = ["--rm", f"--name={name}", f"--workdir={tree}", mount(launch.container_home, HOME, True)]
    command = [PYTHON, *python_command("node.git.check_in_container", spool, job.seconds)[1:]]
    enter = run_command(_unpublished(record), program, mounts, options, command)
    return CheckContainer(program, launch, enter, f"{folder}/check", commits.objects)


@contextmanager
def _packs_for(fence: Fence, op: object) -> Generator[str, None, None]:
    """Yield a folder with only this request's pack, since the node's holds other agents' too."""
    os.mkdir(folder := f"{fence.staging}/{os.urandom(8).hex()}", 0o700)
    try:
        if isinstance(op, TakeCommits) and op.pack and op.pack.name:
            _move(op.pack.name, f"{fence.home}/{PACKS}", folder)
        yield folder
    finally:
        remove_folder(folder)


def _move(pack: str, source: str, target: str) -> None:
    name = os.path.basename(pack)
    os.rename(f"{source}/{name}", f"{target}/{name}")


def _unpublished(record: LaunchRecord) -> LaunchRecord:
    """Return the record without the options that publish ports, which the agent's own container holds."""
    kept: list[str] = []
    for word in (rest := iter(words(record.container_args))):
        if word in ("-p", "--publish"):
            next(rest, None)
        elif not _PUBLISHES.fullmatch(word):
            kept.append(word)
    return replace(record, container_args=shlex.join(kept))
