"""A pytest plugin for `--quick`, which runs only the tests that are cheap enough for every edit.

A test is quick if it uses the `api` fixture or its file matches `QUICK`, unless it has a controller of its
own (`hub`), is marked `slow`, or needs an outside program. The last shows only when it calls `need`.

In a whole run the tests of real runtimes come first. They take longest, so the others run beside them.
"""

import re
from fnmatch import fnmatch

import pytest

from . import programs

QUICK = ("rules/*", "store/*", "actors/*", "agent/*", "node/test_*", "transport/http/*", "test_layout.py")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the quick tier (see docs/testing.md)")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: leaves a test out of --quick")
    programs.allowed = not config.getoption("quick")


def _in_quick_folder(path):
    return any(fnmatch(path, f"*/tests/{each}") for each in QUICK)


def _is_quick(item):
    if {"hub", "fenced_hub", "offline"} & set(item.fixturenames) or item.get_closest_marker("slow"):
        return False
    return "api" in item.fixturenames or _in_quick_folder(item.path)


def pytest_ignore_collect(collection_path, config):
    """Save the import of files that hold no quick test, which would take seconds in each worker."""
    if config.getoption("quick") and collection_path.match("test_*.py"):
        may_use_api = re.search(rb"\b(api|new_agent)[,)]", collection_path.read_bytes())
        return not (may_use_api or _in_quick_folder(collection_path)) or None
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    items.sort(key=lambda item: not item.path.match("tests/runtimes/*"))


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report):
    """Count the tests that `need` stopped apart from skips, which are listed one by one."""
    return (
        ("left out", "", "LEFT OUT")
        if report.skipped and programs.NOT_QUICK in str(report.longrepr)
        else None
    )
