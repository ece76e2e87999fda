"""A file that arrives in pieces. It resumes after an interruption, and appears only verified and durable."""

import errno
import fcntl
import hashlib
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Optional, Union

from ..platform.system import start_writeback, sync_files
from ..refusal import Refusal
from .space import free_bytes

Bytes = Union[bytes, bytearray, memoryview]

_READ_BYTES = 256 * 1024
_WRITEBACK_BYTES = 2 * 1024 * 1024
_SPARE_BYTES = 32 * 1024 * 1024  # left free, so that a large file does not take the room that mail needs


def pieces_of(descriptor: int, size: int) -> Iterator[memoryview]:
    """Yield a file's first `size` bytes, or all if it is shorter. Each piece is valid until the next."""
    buffer, offset = memoryview(bytearray(min(size, _READ_BYTES))), 0
    os.lseek(descriptor, 0, os.SEEK_SET)
    while offset < size and (count := os.readv(descriptor, [buffer[: size - offset]])):
        offset += count
        yield buffer[:count]


def digest_of(descriptor: int, size: int) -> str:
    """Return the SHA-256 of a file's first `size` bytes."""
    digest = hashlib.sha256()
    for piece in pieces_of(descriptor, size):
        digest.update(piece)
    return digest.hexdigest()


class PartialFile:
    """The first `held` bytes of a file of known size, kept at `path` until all have come. Every call blocks.

    Opening is quick however much is held. With no `sha256` to check them against, earlier bytes are dropped.
    `disk` names the disk in a refusal. Without `lock`, the caller must keep other writers out.

    Refusals: `storage` (the disk is full), `busy` (another writer has it open), `too-large` (more bytes than
    `size`), `incomplete` (fewer), and `hash-mismatch`, which alone drops what was held.
    """

    def __init__(
        self, path: str, size: int, sha256: Optional[str], *, disk: str = "This disk", lock: bool = True
    ) -> None:
        self.path, self.size, self._sha256, self._disk = path, size, sha256, disk
        self.held = 0
        with self._refusing_when_full():
            os.makedirs(os.path.dirname(path) or ".", 0o700, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            if lock:
                self._lock()
            self._resume()
        except BaseException:
            self.close()
            raise
        self._written_back = self.held
        # A file that resumes is hashed from the disk at the end.
        self._digest = None if self.held else hashlib.sha256()

    def __enter__(self) -> "PartialFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, data: Bytes) -> None:
        """Add the bytes that follow `held`."""
        rest = memoryview(data)
        if self.held + len(rest) > self.size:
            raise Refusal("too-large", f"More than the file's {self.size:,} bytes came.", "Send it again.")
        with self._refusing_when_full():
            while rest:
                count = os.pwrite(self._descriptor, rest, self.held)
                if self._digest:
                    self._digest.update(rest[:count])
                self.held += count
                rest = rest[count:]
        if self.held - self._written_back >= _WRITEBACK_BYTES:
            self._start_writeback()

    def verify(self) -> str:
        """Check that the file is whole, sync it, and return its SHA-256. It stays at `path`."""
        if self.held < self.size:
            cause = f"Only {self.held:,} of the file's {self.size:,} bytes have come."
            raise Refusal("incomplete", cause, "Send the rest.")
        found = self._digest.hexdigest() if self._digest else digest_of(self._descriptor, self.size)
        if self._sha256 not in (None, found):
            self.discard()
            raise Refusal("hash-mismatch", "The file's bytes do not match its SHA-256.", "Send it again.")
        with self._refusing_when_full():
            sync_files(self._descriptor)
        return found

    def finish(self, target: str, *, replace: bool = True) -> str:
        """Verify the file, durably rename it to `target`, whose folder must exist, and return its SHA-256.

        Without `replace`, raise FileExistsError if anything has that name.
        """
        found = self.verify()
        folder = os.open(os.path.dirname(target) or ".", os.O_RDONLY)
        try:
            with self._refusing_when_full():
                (os.rename if replace else _rename_to_new)(self.path, target)
                sync_files(folder)
        finally:
            os.close(folder)
        self.close()
        return found

    def discard(self) -> None:
        """Delete what is held, and close."""
        if self._descriptor >= 0:
            with suppress(FileNotFoundError):
                os.unlink(self.path)
        self.close()

    def close(self) -> None:
        """Close, and keep what is held for a later attempt."""
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _lock(self) -> None:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The writer before may have finished it between the open and the lock.
            if os.path.samestat(os.fstat(self._descriptor), os.lstat(self.path)):
                return
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            return  # some network filesystems have no locks; a controller's always has
        raise Refusal("busy", "Another transfer is writing this file.", "Try again when it has ended.")

    def _resume(self) -> None:
        self.held = os.fstat(self._descriptor).st_size
        if self.held and (self.held > self.size or self._sha256 is None):
            os.ftruncate(self._descriptor, 0)
            self.held = 0
        missing = self.size - self.held
        if missing + min(missing, _SPARE_BYTES) > free_bytes(self.path):
            if not self.held:
                self.discard()
            raise self._full()

    def _start_writeback(self) -> None:
        """Have the kernel write out the latest bytes now, or the last sync would hold up every other."""
        start_writeback(self._descriptor, self._written_back, self.held - self._written_back)
        self._written_back = self.held

    @contextmanager
    def _refusing_when_full(self) -> Generator[None, None, None]:
        try:
            yield
        except OSError as error:
            if is_full(error):
                raise self._full() from None
            raise

    def _full(self) -> Refusal:
        return no_room(self._disk, self.size)


def _rename_to_new(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # with no hard links, an empty file takes the name first
        os.close(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        os.rename(source, target)
    with suppress(FileNotFoundError):
        os.unlink(source)


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def no_room(disk: str, size: int) -> Refusal:
    """Refuse a file for lack of space. A `size` of 0 is one that is not known yet."""
    file = f"a file of {size:,} bytes" if size else "the file"
    return Refusal("storage", f"{disk} has no room for {file}.", "Free some space on it.")
