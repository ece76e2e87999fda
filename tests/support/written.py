"""Texts as agents write them, and ways to look at their trees."""

import os
import subprocess

TRACEBACK = """Traceback (most recent call last):
  File "/app/__init__.py", line 3, in <module>
    main(*args, **kwargs)
    ~~~~^^^^^^^^^^^^^^^^^
app.Refused: no *such* user
"""
PYTEST = """=================================== FAILURES ===================================
___________________________________ test_sum ___________________________________

    def test_sum():
>       assert sum([1, 2]) == 4
E       assert 3 == 4

tests/test_sum.py:2: AssertionError
----------------------------- Captured stdout call -----------------------------
# adding
=========================== short test summary info ============================
FAILED tests/test_sum.py::test_sum - assert 3 == 4
========================= 1 failed, 2 passed in 0.03s ==========================
"""
GCC = """main.c: In function 'main':
main.c:4:9: error: 'y' undeclared (first use in this function)
    4 |   *p = *y;
      |         ^
"""
RUSTC = """error[E0308]: mismatched types
 --> src/main.rs:2:18
  |
2 |     let x: i32 = "a";
  |            ---   ^^^ expected `i32`, found `&str`
"""
BEFORE = "# Title\n\n```\ncode\n```\n- one\n\ttabbed \n-- two\n"
AFTER = "# Title\n\n```\ncode\n```\n- uno\n\ttabbed \n++ two\nno line end"
REPORT = """## Parser fixed

The fault was in **`__init__.py`**, see [the issue](https://example.com/issues/7) and #123.

| Case | Before | After |
|---|--:|--:|
| empty | 12 ms | 3 ms |

1. Read `C:\\Users\\ada\\_build`
2. Run it
   - twice

> Quoted *words*

```python
def parse(text):  # one pass
    return text.split("\\n", 2)
```
\x1b[32m4 passed\x1b[0m, \x1b[1;31m1 failed\x1b[0m \x1b[2J
"""


def git(folder, *arguments, given=None):
    bare = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *arguments], cwd=folder, input=given, env=bare, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def real_diff(folder, before=BEFORE, after=AFTER, *options):
    """Returns git's diff between two versions of a file, and leaves the first in the folder."""
    git(folder, "init", "-q")
    (folder / "a.md").write_bytes(before.encode())
    git(folder, "add", "a.md")
    (folder / "a.md").write_bytes(after.encode())
    diff = git(folder, "diff", *options).decode()
    (folder / "a.md").write_bytes(before.encode())
    return diff


def applied(folder, patch):
    git(folder, "apply", given=patch.encode())
    return (folder / "a.md").read_bytes().decode()


def nodes(tree, kind=None):
    found = [it for each in tree if not isinstance(each, str) for it in (each, *nodes(each["children"]))]
    return [each for each in found if kind in (None, each["kind"])]


def words(tree):
    return "".join(each if isinstance(each, str) else words(each["children"]) for each in tree)


def styled(tree):
    return [(each["style"], words([each])) for each in nodes(tree, "span")]
