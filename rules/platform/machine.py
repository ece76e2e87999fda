"""What identifies this machine, and what its folders are stored on."""

import os
import re
from contextlib import suppress

from .system import IS_MAC, output, read_text

NETWORK_FILESYSTEMS = (
    *("nfs", "cifs", "smb", "lustre", "gpfs", "ceph", "beegfs", "afs", "fuse", "panfs", "weka"),
    *("afpfs", "webdav", "macfuse", "osxfuse"),
)


def identity() -> tuple[str, str, str]:
    """Return the machine's id, its boot id and this pid namespace. Each is empty if it is not known."""
    if IS_MAC:
        hardware = output("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
        machine = "".join(re.findall('"IOPlatformUUID" = "(.*)"', hardware))
        return machine, output("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"), ""
    container = ""
    with suppress(OSError):
        container = os.readlink("/proc/self/ns/pid")
    machine = _text("/etc/machine-id") or _text("/var/lib/dbus/machine-id")
    return machine, _text("/proc/sys/kernel/random/boot_id"), container


def filesystem(folder: str) -> str:
    """Return the type of the folder's filesystem, such as `ext4`, `apfs` or `nfs`, or else `unknown`."""
    kind = "unknown"
    with suppress(OSError):
        device = os.stat(folder).st_dev
        if IS_MAC:
            mounts = re.findall(r"^.*? on (/.*) \((\w+)[^(]*\)$", output("/sbin/mount"), re.MULTILINE)
            real = f"{os.path.realpath(folder)}/"
            above = {point: name for point, name in mounts if real.startswith(f"{point.rstrip('/')}/")}
            return above[max(above, key=len)] if above else kind
        for line in read_text("/proc/self/mountinfo").splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                kind = line.partition(" - ")[2].split()[0]
    return kind


def _text(path: str) -> str:
    with suppress(OSError), open(path, errors="replace") as file:
        return file.read().strip()
    return ""
