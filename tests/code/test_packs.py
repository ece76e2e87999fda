"""The git runner and packs, on real repositories."""

import os
import random
import time
import zlib
from hashlib import sha1

import pytest

from runbus.rules.git.packs import make_pack, take_pack
from runbus.rules.git.refs import ABSENT, held, read_refs, resolve, set_refs
from runbus.rules.git.runner import Git, require_git
from runbus.rules.refusal import Refusal
from support.repos import Clone


@pytest.fixture
def source(tmp_path):
    return Clone.new(tmp_path / "source")


@pytest.fixture
def store(tmp_path, source):
    """A bare repository with the source's first commit. Its path needs quoting in a list of alternates."""
    git = Git.create(str(tmp_path / 'a:"store".git'))
    take_pack(git, pack_of(source, source.head), [source.head])
    return git


def pack_of(clone, tip, *haves, **options):
    return make_pack(
        Git.find(str(clone.path)), [tip], haves, str(clone.path.parent / "packs"), **options
    ).read()


def refused(call, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        call(*arguments, **options)
    return caught.value.code


def files_of(git):
    return sorted(
        os.path.join(folder, name) for folder, some, more in os.walk(git.folder) for name in some + more
    )


def test_a_bad_pack_is_refused_by_name_and_changes_nothing(source, store):
    base, middle, tip = source.head, source.commit({"a": "a"}), source.commit({"b": "b"})
    good, before = pack_of(source, tip, base), files_of(store)
    assert refused(take_pack, store, good[:-30], [tip]) == "damaged-pack"
    assert refused(take_pack, store, good[:40] + b"\xff\xff" + good[42:], [tip]) == "damaged-pack"
    assert refused(take_pack, store, b"", [tip]) == "damaged-pack"
    assert refused(take_pack, store, good, [tip], most_bytes=100) == "oversized-pack"
    assert refused(pack_of, source, tip, base, most_bytes=100) == "oversized-pack"
    assert refused(take_pack, store, pack_of(source, tip, middle), [tip]) == "incomplete-pack"
    assert refused(take_pack, store, pack_of(source, middle, base), [tip]) == "incomplete-pack"
    assert files_of(store) == before
    take_pack(store, good, [tip])
    assert held(store, [middle, tip]) == [middle, tip]


def test_a_commit_that_would_write_into_a_git_folder_is_refused(source, store):
    blob = source.git("hash-object", "-w", "--stdin", input="x")
    tree = source.git("mktree", input=f"100644 blob {blob}\t.git\n")
    tip = source.git("commit-tree", "-p", source.head, "-m", "Bad", tree)
    assert refused(take_pack, store, pack_of(source, tip, source.head), [tip]) == "damaged-pack"


def test_a_pack_that_lacks_a_file_is_incomplete(source, store):
    tip = source.commit({"new": "content"})
    content = (source.git("cat-file", "commit", tip) + "\n").encode()
    head = bytes([0x90 | len(content) & 15, len(content) >> 4])
    pack = b"PACK\0\0\0\2\0\0\0\1" + head + zlib.compress(content)
    assert refused(take_pack, store, pack + sha1(pack).digest(), [tip]) == "incomplete-pack"


def test_naming_a_commit_gives_a_sender_nothing(source, store):
    base, private = source.head, source.commit({"private": "words"})
    take_pack(store, pack_of(source, private, base), [private])
    child = source.commit({})
    for tip in (private, child):
        assert refused(take_pack, store, pack_of(source, tip, private), [tip], [base]) == "incomplete-pack"
    take_pack(store, pack_of(source, child, base), [child], [base])


def test_a_small_change_to_a_large_file_makes_a_small_pack_and_the_same_each_time(source):
    large = random.Random(0).randbytes(2**20)
    base, tip = source.commit({"large": large}), source.commit({"large": large + b"more"})
    pack = pack_of(source, tip, base, "1" * 40)
    assert len(pack) < 2000 and pack == pack_of(source, tip, base)


def test_many_packs_are_combined_and_no_object_is_dropped(source, store):
    tips = [source.head]
    for number in range(34):
        tips.append(source.commit({"count": str(number)}))
        take_pack(store, pack_of(source, tips[-1], tips[-2]), tips[-1:])
    assert len(os.listdir(f"{store.objects}/pack")) < 20 and held(store, tips) == tips


def test_nothing_from_a_config_a_hook_or_the_environment_runs(source, tmp_path, monkeypatch):
    ran, script = tmp_path / "ran", source.path / ".git/hooks/reference-transaction"
    source.write({".git/hooks/reference-transaction": f"#!/bin/sh\necho $0 >> {ran}\ncat\n"})
    script.chmod(0o755)
    source.write({".gitattributes": "* filter=own\n", "app.py": "changed\n"})
    for name in ("core.fsmonitor", "filter.own.clean", "core.pager"):
        source.git("config", name, script)
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'filter.own.clean={script}'")
    git = Git.find(str(source.path))
    set_refs(git, {"refs/runbus/x": resolve(git, "HEAD")})
    with git.isolated(source.head) as apart:
        apart("add", "-A")
    with pytest.raises(ValueError, match="foreign"):
        git("status")
    assert not ran.exists()
    source.git("update-ref", "refs/heads/plain", "HEAD")
    assert ran.exists()


@pytest.mark.parametrize(
    "revision", ["--all", "-h", "", "^HEAD", "HEAD..HEAD", "HEAD:app.py", "a\nb", "1" * 40]
)
def test_only_a_commit_resolves(source, revision):
    assert refused(resolve, Git.find(str(source.path)), revision) == "unknown-ref"


def test_refs_move_together_and_past_a_killed_git(source, store):
    head, one, two = source.head, "refs/heads/one", "refs/heads/two"
    set_refs(store, {one: head}, {one: ABSENT})
    assert refused(set_refs, store, {two: head, one: head}, {one: ABSENT}) == "ref-moved"
    assert refused(set_refs, store, {f"{two} {head}\ndelete {one}": head}) == "invalid"
    assert read_refs(store) == {one: head}
    open(lock := f"{store.folder}/{one}.lock", "w").close()
    os.utime(lock, (0, time.time() - 120))
    set_refs(store, {one: None})
    assert read_refs(store) == {}


def test_a_missing_old_or_stuck_git_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    git = Git(str(tmp_path))
    assert refused(git, "rev-parse") == "no-git"
    (tmp_path / "git").write_text(
        "#!/bin/sh\ncase $* in *version) echo git version 1.8;; *stuck) /bin/sleep 60;; *) exit 129;; esac\n"
    )
    (tmp_path / "git").chmod(0o755)
    assert refused(require_git) == refused(git, "rev-parse") == "old-git"
    assert refused(git, "stuck", seconds=0.1) == "git-timeout"


def test_a_pack_is_not_stored_through_a_link(source, store, tmp_path):
    base, tip = source.head, source.commit({"a": "a"})
    os.rename(f"{store.objects}/pack", elsewhere := tmp_path / "elsewhere")
    os.symlink(elsewhere, f"{store.objects}/pack")
    before = sorted(elsewhere.iterdir())
    with pytest.raises(OSError):
        take_pack(store, pack_of(source, tip, base), [tip])
    assert sorted(elsewhere.iterdir()) == before
