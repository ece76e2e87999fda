"""The node's side of transfers: it reads pieces for a pull, and writes those of a push."""

import errno
import os
import stat
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Optional, Union

from ..rules.link.partial_file import Bytes, PartialFile, digest_of, is_full, no_room
from ..rules.link.transfer import PARTIAL_DAYS, BeginPush, EndPush, NodePath, PushState, ReadPiece, WritePiece
from ..rules.platform.system import sync_files
from ..rules.refusal import Refusal, quote
from .disk import entries, remove
from .fence import Fence
from .layout import host_name

Work = Callable[[], object]

# What the system says of a name that is missing, unreadable, a link, a socket or the wrong kind of file.
_WRONG_NAME = (errno.ENOENT, errno.EACCES, errno.ELOOP, errno.ENXIO, errno.ENOTDIR, errno.EISDIR)


class Transfers:
    """Runs each transfer request on a thread, so that the main loop can go on reading the link."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._readers = ThreadPoolExecutor(2)
        self._pushes: dict[str, _Push] = {}

    def submit(
        self,
        op: Union[ReadPiece, BeginPush, WritePiece, EndPush],
        data: Optional[Bytes],
        answer: Callable[[Work], None],
    ) -> None:
        """Call `answer` on a thread, with the request's work. Those of one push run in order."""
        if isinstance(op, ReadPiece):
            self._readers.submit(answer, partial(_read_piece, self._fence.home, op))
            return
        push = self._pushes.get(op.sha256) or _Push(self._fence, op.sha256)
        if isinstance(op, BeginPush):
            self._pushes[op.sha256] = push
        push.thread.submit(answer, partial(self._step, push, op, data))

    def _step(
        self, push: "_Push", op: Union[BeginPush, WritePiece, EndPush], data: Optional[Bytes]
    ) -> object:
        self._fence.check()
        try:
            if isinstance(op, EndPush):
                return push.end(discard=op.discard)
            return push.begin(op, data) if isinstance(op, BeginPush) else push.write(op.offset, data or b"")
        except BaseException:
            push.end(discard=False)
            raise
        finally:
            if push.file is None and self._pushes.get(op.sha256) is push:
                del self._pushes[op.sha256]


class _Push:
    """One blob on its way in. Its start lies in `partials/`, where it outlives the helper."""

    def __init__(self, fence: Fence, sha256: str) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.file: Optional[PartialFile] = None
        self._fence = fence
        self._path = f"{fence.home}/partials/{os.path.basename(sha256)}"
        self._disk = f"The disk of {host_name()}"

    def begin(self, op: BeginPush, whole: Optional[Bytes]) -> PushState:
        self.end(discard=False)
        self._target = op.target
        if _is_placed(self._fence.home, op):
            self.end(discard=True)
            return PushState(op.size, placed=True)
        _remove_abandoned(os.path.dirname(self._path))
        # No lock, which a fenced helper could hold for minutes. All that it could write is the same bytes.
        self.file = PartialFile(self._path, op.size, op.sha256, disk=self._disk, lock=False)
        return self.write(self.file.held, memoryview(whole or b"")[self.file.held :])

    def write(self, offset: int, data: Bytes) -> PushState:
        file = self.file
        if not file or offset != file.held:
            raise Refusal("invalid", "This piece does not continue an open push.")
        file.write(data)
        if file.held == file.size:
            self._place(file)
        return PushState(file.held, placed=file.held == file.size)

    def end(self, *, discard: bool) -> bool:
        file, self.file = self.file, None
        if file:
            file.close()
        if discard:
            remove(self._path)
        return file is not None

    def _place(self, file: PartialFile) -> None:
        """Verify the file, and name it by way of the staging folder, which a fenced helper has lost."""
        file.verify()
        self.end(discard=False)
        staged = f"{self._fence.staging}/.{os.urandom(8).hex()}"
        try:
            with _parent(self._fence.home, self._target, make=True) as (folder, name):
                os.rename(file.path, staged)
                os.rename(staged, name, dst_dir_fd=folder)
                sync_files(folder)
        except OSError as error:
            self._fence.check()
            with suppress(OSError):
                os.rename(staged, file.path)
            if is_full(error):
                raise no_room(self._disk, file.size) from None
            if error.errno not in _WRONG_NAME:
                raise
            cause = f"{quote(self._target.name)} cannot be written on {host_name()}: {error.strerror}."
            raise Refusal("bad-target", cause, "Remove what is in its way.") from None


def _read_piece(home: str, op: ReadPiece) -> bytes:
    with _regular_file(home, op.source, op.size) as (_, file):
        piece = os.pread(file, op.length, op.offset)
    if len(piece) < op.length:
        raise _bad_source(op.source, "it became shorter")
    return piece


def _is_placed(home: str, op: BeginPush) -> bool:
    """Return whether the target is the blob already, and sync it: its writer may have died before that."""
    with suppress(Refusal), _regular_file(home, op.target, op.size) as (folder, file):
        if digest_of(file, op.size) == op.sha256:
            sync_files(file)
            sync_files(folder)
            return True
    return False


def _remove_abandoned(folder: str) -> None:
    for name in entries(folder, missing_ok=True):
        with suppress(FileNotFoundError):
            if os.lstat(f"{folder}/{name}").st_mtime < time.time() - PARTIAL_DAYS * 86_400:
                remove(f"{folder}/{name}")


@contextmanager
def _regular_file(home: str, path: NodePath, size: int) -> Generator[tuple[int, int], None, None]:
    """Yield descriptors of a regular file of this size and, first, of its folder. Or refuse `bad-source`."""
    try:
        with _parent(home, path, make=False) as (folder, name):
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                found = os.fstat(file)
                if not stat.S_ISREG(found.st_mode):
                    raise _bad_source(path, "it is no regular file")
                if found.st_size != size:
                    raise _bad_source(path, f"it has {found.st_size:,} bytes, not {size:,}")
                yield folder, file
            finally:
                os.close(file)
    except OSError as error:
        if error.errno not in _WRONG_NAME:
            raise
        raise _bad_source(path, "it is a link" if error.errno == errno.ELOOP else error.strerror) from None


@contextmanager
def _parent(home: str, path: NodePath, *, make: bool) -> Generator[tuple[int, str], None, None]:
    """Yield a descriptor of the file's folder, and its last name. No link below the root is followed."""
    *folders, last = names = path.name.split("/")
    if {"", ".", ".."} & set(names) or ".." in path.root.split("/"):
        raise Refusal("invalid", f"{quote(path.name)} is no plain path in the node's folder.")
    folder = os.open(f"{home}/{path.root}", os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in folders:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=folder)
                sync_files(folder)
            outer, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(outer)
        yield folder, last
    finally:
        os.close(folder)


def _bad_source(path: NodePath, reason: Optional[str]) -> Refusal:
    cause = f"{quote(path.name)} cannot be read on {host_name()}: {reason}."
    return Refusal("bad-source", cause, "Send the file again.")
