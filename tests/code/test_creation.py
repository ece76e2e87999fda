"""Making a run with a repository."""

import shutil
from dataclasses import replace

import pytest

from runbus.client.files import upload
from runbus.client.local_files import attachment_of
from runbus.rules.git.packs import make_pack
from runbus.rules.git.runner import Git
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewRun
from runbus.rules.work.code import CopiedFile, NewRepository
from runbus.store.runs import repositories
from support.repos import Clone, controller_copy

SECRET = "KEY=hunter2-7f3a9c"


def stored(hub):
    """The runs, and the files that the controller keeps for their repositories."""
    files = [path for folder in ("code", "copied", "files") for path in hub.state.glob(f"{folder}/*")]
    return [run.id for run in hub.client.runs()], sorted(files)


@pytest.mark.slow
def test_doctor_checks_git_only_while_a_run_needs_it(hub, clone):
    def checked():
        return {each.name: each.result for each in hub.client.doctor() if each.name.endswith("git")}

    assert checked() == {}
    hub.client.create_run("code", repo=clone.path)
    assert checked() == {"git": "ok", "local: git": "ok"}
    hub.client.close_run("code")
    assert checked() == {}


def test_a_run_starts_at_its_base_and_says_what_it_left(api, clone):
    first, second = clone.head, clone.commit({"app.py": "print('two')\n"})
    clone.git("tag", "-a", "-m", "A tag", "v2")
    clone.commit({"app.py": "print('three')\n"})
    flags = "--repo", clone.path, "--base", "v2", "--check", "make test", "--check-timeout", "5m"
    said = api.hub.runbus("run", "create", "clean", *flags)
    assert "outside their runtime's sandbox" in said.out
    assert "not taken" not in said.err
    made = api.operator.run("clean").repository
    assert (made.id, made.base, made.head, made.check_seconds) == (first, second, second, 300)
    assert controller_copy(api.hub, "clean").git("rev-list", "--all").split() == [second, first]
    shown = api.hub.runbus("run", "show", "clean").out
    assert all(each in shown for each in ("project", second[:12], "make test"))

    clone.write({"app.py": "unfinished", "new.py": "", "ignored.log": ""})
    index = (clone.path / ".git/index").read_bytes()
    said = api.runbus("run", "create", "dirty", "--repo", ".", cwd=clone.path)
    assert said.ok["repository"]["head"] == clone.head
    assert "Uncommitted changes to 2 paths" in said.err
    assert (clone.path / ".git/index").read_bytes() == index
    assert not list(api.hub.state.glob("files/*"))


def test_what_cannot_be_carried_is_refused_by_name_and_changes_nothing(api, clone, tmp_path):
    def refuses(path, words, *flags, **options):
        error = api.runbus("run", "create", "bad", "--repo", path, *flags, **options).json["error"]
        assert words in error["message"], error

    before = stored(api.hub)
    clone.commit({"more": "1"})
    clone.git("config", "uploadpack.allowFilter", "true")
    refuses(tmp_path / "nowhere", "not in a git repository")
    refuses(clone.path, "names no commit", "--base", "nope")
    refuses(clone.path, "names no commit", "--base=--all")
    refuses(Clone.new(tmp_path / "empty", {}).path, "empty repository")
    refuses(clone.clone(tmp_path / "a", "--depth=1").path, "shallow clone")
    refuses(clone.clone(tmp_path / "b", "--filter=blob:none").path, "partial clone")
    refuses(Clone.new(tmp_path / "c", {"a": "1"}, "--object-format=sha256").path, "SHA-256")
    refuses(Clone.new(tmp_path / "d", {"x/.gitattributes": "*.bin filter=lfs -text\n"}).path, "Git LFS")
    clone.write({"notes": "", "big.log": "x" * 70_000})
    refuses(clone.path, "No committed .gitignore", "--copy", "notes")
    refuses(clone.path, "has a file in its place", "--copy", "app.py")
    refuses(clone.path, "cannot be read", "--copy", ".env")
    refuses(clone.path, "is outside", "--copy", "../a/app.py")
    refuses(clone.path, "at most", "--copy", "big.log")
    refuses(clone.path, "must have 1 to", "--check", " ")
    clone.git("update-index", "--add", "--cacheinfo", f"160000,{clone.head},lib")
    clone.git("commit", "-m", "A submodule")
    refuses(clone.path, "submodule")

    (programs := tmp_path / "bin").mkdir()
    refuses(clone.path, "git is not installed", env={"PATH": str(programs)})
    (programs / "git").write_text("#!/bin/sh\necho git version 1.8.3\n")
    (programs / "git").chmod(0o700)
    refuses(clone.path, "too old", env={"PATH": str(programs)})
    assert api.runbus("run", "create", "bad", "--check", "true").status == 2
    assert stored(api.hub) == before


def test_the_controller_checks_what_a_client_sends(api, clone, tmp_path):
    def code(new):
        if new.pack:
            upload(api.operator.http, new.pack)
        with pytest.raises(Refusal) as caught:
            api.operator.http.call("POST", "/v1/runs", NewRun("forged", repository=new))
        return caught.value.code

    before, new = stored(api.hub), NewRepository("project", clone.head)
    pack = make_pack(Git.find(str(clone.path)), [clone.head], [], str(tmp_path))
    (tmp_path / "cut").write_bytes(pack.read()[:-30])
    assert code(new) == "missing-attachment"
    assert code(replace(new, pack=attachment_of(str(tmp_path / "cut")))) == "damaged-pack"
    new = replace(new, pack=attachment_of(pack.path))
    assert code(replace(new, base="1" * 40)) == "incomplete-pack"
    assert code(replace(new, copied=[CopiedFile("unignored", "")])) == "invalid"
    for path in ("../a.log", "/a.log", ".GIT/hooks/a.log"):
        assert code(replace(new, pack=None, copied=[CopiedFile(path, "")])) == "invalid"
    assert stored(api.hub) == before


def test_a_token_will_do_but_commands_need_the_scope_launch(api, clone):
    sender = api.hub.operator("sender", "send")
    assert sender.create_run("by-token", repo=clone.path).repository.head == clone.head
    for options in ({"check": "true"}, {"setup": "true"}):
        with pytest.raises(Refusal, match="`launch` scope"):
            sender.create_run("runs-code", repo=clone.path, **options)
    assert api.hub.operator("both", "send", "launch").create_run("runs-code", repo=clone.path, check="true")


def test_copied_files_are_private_pass_to_a_successor_and_go_with_the_run(api, clone):
    clone.write({".env": SECRET})
    run = api.use_repository(clone, copy=[".env"], check="true")
    file = repositories.secrets_path(api.hub.state, run.id)
    assert file.stat().st_mode & 0o777 == 0o600
    encoded = file.read_text().split('"content":"')[1][:20].encode()
    holders = [it for it in api.hub.folder.rglob("*") if it.is_file() and encoded in it.read_bytes()]
    assert holders == [file]
    kept = file.read_bytes()
    file.unlink()  # as after a restore
    assert api.runbus("run", "copy", run.name, "--repo", clone.path).ok["copied"] == [".env"]
    assert file.read_bytes() == kept

    newer = clone.commit({"app.py": "landed"})
    controller_copy(api.hub, run.id).git("fetch", clone.path, "main:main")
    successor = api.runbus("run", "finish", run.name, "--confirm", "--successor", "next").ok["successor"]
    assert api.operator.run("next").repository == replace(run.repository, base=newer, head=newer)
    assert controller_copy(api.hub, "next").git("show", "main:app.py") == "landed"
    assert not file.exists()
    file = repositories.secrets_path(api.hub.state, successor["id"])
    assert file.read_bytes() == kept
    api.operator.close_run("next")
    assert not file.exists()


def test_a_start_removes_what_a_kill_left_and_nothing_else(api, clone):
    clone.write({".env": SECRET})
    state, run = api.hub.state, api.use_repository(clone, copy=[".env"]).id
    unknown = shutil.copytree(repositories.path(state, run), repositories.path(state, "run-of-a-newer-state"))
    before = stored(api.hub)
    shutil.copytree(unknown, repositories.path(state, "run-unmade"))
    repositories.keep_copied(state, "run-unmade", [])
    for each in (run, "run-unmade"):
        repositories.mark_new(state, each)
    api.hub.kill()
    api.hub.start()
    assert stored(api.hub) == before
