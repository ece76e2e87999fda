"""Watching what an agent's command does."""

import subprocess

import psutil
import pytest

from .programs import need
from .waiting import until


def written(path):
    """Wait until a file ends with a line break, and return its text."""
    return until(lambda: path.exists() and path.read_text().endswith("\n") and path.read_text())


def variables(path):
    """Wait for a file that `env -0` writes, and return its variables."""
    until(lambda: path.exists() and path.read_bytes().endswith(b"\0"))
    return dict(each.split("=", 1) for each in path.read_text(errors="surrogateescape").split("\0") if each)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def in_own_namespaces(script, *arguments):
    """Return a command prefix that runs `script` first, with private mounts and a private host name."""
    unshare = [need("unshare"), "-rmu"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no private mounts")
    shift = f"shift {len(arguments)}"
    return [*unshare, "sh", "-c", f'{script} && {shift} && exec "$@"', "sh", *map(str, arguments)]
