"""Facts about this machine's processes: from /proc on Linux, and from `ps`, `lsof` and sysctl on macOS."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Optional

from .system import IS_LINUX, IS_MAC, output, read_text

_COMMAND_BYTES = 16 * 1024
_LSOF = "/usr/sbin/lsof"
_CTL_KERN, _KERN_PROCARGS2 = 1, 49
_PR_SET_CHILD_SUBREAPER = 36
_M_ARENA_MAX = -8


class Process(NamedTuple):
    """One process. `command` is its arguments joined by spaces. `started` tells apart two with one pid."""

    pid: int
    parent: int
    group: int
    started: str
    command: str


def processes(pid: Optional[int] = None) -> Iterator[Process]:
    """Yield all live processes, or only the one with this pid."""
    return _from_proc(pid) if IS_LINUX else _from_ps(pid)


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent ends. Only Linux can, with ctypes."""
    if IS_LINUX:
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def share_one_heap() -> None:
    """Make the threads that start from now on use one C heap.

    glibc would give each its own, and the holes in one are of no use to the others.
    """
    with suppress(ImportError, AttributeError):  # only glibc has the call
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def lasting_start(process: Process) -> str:
    """Return the process's start in a form that no process has after a reboot."""
    if IS_LINUX:
        return f"{read_text('/proc/sys/kernel/random/boot_id')[:8]}-{process.started}"
    return "-".join(process.started.split()[1:])


def start_ticks(pid: int) -> Optional[str]:
    """Return a live process's start in clock ticks since the boot. Only Linux tells it so."""
    return next((each.started for each in processes(pid)), None) if IS_LINUX else None


def arguments(process: Process) -> list[str]:
    """Return its arguments. If they cannot be read one by one, they are split at spaces."""
    with suppress(OSError):
        return read_text(f"/proc/{process.pid}/cmdline").split("\0") if IS_LINUX else _strings(process.pid)[0]
    return process.command.split()


def variables(pid: int) -> list[str]:
    """Return a process's environment as NAME=VALUE strings, or nothing if that cannot be read."""
    with suppress(OSError):
        return read_text(f"/proc/{pid}/environ").split("\0") if IS_LINUX else _strings(pid)[1]
    return []


def pipes(pid: int) -> dict[str, str]:
    """Return a name for each pipe that a process has open, by descriptor. Both ends have the same name."""
    files: dict[str, str] = {}
    if not IS_LINUX:
        for file in output(_LSOF, "-nP", "-p", str(pid), "-Fftdn").split("\nf")[1:]:
            descriptor, *lines = file.split("\n")
            fields = {line[:1]: line[1:] for line in lines}
            if fields.get("t") == "PIPE":  # `d` is this end's address, and `n` points at the other's
                ends = fields.get("d", ""), fields.get("n", "").removeprefix("->")
                files[descriptor] = " ".join(sorted(ends))
        return files
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                files[descriptor] = os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return {descriptor: name for descriptor, name in files.items() if name.startswith("pipe:")}


def is_own_listener(port: int) -> Optional[bool]:
    """Return whether this account, and no other, listens on a TCP port. None means that nothing can tell."""
    if IS_MAC:  # lsof shows an ordinary account its own processes only
        lines = output(_LSOF, "-nP", f"-iTCP:{port}", "-sTCP:LISTEN", "-Fu").split()
        owners = {line[1:] for line in lines if line[0] == "u"}
    elif os.path.exists("/proc/net/tcp"):
        rows = (line.split() for line in read_text("/proc/net/tcp").splitlines())
        owners = {row[7] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"}
    else:
        return None
    return owners == {str(os.getuid())}


def _from_proc(only: Optional[int]) -> Iterator[Process]:
    for pid in [only] if only else filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
            if fields and fields[0] not in "ZX":
                command = read_text(f"/proc/{pid}/cmdline", _COMMAND_BYTES).replace("\0", " ")
                yield Process(int(pid), int(fields[1]), int(fields[2]), fields[19], command)


def _from_ps(only: Optional[int]) -> Iterator[Process]:
    import subprocess

    columns = [f"-o{name}=" for name in ("pid", "ppid", "pgid", "stat", "lstart", "args")]
    listed = subprocess.run(
        ["/bin/ps", "-ww", *(["-p", str(only)] if only else ["-A"]), *columns],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={"LC_ALL": "C", "TZ": "UTC"},  # so that a start time is always the same five words
    )
    if listed.returncode and not (only and listed.returncode == 1):  # 1 also means that none matched
        raise OSError(f"ps failed with status {listed.returncode}")
    for line in listed.stdout.splitlines():
        pid, parent, group, state, *rest = os.fsdecode(line).split(None, 9)
        if state[0] != "Z":
            yield Process(int(pid), int(parent), int(group), " ".join(rest[:5]), "".join(rest[5:]))


def _strings(pid: int) -> tuple[list[str], list[str]]:
    """Return a process's arguments and environment from where `ps -E` reads them, but not run together.

    The kernel gives the number of arguments, the program's path, padding, and then the strings.
    """
    if not IS_MAC:
        raise OSError("this system does not show them")
    try:
        import ctypes
    except ImportError:
        raise OSError("this Python has no ctypes") from None
    name = (ctypes.c_int * 3)(_CTL_KERN, _KERN_PROCARGS2, pid)
    size = ctypes.c_size_t(os.sysconf("SC_ARG_MAX"))
    buffer = ctypes.create_string_buffer(size.value)
    if ctypes.CDLL(None).sysctl(name, 3, buffer, ctypes.pointer(size), None, ctypes.c_size_t(0)):
        raise OSError("the process has ended, or is another account's")
    data = ctypes.string_at(buffer, size.value)
    count = int.from_bytes(data[:4], sys.byteorder)
    strings = os.fsdecode(data[4:].partition(b"\0")[2].lstrip(b"\0")).split("\0")
    return strings[:count], [each for each in strings[count:] if each]
