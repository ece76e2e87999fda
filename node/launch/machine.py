"""Tells this machine from another that shares its folders, even if its host name has changed."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from ..disk import read
from ..layout import host_name
from .logout import output

NETWORK_FILESYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "ceph",
    "beegfs",
    "afs",
    "fuse",
    "panfs",
    "weka",
)


@dataclass(frozen=True)
class Machine:
    """A machine's id, boot id and pid namespace (`container`). Each is empty if it is not known."""

    id: str
    boot: str
    container: str


@cache
def this_machine() -> Machine:
    if os.uname().sysname == "Darwin":
        hardware = output("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
        return Machine("".join(re.findall('"IOPlatformUUID" = "(.*)"', hardware)), "", "")
    container = ""
    with suppress(OSError):
        container = os.readlink("/proc/self/ns/pid")
    machine = _text("/etc/machine-id") or _text("/var/lib/dbus/machine-id")
    return Machine(machine, _text("/proc/sys/kernel/random/boot_id"), container)


def is_this(machine: Machine, name: str, folder: str) -> bool:
    """Return whether the machine that had this name, and wrote in `folder`, is the current one."""
    mine, same_name = this_machine(), name == host_name()
    if machine.boot == mine.boot and (mine.boot or mine.id):
        return machine.id == mine.id and (same_name or machine.container == mine.container)
    # A diskless host gets a new id at each restart, and the hosts of a cluster may all have their image's.
    return same_name or (machine.id == mine.id != "" and not is_shared(folder))


def is_shared(folder: str) -> bool:
    return filesystem(folder).startswith(NETWORK_FILESYSTEMS)


def filesystem(folder: str) -> str:
    kind = "unknown"
    with suppress(OSError):
        device = os.stat(folder).st_dev
        for line in os.fsdecode(read("/proc/self/mountinfo")).splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                kind = line.partition(" - ")[2].split()[0]
    return kind


def _text(path: str) -> str:
    with suppress(OSError), open(path, errors="replace") as file:
        return file.read().strip()
    return ""
