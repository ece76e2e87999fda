"""What runbus sees of macOS, made from Linux's facts. Importing this changes the process.

The formats follow ps(1), lsof(8), mount(8), sysctl(3) and fcntl(2) of macOS, and were not recorded on a Mac.
Libraries still see Linux, since they were built for it.
"""

import ctypes
import fcntl
import os
import subprocess
import sys
import time
from contextlib import suppress

_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen")
_LINUX_ONLY = """O_PATH O_DIRECT O_NOATIME posix_fadvise posix_fallocate fdatasync pipe2 eventfd
    memfd_create copy_file_range splice getresuid getxattr"""
_FULL_SYNC = 51


def _is_for_runbus():
    """Return whether runbus made the present call, itself or through the standard library."""
    frame = sys._getframe(2)
    while frame and (file := frame.f_code.co_filename).startswith(_STANDARD_LIBRARY):
        if "site-packages" in file or "importlib" in file:
            return False
        frame = frame.f_back
    name = frame.f_globals.get("__name__", "") if frame else ""
    return name.startswith("runbus.") and name != __name__


def _is_linuxes(path):
    return isinstance(path, (str, bytes, os.PathLike)) and f"{os.fsdecode(path)}/".startswith(
        ("/proc/", "/sys/", "/etc/machine-id/")
    )


def _audit(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and _is_linuxes(arguments[0]) and _is_for_runbus():
        raise AssertionError(f"macOS has no {arguments[0]}")  # an OSError could be suppressed


def _read(path):
    with open(path, "rb") as file:
        return file.read()


def _visible(data):
    """Write bytes as `ps` does in the C locale."""
    plain = (f"^{chr(each % 128 ^ 64)}" if each % 128 < 32 else chr(each % 128) for each in data)
    return "".join(f"M-{shown}" if each > 127 else shown for each, shown in zip(data, plain))  # noqa: B905


def _ps(wide, *flags):
    assert wide == "-ww", "without it, lines are cut"
    pids = [flags[1]] if flags[0] == "-p" else filter(str.isdecimal, os.listdir("/proc"))
    columns = [flag[2:-1] for flag in flags if flag.startswith("-o")]
    booted, lines = int(_read("/proc/stat").partition(b"btime")[2].split()[0]), []
    for pid in pids:
        with suppress(OSError, ValueError):
            state, parent, group, *rest = _read(f"/proc/{pid}/stat").rpartition(b")")[2].decode().split()
            command = _read(f"/proc/{pid}/cmdline").rstrip(b"\0").replace(b"\0", b" ")
            values = {
                "pid": pid.rjust(5),
                "ppid": parent.rjust(5),
                "pgid": group.rjust(5),
                "stat": state.replace("X", "Z").ljust(4),
                "lstart": time.asctime(time.gmtime(booted + int(rest[16]) // 100)).ljust(28),
                "args": (command.decode() if command.isascii() else _visible(command)) or "(unknown)",
            }
            lines.append(" ".join(values[each] for each in columns).replace("\n", "\\012"))
    return lines


def _lsof(_numeric, *flags):
    if flags[0].startswith("-iTCP:"):
        assert flags[1:] == ("-sTCP:LISTEN", "-Fu")
        rows = (line.split() for line in _read("/proc/net/tcp").decode().splitlines())
        own = (f"{int(flags[0][6:]):04X}", "0A", str(os.getuid()))
        return [f"p1\nu{row[7]}\nf3" for row in rows if (row[1][-4:], row[3], row[7]) == own]
    assert (flags[0], flags[2]) == ("-p", "-Fftdn")
    folder, lines = f"/proc/{flags[1]}/fd", [f"p{flags[1]}\nfcwd\ntDIR\nn/"]
    with suppress(OSError):
        for descriptor in os.listdir(folder):
            with suppress(OSError):
                if (name := os.readlink(f"{folder}/{descriptor}")).startswith("pipe:"):
                    end = int(name[6:-1]) * 2 + bool(os.lstat(f"{folder}/{descriptor}").st_mode & 0o200)
                    lines.append(f"f{descriptor}\ntPIPE\nd{end:#x}\nn->{end ^ 1:#x}")
                else:
                    lines.append(f"f{descriptor}\ntREG\nn{name}")
    return lines


def _mount():
    rows = (os.fsdecode(line).split() for line in _read("/proc/mounts").splitlines())
    lines = (f"{row[0]} on {row[1]} ({row[2]}, local, journaled)" for row in rows)
    return [line.replace("\\040", " ") for line in lines]


def _ioreg(*flags):
    assert flags == ("-rd1", "-c", "IOPlatformExpertDevice")
    machine = _read("/etc/machine-id").decode().strip() if os.path.exists("/etc/machine-id") else "A-MAC"
    return [
        "+-o Mac  <class IOPlatformExpertDevice>",
        "  {",
        f'    "IOPlatformUUID" = "{machine}"',
        "  }",
    ]


def _sysctl(*flags):
    assert flags == ("-n", "kern.bootsessionuuid")
    return [_read("/proc/sys/kernel/random/boot_id").decode().strip().upper()]


_PROGRAMS = {
    "/bin/ps": _ps,
    "/usr/sbin/lsof": _lsof,
    "/sbin/mount": _mount,
    "/usr/sbin/ioreg": _ioreg,
    "/usr/sbin/sysctl": _sysctl,
}


def _run(command, *, _real=subprocess.run, **options):
    program = None if isinstance(command, str) else str(command[0])
    if program in ("busctl", "loginctl", "systemctl", "systemd-run") and _is_for_runbus():
        raise FileNotFoundError(2, "No such file or directory", program)
    if program not in _PROGRAMS or not _is_for_runbus():
        return _real(command, **options)
    lines = _PROGRAMS[program](*command[1:])
    printed = os.fsencode("".join(f"{line}\n" for line in lines))
    done = subprocess.CompletedProcess(command, 0 if lines else 1, printed, b"")
    if options.get("check"):
        done.check_returncode()
    return done


def _sysctl_call(_library, name, length, buffer, size, _new, _new_size):
    """Answer KERN_PROCARGS2."""
    assert (length, *name[:2]) == (3, 1, 49)
    try:
        command, environment = (_read(f"/proc/{name[2]}/{file}") for file in ("cmdline", "environ"))
    except OSError:
        return -1
    count = command.count(b"\0").to_bytes(4, sys.byteorder)
    data = count + b"/a/program\0\0\0\0\0\0" + command + environment + b"\0\0ptr_munge=\0main_stack=\0"
    size.contents.value = min(len(data), size.contents.value)
    ctypes.memmove(buffer, data, size.contents.value)
    return 0


def _fcntl(descriptor, command, *rest, _real=fcntl.fcntl):
    if command != _FULL_SYNC:
        return _real(descriptor, command, *rest)
    sys.audit("mac.full_sync", os.fstat(descriptor).st_ino)
    return 0


def _uname(_real=os.uname):
    return os.uname_result(("Darwin", *_real()[1:])) if _is_for_runbus() else _real()


def _readlink(path, *, _real=os.readlink, **options):
    if _is_linuxes(path) and _is_for_runbus():
        raise AssertionError(f"macOS has no {path}")
    return _real(path, **options)


def _open(path, *rest, _real=os.open, **options):
    """Open /dev/fd/N as a copy of that descriptor, which shares its position."""
    if isinstance(path, str) and path.startswith("/dev/fd/"):
        return os.dup(int(path[8:]))
    if _is_linuxes(path) and _is_for_runbus():
        raise AssertionError(f"macOS has no {path}")
    return _real(path, *rest, **options)


for _name in _LINUX_ONLY.split():
    vars(os).pop(_name, None)
os.supports_dir_fd.add(_open)  # or `shutil.rmtree` would take its other way
os.uname, os.readlink, os.open, subprocess.run = _uname, _readlink, _open, _run
fcntl.F_FULLFSYNC, fcntl.fcntl, ctypes.CDLL.sysctl = _FULL_SYNC, _fcntl, _sysctl_call
sys.addaudithook(_audit)
