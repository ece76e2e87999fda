"""The checks that `runbus doctor` runs on a node."""

import os
import platform
import sys

from ..rules.git.diagnosis import check_git
from ..rules.link.checks import Check
from ..rules.link.space import free_bytes, low_space
from ..rules.platform.machine import NETWORK_FILESYSTEMS, filesystem
from ..rules.text.wrapper import printable
from .disk import publish, read, remove
from .engines.choice import NAMES, named
from .fence import Fence
from .launch import logout
from .launch.resolve import Resolver

_ELSEWHERE = "Free some space there, or add the node with another --node-dir."


def diagnose(fence: Fence, resolver: Resolver, git: bool = False) -> list[Check]:
    checks = [
        Check("python", "ok", f"{platform.python_version()} at {sys.executable}"),
        *_folder(fence),
        _space(fence.home),
        _filesystem(fence.home),
        *(check for name in NAMES for check in named(name).check(resolver)),
        _logout(),
        *([check_git()] if git else []),
    ]
    return [Check(each.name, each.result, printable(each.detail), each.fix) for each in checks]


def _folder(fence: Fence) -> list[Check]:
    probe, data = f"{fence.staging}/probe-{os.urandom(4).hex()}", os.urandom(64)
    try:
        publish(fence.staging, probe, data, replace=False)
        if read(probe) != data:
            raise OSError("a file read back differently")
        os.chmod(probe, 0o700)
        runs = os.access(probe, os.X_OK)
    except OSError as error:
        return [Check("folder", "failed", f"Cannot keep files in {fence.home}: {error}", _ELSEWHERE)]
    finally:
        remove(probe)
    noexec = "The folder is mounted noexec, so `runbus-agent` goes in a private temporary folder"
    return [
        Check("folder", "ok", f"Wrote, synced and read a file in {fence.home}"),
        Check("exec", "ok", "Programs can run from the folder" if runs else noexec),
    ]


def _space(home: str) -> Check:
    detail = f"{free_bytes(home) // 2**20:,} MiB free"
    if low_space(home) is None:
        return Check("space", "ok", detail)
    return Check("space", "warning", detail, _ELSEWHERE)


def _filesystem(home: str) -> Check:
    kind = filesystem(home)
    if kind in ("tmpfs", "ramfs"):
        fix = "Add the node with a --node-dir on a disk."
        return Check("filesystem", "warning", f"{kind}: mail here does not survive a restart", fix)
    if kind.startswith(NETWORK_FILESYSTEMS):
        detail = f"{kind}: spools work here, but an agent can be stopped only from the host that launched it"
        return Check("filesystem", "ok", detail)
    return Check("filesystem", "ok", kind)


def _logout() -> Check:
    if not logout.ends_processes():
        return Check("logout", "ok", "Nothing was found that ends processes at logout")
    if logout.escape():
        return Check("logout", "ok", "systemd ends a session's processes at logout; agents start outside it")
    return Check(
        "logout",
        "warning",
        "systemd ends this account's processes at logout (KillUserProcesses), and agents with them",
        "Run `loginctl enable-linger` on the node, then launch the agents again.",
    )
