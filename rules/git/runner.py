"""Runs git so that it starts no other program, whatever a repository or the environment says.

Every call blocks, so the controller makes it on a thread.
"""

import os
import re
import select
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import IO, NamedTuple, Optional, Union

from ..frozen import frozen
from ..platform.system import GIT_SETTINGS, sync_files
from ..refusal import Refusal, quote
from ..text.wrapper import printable

OLDEST = (2, 25)
OLDEST_ON_CONTROLLER = (2, 38)  # for `merge-tree --write-tree`
SECONDS = 60
LONG_SECONDS = 1800  # for work whose cost follows a repository's size
OUTPUT_BYTES = 16 * 2**20

_ERROR_BYTES = 4096
_ENVIRONMENT = {
    "HOME": os.devnull,
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would otherwise fetch, by a command from its config
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": f"{os.devnull}/none",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": "runbus",
    "GIT_AUTHOR_EMAIL": "runbus@localhost",
    "GIT_COMMITTER_NAME": "runbus",
    "GIT_COMMITTER_EMAIL": "runbus@localhost",
}
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=",
    "core.alternateRefsCommand=true",
    "core.fsync=committed,reference",
    "core.fsyncObjectFiles=true",  # the same, before git 2.36
    *GIT_SETTINGS,
    "core.quotePath=false",
    "commit.gpgSign=false",
    "core.filesRefLockTimeout=2000",
    "diff.ignoreSubmodules=dirty",  # looking inside one would obey its config
    "gc.auto=0",
    "maintenance.auto=false",
    "safe.directory=*",
)
_OPTIONS = ["--no-pager", *(word for setting in _SETTINGS for word in ("-c", setting))]
# Under the settings above, these run no filter, driver or other command that a config could name.
_PLUMBING = frozenset(
    ("cat-file", "commit-tree", "config", "for-each-ref", "index-pack", "ls-tree", "merge-base", "mktree")
) | frozenset(("pack-objects", "rev-list", "rev-parse", "show-ref", "symbolic-ref", "update-ref"))


class Result(NamedTuple):
    status: int
    out: bytes
    error: str

    @property
    def text(self) -> str:
        """Return the output without its last line break. Bytes that are not UTF-8 are kept as surrogates."""
        return self.out.decode(errors="surrogateescape").removesuffix("\n")


@frozen
class Git:
    """A repository, named by its git folder. `env` adds variables such as `GIT_INDEX_FILE`.

    A `foreign` one has a config that others can write, so only plumbing runs in it. See `isolated`.
    """

    folder: str
    work_tree: Optional[str] = None
    env: Optional[Mapping[str, str]] = None
    foreign: bool = False

    @classmethod
    def create(cls, folder: str) -> "Git":
        """Make a bare repository, unless it is there."""
        for name in ("objects/pack", "objects/info", "refs/heads"):
            os.makedirs(f"{folder}/{name}", 0o700, exist_ok=True)
        files = {"config": "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"}
        for name, text in {**files, "HEAD": "ref: refs/heads/main\n"}.items():
            if not os.path.exists(f"{folder}/{name}"):
                with open(staged := f"{folder}/.{os.urandom(8).hex()}", "w") as file:
                    file.write(text)
                    file.flush()
                    sync_files(file.fileno())
                os.rename(staged, f"{folder}/{name}")
                sync_paths(f"{folder}/objects", f"{folder}/refs", folder, os.path.dirname(folder) or ".")
        return cls(folder)

    @classmethod
    def find(cls, path: str) -> "Git":
        """Return the foreign repository that holds a folder, or refuse with `not-a-repository`."""
        folder = os.path.realpath(path)
        while os.path.isdir(folder):
            if os.path.isfile(f"{folder}/.git/HEAD"):
                return cls(f"{folder}/.git", folder, foreign=True)
            if (named := _first_line(f"{folder}/.git")).startswith("gitdir: "):
                return cls(os.path.normpath(os.path.join(folder, named[8:])), folder, foreign=True)
            if os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/objects"):
                return cls(folder, foreign=True)
            if folder == "/":
                break
            folder = os.path.dirname(folder)
        raise Refusal("not-a-repository", f"{quote(path)} is not in a git repository.")

    @property
    def common(self) -> str:
        """Return the folder with the objects and shared refs, which for a linked worktree is another."""
        return os.path.normpath(os.path.join(self.folder, _first_line(f"{self.folder}/commondir")))

    @property
    def objects(self) -> str:
        return (self.env or {}).get("GIT_OBJECT_DIRECTORY") or f"{self.common}/objects"

    def with_env(self, **env: str) -> "Git":
        return replace(self, env={**(self.env or {}), **env})

    @contextmanager
    def isolated(
        self, head: Optional[str] = None, scratch: Optional[str] = None
    ) -> Generator["Git", None, None]:
        """Yield the objects and working tree under a new git folder, in which any command is safe.

        It has no config, refs or index, and its `HEAD` is the commit `head`. It lies in `scratch`, or else in
        the system's temporary folder.
        """
        import shutil

        from ..scratch import scratch_folder

        with scratch_folder(scratch) as folder:
            os.mkdir(f"{folder}/refs")
            with open(f"{folder}/HEAD", "w") as file:
                file.write(f"{head or 'ref: refs/heads/main'}\n")
            os.mkdir(f"{folder}/info")
            for name in ("info/exclude", "shallow"):
                if os.path.isfile(f"{self.common}/{name}"):
                    shutil.copyfile(f"{self.common}/{name}", f"{folder}/{name}")
            yield Git(folder, self.work_tree, self.env).with_env(GIT_OBJECT_DIRECTORY=self.objects)

    def __call__(self, *arguments: str, input: bytes = b"", seconds: float = SECONDS) -> str:
        """Return a command's output as text, or refuse."""
        return self.run(*arguments, input=input, seconds=seconds).text

    def run(
        self,
        *arguments: str,
        input: Union[bytes, IO[bytes]] = b"",
        output: Optional[Callable[[bytes], object]] = None,
        ok: Optional[tuple[int, ...]] = (0,),
        seconds: float = SECONDS,
        most_bytes: int = OUTPUT_BYTES,
    ) -> Result:
        """Run a command. With `output`, its output goes there in pieces. `ok=None` accepts any status.

        Refusals: `no-git`, `old-git`, `git-timeout`, `too-large` (the output), `storage`, `git-failed`.
        """
        if self.foreign and arguments[0] not in _PLUMBING:
            raise ValueError(f"git {arguments[0]} could run a command from a foreign config: use isolated()")
        env = {"GIT_DIR": os.path.abspath(self.folder), **(self.env or {})}
        if self.work_tree:
            env["GIT_WORK_TREE"] = os.path.abspath(self.work_tree)
        result = _run(arguments, env, self.work_tree, input, output, seconds, most_bytes)
        if ok is not None and result.status not in ok:
            raise failure(arguments[0], result)
        return result


def failure(command: str, result: Result) -> Refusal:
    """Explain a failed command. The version is asked for only now, so that success costs one process."""
    require_git()
    if re.search("No space left|[Qq]uota exceeded|[Oo]ut of diskspace", result.error):
        return Refusal("storage", f"The disk of {_host()} is full.", "Free some space on it.")
    return Refusal("git-failed", f"git {command} failed on {_host()}: {result.error or result.status}.")


def require_git(oldest: tuple[int, int] = OLDEST) -> str:
    """Return git's version, or refuse with `no-git` or `old-git`."""
    version = _version(os.environ.get("PATH", os.defpath))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
        _version.cache_clear()
        cause = f"git on {_host()} is version {quote(version)}, which is too old."
        raise Refusal("old-git", cause, "Install git {}.{} or later there.".format(*oldest))
    return version


def sync_paths(*paths: str) -> None:
    """Sync files and folders. git syncs what it writes, but not the folders that name it."""
    for path in paths:
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                sync_files(descriptor)
            finally:
                os.close(descriptor)


@cache
def _version(path: str) -> str:
    return _run(("version",), {"PATH": path}, None, b"", None, SECONDS, 1000).text.removeprefix(
        "git version "
    )


def _run(
    arguments: tuple[str, ...],
    env: dict[str, str],
    cwd: Optional[str],
    input: Union[bytes, IO[bytes]],
    output: Optional[Callable[[bytes], object]],
    seconds: float,
    most_bytes: int,
) -> Result:
    # A relative entry would find a `git` in the working tree.
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "TMPDIR") if name in os.environ}
    try:
        process = subprocess.Popen(
            ["git", *_OPTIONS, *arguments],
            bufsize=0,
            stdin=subprocess.PIPE if isinstance(input, bytes) else input,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd or "/",
            env={"PATH": path, **kept, **_ENVIRONMENT, **env},
            start_new_session=True,
        )
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        if cwd and error.filename == cwd:
            raise Refusal("not-a-repository", f"{quote(cwd)} cannot be entered: {error.strerror}.") from None
        raise Refusal("no-git", f"git is not installed on {_host()}.", "Install it there.") from None
    pieces: list[bytes] = []
    with process:
        try:
            data = input if isinstance(input, bytes) else b""
            error = _pump(process, data, output or pieces.append, seconds, most_bytes)
        except BaseException as trouble:
            _end(process)
            if isinstance(trouble, subprocess.TimeoutExpired):
                cause = f"git {arguments[0]} took over {seconds:g} s on {_host()}, and was ended."
                raise Refusal("git-timeout", cause, "Check that machine's load and disk.") from None
            raise
    lines = [line for line in error.decode(errors="replace").splitlines() if "fsyncObjectFiles" not in line]
    return Result(process.returncode, b"".join(pieces), printable("; ".join(lines)[-600:]).rstrip("."))


def _pump(
    process: "subprocess.Popen[bytes]",
    data: bytes,
    output: Callable[[bytes], object],
    seconds: float,
    room: int,
) -> bytes:
    """Feed a process, and pass on all of its output. Return the end of its errors."""
    deadline, error, rest, most = time.monotonic() + seconds, b"", memoryview(data), room
    with selectors.PollSelector() as selector:
        for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
            selector.register(
                stream, selectors.EVENT_WRITE if stream is process.stdin else selectors.EVENT_READ
            )
        while selector.get_map():
            if (left := deadline - time.monotonic()) <= 0:
                raise subprocess.TimeoutExpired("git", seconds)
            for key, _ in selector.select(left):
                if process.stdin and key.fileobj is process.stdin:
                    try:
                        rest = rest[os.write(key.fd, rest[: select.PIPE_BUF]) :]
                    except BrokenPipeError:
                        rest = rest[:0]
                    if not rest:
                        selector.unregister(key.fileobj)
                        process.stdin.close()
                elif not (piece := os.read(key.fd, 256 * 1024)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stderr:
                    error = (error + piece)[-_ERROR_BYTES:]
                elif (room := room - len(piece)) < 0:
                    raise Refusal("too-large", f"git's output is over the limit of {most:,} bytes.")
                else:
                    output(piece)
    return error


def _end(process: "subprocess.Popen[bytes]") -> None:
    """End git and its children. It removes its lock files on SIGTERM."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


def _first_line(path: str) -> str:
    """Return the first line of a regular file, or nothing."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.readline(4096)).rstrip("\r\n")
    return ""


def _host() -> str:
    return printable(os.uname().nodename)
