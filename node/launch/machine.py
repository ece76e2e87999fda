"""Tells this machine from another that shares its folders, even if its host name has changed."""

from dataclasses import dataclass
from functools import cache

from ...rules.platform.machine import NETWORK_FILESYSTEMS, filesystem, identity
from ..layout import host_name


@dataclass(frozen=True)
class Machine:
    """A machine's id, boot id and pid namespace (`container`). Each is empty if it is not known."""

    id: str
    boot: str
    container: str


@cache
def this_machine() -> Machine:
    return Machine(*identity())


def is_this(machine: Machine, name: str, folder: str) -> bool:
    """Return whether the machine that had this name, and wrote in `folder`, is the current one."""
    mine, same_name = this_machine(), name == host_name()
    if machine.boot == mine.boot and (mine.boot or mine.id):
        return machine.id == mine.id and (same_name or machine.container == mine.container)
    # A diskless host gets a new id at each restart, and the hosts of a cluster may all have their image's.
    return same_name or (machine.id == mine.id != "" and not is_shared(folder))


def is_shared(folder: str) -> bool:
    return filesystem(folder).startswith(NETWORK_FILESYSTEMS)
