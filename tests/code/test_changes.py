"""The routes that say what a branch or a commit changes."""

import os

import pytest

from runbus.client.mail import route
from runbus.client.repositories import pieces
from runbus.rules.refusal import Refusal


@pytest.fixture
def get(api):
    return lambda what, **query: api.operator.http.call("GET", route("runs", api.run, what, **query))


def test_each_file_gets_its_own_hunks_and_patch_however_odd(api, clone, get, tmp_path):
    odd = os.fsdecode(b':*"\xe9\n')
    start = clone.commit({"becomes folder": "file\n", "link": "file\n", "moved": "a\nb\nc\nd\n", "run": "x"})
    other = clone.clone(tmp_path / "other")
    clone.write({"becomes folder": None, "link": None, "moved": None})
    (clone.path / "link").symlink_to("run")
    (clone.path / "run").chmod(0o755)
    files = {"becomes folder/in": "diff --git a/x b/x\n", odd: "\x1b[8m\r.\n", "there": "a\nb\nc\nd\ne\n"}
    tip = clone.commit(files | {"wide": "x" * 600_000, "zero": b"\0"})
    api.use_repository(clone)

    found = {each["path"]: each for each in get("comparison", commit=tip)["files"]}
    assert {path: (each["kind"], each["hunks"]) for path, each in found.items()} == {
        ':*"\\xe9\n': ("added", "@@ -0,0 +1 @@\n+\\u001b[8m\\u000d.\n"),
        "becomes folder": ("deleted", "@@ -1 +0,0 @@\n-file\n"),
        "becomes folder/in": ("added", "@@ -0,0 +1 @@\n+diff --git a/x b/x\n"),
        "link": ("changed", "@@ -1 +0,0 @@\n-file\n@@ -0,0 +1 @@\n+run\n\\ No newline at end of file\n"),
        "run": ("changed", ""),
        "there": ("renamed", "@@ -2,3 +2,4 @@ a\n b\n c\n d\n+e\n"),
        "wide": ("added", None),
        "zero": ("added", ""),
    }
    assert (found["run"]["modes"], found["zero"]["added"]) == (["100644", "100755"], None)
    assert len(get("comparison", commit=tip, path="wide")["files"][0]["hunks"]) > 600_000
    for path in found:
        address = route("runs", api.run, "diff", start=start, commit=tip, path=path)
        (tmp_path / "patch").write_bytes(b"".join(pieces(api.operator.http, "GET", address)))
        other.git("apply", "--index", tmp_path / "patch")
    assert other.git("write-tree") == clone.git("rev-parse", "HEAD^{tree}")

    first = get("changes", commit=clone.git("rev-list", "--max-parents=0", "HEAD"))
    assert [each["subject"] for each in first["commits"]] == ["Begin"]
    assert get("comparison", start=first["start"], commit=first["tip"])["file_count"] == 3
    for query, words in (
        ({"commit": "--all"}, "not a commit's hash"),
        ({"commit": tip, "start": "0" * 40}, "has no commit 0000"),
        ({"start": start}, "or else `commit`"),
        ({"commit": tip, "path": "app.py"}, "not among these changes"),
    ):
        with pytest.raises(Refusal, match=words):
            get("comparison", **query)


def test_a_list_of_files_is_bounded_and_its_counts_are_not(api, clone, get):
    tip = clone.commit({f"f{number:03}": f"{number}\n" * 10 for number in range(310)})
    api.use_repository(clone)
    found = get("comparison", commit=tip)
    assert (len(found["files"]), found["file_count"], found["added"]) == (300, 310, 3100)
    assert sum(each["hunks"] is not None for each in found["files"]) == 150
