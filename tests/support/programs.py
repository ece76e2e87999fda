"""Programs that some tests need. Without one, such a test skips on a user's machine and fails in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = [path.parent.name for path in ROOT.glob("*/__init__.py") if path.parent.name != "benchmarks"]
_EXTRA = [*map(str, (ROOT / ".tools").glob("python*/bin")), "/usr/sbin", "/sbin"]

NOT_QUICK = "the quick tier uses no outside program"
allowed = True  # false under --quick


def missing(reason):
    """Skip the test for want of something, or fail it in CI."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need(program):
    """Return the absolute path of a program that the test cannot do without."""
    if not allowed:
        pytest.skip(NOT_QUICK)
    path = os.pathsep.join(
        [*_EXTRA, os.environ["PATH"]] if program == "python3.9" else [os.environ["PATH"], *_EXTRA]
    )
    return shutil.which(program, path=path) or missing(f"{program} is not installed")


def faketime():
    """Return the path of the library that shifts a program's clock."""
    found = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    return found or missing("libfaketime is not installed")
