import errno
import hashlib
import os

import pytest

from runbus.rules.link.partial_file import PartialFile
from support.hub import refused

DATA = bytes(range(256)) * 4096
DIGEST = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def opened(tmp_path):
    return lambda digest=DIGEST: PartialFile(str(tmp_path / "partials/file"), len(DATA), digest)


def test_it_resumes_and_appears_only_when_whole(opened, tmp_path):
    target = tmp_path / "target"
    with opened() as file:
        file.write(DATA[:1000])
        assert refused(file.finish, str(target)).code == "incomplete"
        assert refused(file.write, DATA).code == "too-large"
        assert refused(opened).code == "busy"
    assert not target.exists()
    with opened() as file:
        assert file.held == 1000
        file.write(DATA[1000:])
        assert file.finish(str(target)) == DIGEST
    assert target.read_bytes() == DATA and not os.listdir(tmp_path / "partials")


@pytest.mark.parametrize("earlier", [0, 1000])
def test_wrong_bytes_are_dropped(opened, tmp_path, earlier):
    wrong = b"x" + DATA[1:]
    with opened() as file:
        file.write(wrong[:earlier])
    with opened() as file:
        file.write(wrong[earlier:])
        assert refused(file.finish, str(tmp_path / "target")).code == "hash-mismatch"
    assert not os.listdir(tmp_path / "partials") and not (tmp_path / "target").exists()


def test_with_no_hash_to_check_it_starts_over_and_tells_the_hash(opened):
    with opened(None) as file:
        file.write(b"stale")
    with opened(None) as file:
        file.write(DATA)
        assert file.verify() == DIGEST


def test_a_disk_that_fills_midway_is_a_refusal_and_loses_nothing(opened, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened() as file:
        file.write(DATA[:1000])
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", full)
            assert refused(file.write, DATA[1000:]).code == "storage"
        file.write(DATA[1000:])
        assert file.verify() == DIGEST


@pytest.mark.parametrize("has_links", [True, False])
def test_it_can_finish_without_replacing(opened, tmp_path, monkeypatch, has_links):
    def no_links(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    (taken := tmp_path / "taken").write_text("mine")
    with opened() as file:
        file.write(DATA)
        with pytest.raises(FileExistsError):
            file.finish(str(taken), replace=False)
        file.finish(str(tmp_path / "free"), replace=False)
    assert taken.read_text() == "mine" and (tmp_path / "free").read_bytes() == DATA
    assert not os.listdir(tmp_path / "partials")
