"""Which system this is, and the file operations and settings that depend on it."""

import errno
import os
from contextlib import suppress
from typing import Optional

_NAME = os.uname().sysname
IS_LINUX, IS_MAC = _NAME == "Linux", _NAME == "Darwin"

SERVICE_MANAGER = "systemd" if IS_LINUX else "launchd" if IS_MAC else None
# By default, git on macOS leaves what it syncs in the drive's cache.
GIT_SETTINGS = ("core.fsyncMethod=batch",) if IS_MAC else ()
# How the names in a home folder begin that hold its user's settings and keys.
SETTINGS_PREFIXES = (".", "Library/") if IS_MAC else (".",)
# O_PATH also opens a folder that may be entered but not listed.
ENTER_FOLDER: int = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY

_NO_FULL_SYNC = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


def sync_files(*descriptors: int) -> None:
    """Make open files or folders of one disk survive a power cut.

    On macOS, `fsync` only hands data to the drive. One F_FULLFSYNC then empties the drive's cache.
    """
    for descriptor in descriptors:
        os.fsync(descriptor)
    if IS_MAC and descriptors:
        import fcntl

        try:
            fcntl.fcntl(descriptors[-1], vars(fcntl)["F_FULLFSYNC"])
        except OSError as error:
            if error.errno not in _NO_FULL_SYNC:  # as on some network filesystems
                raise


def start_writeback(descriptor: int, offset: int, length: int) -> None:
    """Have the kernel begin to write out part of a file, where it can be asked to."""
    if advise := getattr(os, "posix_fadvise", None):
        with suppress(OSError):
            advise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


def read_ahead(path: str, length: int) -> None:
    """Have the kernel begin to read the start of a file, where it can be asked to."""
    if advise := getattr(os, "posix_fadvise", None):
        with suppress(OSError):  # the read itself reports it
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                advise(descriptor, 0, length, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def lasting_path(path: str) -> Optional[str]:
    """Return a path that leads to this socket even once it is removed. macOS has none."""
    return f"/proc/{os.getpid()}/fd/{os.open(path, os.O_PATH)}" if IS_LINUX else None


def cork_option() -> Optional[int]:
    """Return the TCP option that holds back partial packets, where there is one."""
    import socket

    return getattr(socket, "TCP_CORK", None)


def allow_many_files() -> None:
    """Raise this process's limit on open files. macOS starts at 256, and may refuse more than 10,240."""
    import resource

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for wanted in (2**16, 10_240):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, most), most))
            return


def has_desktop() -> bool:
    """Return whether a browser would open in a window of its own."""
    if IS_MAC and not os.environ.get("SSH_CONNECTION"):
        return True
    return any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def output(*command: str) -> str:
    """Run a quick command and return what it prints, or "" if it is missing or fails."""
    import subprocess

    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=3, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()


def read_text(path: str, limit: int = -1) -> str:
    """Read one of the system's own files."""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(limit))
