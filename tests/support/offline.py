"""Running a whole test where it can reach nothing but what it starts itself.

A test that uses the `offline` fixture runs in a pytest of its own, with an empty environment, a network that
is loopback alone, and its own processes and /tmp. So a runtime under test cannot find one that the developer
uses, and whatever the test leaves running ends with it.
"""

import os
import socket
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import pytest

from .programs import ROOT, missing, need

_INSIDE = "TEST_IS_OFFLINE"
_ENTER = """
ip link set lo up
for kept in "$0"/*; do [ ! -d "$kept" ] || mount --rbind "/tmp/${kept##*/}" "$kept"; done
mount --rbind "$0" /tmp
mkdir "$HOME"
"$@"
exit
"""


def is_offline():
    """Return whether this process was started by `run_offline`."""
    return _INSIDE in os.environ and [name for _, name in socket.if_nameindex()] == ["lo"]


def run_offline(command, folder, **options):
    """Run `command` from the repository's root. The empty `folder` becomes its /tmp."""
    for path in (Path(each).resolve() for each in (ROOT, ROOT / ".tools", sys.prefix, *sys.path)):
        if path.parent.is_relative_to("/tmp") and path.exists():
            Path(folder, path.parts[2]).mkdir(exist_ok=True)
    env = {
        _INSIDE: "1",
        "CI": os.environ.get("CI", ""),
        "HOME": "/tmp/offline-home",
        "LANG": "C.UTF-8",
        "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    return subprocess.run([*_unshare(), "sh", "-ec", _ENTER, folder, *command], env=env, cwd=ROOT, **options)


@cache
def _unshare():
    need("ip")
    user = ["--map-current-user", "--keep-caps"] if os.getuid() else []
    command = [need("unshare"), *user, "--net", "--pid", "--mount-proc", "--kill-child"]
    if refusal := subprocess.run([*command, "true"], capture_output=True, text=True).stderr:
        missing(f"this account cannot make namespaces: {refusal}")
    return command


@pytest.fixture
def offline():
    """Run the test in a pytest of its own, inside new namespaces."""
    assert is_offline()


def pytest_itemcollected(item):
    """Replace each test that uses `offline` with a run of that test inside the namespaces."""
    if "offline" in item.fixturenames and _INSIDE not in os.environ:
        # The inner pytest gets time to report where the test hung.
        own = item.get_closest_marker("timeout")
        limit = float(own.args[0] if own else item.config.getini("timeout"))
        item.add_marker(pytest.mark.timeout(limit + 90), append=False)
        item.setup = lambda: None
        item.runtest = partial(_run_test, item)


def _run_test(item):
    plugins = ["-p", "pytest_asyncio.plugin", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", *plugins, "-q", "--tb=short", "--basetemp=/tmp/t", item.nodeid]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", errors="replace") as output:
        done = run_offline(command, folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        report = output.read()
    if done.returncode:
        pytest.fail(f"It failed offline:\n{report}", pytrace=False)
    print(report)
    if "\nSKIPPED " in report:
        pytest.skip(report.partition("\nSKIPPED ")[2].splitlines()[0])
