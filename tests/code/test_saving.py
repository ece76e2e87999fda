"""Saved work: what a save takes and leaves alone, what it cannot take, and overlapping changes."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from runbus.node import reports
from runbus.node.git.saving import MAX_FILE_BYTES
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.link.reports import Report, TurnReport
from runbus.rules.work.code import agent_ref, other_ref, saved_ref
from support.far_node import far  # noqa: F401
from support.hub import refused
from support.repos import Clone, controller_copy
from support.waiting import until

pytestmark = pytest.mark.slow


class Worker(Clone):
    """A launched agent's checkout, in which the test works and ends turns."""

    def __init__(self, hub, run, node="local", label=None):
        self.hub, self.puppet = hub, hub.puppet(run, node, label)
        self.name, self.copy = self.puppet.name, controller_copy(hub, run)
        super().__init__(hub.becomes(self.name, "ready").workspace)

    def report_turn(self):
        ended = Report(os.urandom(8).hex(), time.time(), TurnReport("completed"))
        reports.store(LaunchFolder(Spool(str(self.puppet.spool))), 1, [ended])

    def end_turn(self):
        """End a turn, and wait for its save."""
        asked = self.row()["asked"]
        self.report_turn()
        self.puppet("agents")  # which wakes the exchange
        until(lambda: self.row()["tried"] > asked)

    def row(self):
        with self.hub.database() as db:
            row = db.execute("SELECT asked, tried, trouble FROM save WHERE agent = ?", [self.name]).fetchone()
        return dict(zip(("asked", "tried", "trouble"), row, strict=True))

    def saved(self, path):
        return self.copy.git("show", f"{saved_ref(self.name)}:{path}")

    def refs(self):
        return self.copy.git("for-each-ref", "--format=%(refname)", f"refs/heads/*/{self.name}").split()

    def commits_on_hub(self):
        return set(self.copy.git("rev-list", *self.refs()).split())

    def stop(self):
        return self.hub.client.stop_agent(self.name)


def unsaved(hub, agent):
    concerns = hub.runbus("concern", "list", "--json").ok
    return [it["cause"] + it["remedy"] for it in concerns if (it["kind"], it["agent"]) == ("unsaved", agent)]


def test_a_turns_end_saves_everything_and_touches_nothing(api, clone, tmp_path):
    clone.write({".env": "KEY=hunter2"})
    api.use_repository(clone, copy=[".env"])
    ada = Worker(api.hub, api.run)
    head = ada.commit({"folder/a": "a", "hidden": "old", "gone": "x"})
    ada.git("update-index", "--assume-unchanged", "hidden")
    ada.git("update-index", "--split-index")
    shutil.rmtree(ada.path / "folder")
    (ada.path / "folder").symlink_to("/nowhere")
    odd = "-a b\n*é"
    ada.write({"hidden": "new", "gone": None, odd: "odd", "x.log": "noise", "forced.log": "wanted"})
    ada.write({".gitattributes": "* filter=planted\n"})
    ada.git("add", "-f", "forced.log", ".env")
    for setting in ("filter.planted.clean", "core.fsmonitor"):
        ada.git("config", setting, f"touch {tmp_path}/ran; cat")
    index = Path(ada.git("rev-parse", "--path-format=absolute", "--git-path", "index"))
    before = index.read_bytes(), index.stat().st_mtime_ns
    ada.end_turn()
    ada.git("config", "--unset", "core.fsmonitor")
    ada.git("config", "--unset", "filter.planted.clean")

    assert ada.row()["trouble"] is None and not (tmp_path / "ran").exists()
    assert (index.read_bytes(), index.stat().st_mtime_ns) == before and ada.head == head
    assert ada.copy.git("rev-parse", agent_ref(ada.name), f"{saved_ref(ada.name)}^").split() == [head, head]
    wanted = {"hidden": "new", odd: "odd", "forced.log": "wanted", "folder": "/nowhere"}
    assert {path: ada.saved(path) for path in wanted} == wanted
    listed = ada.copy.git("ls-tree", "-z", "--name-only", saved_ref(ada.name)).split("\0")
    assert not {".env", "x.log", "gone"} & set(listed)
    assert "forced.log" in api.hub.runbus("digest", "--run", api.run).out

    ada.git("update-index", "--no-assume-unchanged", "hidden")
    ada.git("rm", "-q", "--cached", ".env")
    ada.commit({})
    ada.end_turn()
    assert ada.refs() == [agent_ref(ada.name)]


def test_no_commit_is_dropped_and_none_of_another_agent_is_taken(api, clone):
    api.use_repository(clone)
    ada, bob = Worker(api.hub, api.run), Worker(api.hub, api.run)
    bob.git("switch", "-q", "-c", f"of-{bob.name}")
    bobs = {bob.commit({"b": "b"})}
    bob.write({"b": "stashed"})
    bob.git("stash")
    bobs.add(bob.git("rev-parse", "stash"))

    amended = ada.commit({"app.py": "first"})
    ada.end_turn()
    ada.git("commit", "--amend", "-m", "Reworded")
    reworded = ada.head
    ada.git("switch", "-q", "--detach", "HEAD^")
    detached = ada.commit({"d": "d"})
    ada.git("switch", "-q", "-c", f"of-{ada.name}", "HEAD^")
    side = ada.commit({"app.py": "side"})
    ada.git("switch", "-q", f"agents/{ada.name}")
    ada.write({"untracked": "stashed"})
    ada.git("stash", "-u")
    stash = ada.git("rev-parse", "stash")
    with pytest.raises(AssertionError, match="rebase"):
        ada.git("rebase", side)
    ada.write({"staged": "first"})
    ada.git("add", "staged")
    ada.write({"staged": "second"})
    ada.end_turn()
    assert "<<<<<<<" in ada.saved("app.py") and "UU app.py" in ada.git("status", "-s")
    assert {amended, reworded, detached, side, stash} <= ada.commits_on_hub()
    assert not bobs & ada.commits_on_hub()

    assert ada.stop().detail is None and not list(ada.path.parent.glob(f"*{ada.name}*"))
    assert ada.copy.git("show", f"{other_ref(ada.name)}:staged") == "first"
    assert f"agents/{ada.name}" not in bob.git("for-each-ref") + bob.git("worktree", "list")

    shutil.rmtree(bob.path)
    assert bob.stop().detail is None and bobs <= bob.commits_on_hub()


def test_what_cannot_be_saved_keeps_the_checkout_and_holds_up_archival(hub, clone, tmp_path):
    clone.write({".env": "KEY=hunter2"})
    run = hub.client.create_run("code", repo=str(clone.path), copy=[".env"]).name
    ada, bob = Worker(hub, run), Worker(hub, run)
    ada.commit({"tracked/a": "a"})
    Clone.new(ada.path / "linked")
    ada.commit({})
    ada.write({"plain": "saved", "huge": ""})
    os.truncate(ada.path / "huge", MAX_FILE_BYTES + 1)
    Clone.new(ada.path / "nested")
    Clone(ada.path / "tracked").git("init", "-q")
    assert "checkout is kept" in ada.stop().detail and ada.saved("plain") == "saved"
    (said,) = unsaved(hub, ada.name)
    assert all(each in said for each in ("huge", "nested/", "linked/", "tracked/", str(ada.path)))
    assert any("huge" in each for each in hub.client.status().warnings)

    bob.git("add", "-f", ".env")
    secret = bob.commit({})
    assert "copied files" in bob.stop().detail
    assert subprocess.run(["git", "cat-file", "-e", secret], cwd=bob.copy.path).returncode

    output = str(tmp_path / "archive")
    refusal = refused(hub.client.archive, run, output)
    assert refusal.code == "unsaved" and ada.name in refusal.message and bob.name in refusal.message
    for folder in ("nested", "linked", "tracked/.git"):
        shutil.rmtree(ada.path / folder)
    ada.write({"huge": None})
    assert ada.stop().detail is None and not ada.path.exists()
    assert hub.runbus(
        "agent", "write-off", bob.name, "--spool", "--reason", "a secret", "--confirm", "--json"
    ).ok
    assert hub.client.archive(run, output).step == "done"
    assert bob.head == secret and not unsaved(hub, bob.name)


def test_unreadable_files_are_named_and_read_only_folders_are_removed(api, clone, tmp_path):
    (tmp_path / "probe").touch(0)
    if os.access(tmp_path / "probe", os.R_OK):
        pytest.skip("this user reads every file")
    api.use_repository(clone)
    ada = Worker(api.hub, api.run)
    ada.write({"file": "1", "shut/file": "2"})
    for name in ("file", "shut"):
        (ada.path / name).chmod(0)
    detail = ada.stop().detail
    assert "'file' (unreadable)" in detail and "shut/" in detail
    for name in ("file", "shut"):
        (ada.path / name).chmod(0o500)
    assert ada.stop().detail is None and ada.saved("shut/file") == "2" and not ada.path.exists()


def test_an_agent_without_turns_is_saved_at_its_sends_and_its_exit(api, clone):
    api.use_repository(clone)
    ada = Worker(api.hub, api.run)
    ada.write({"draft": "one"})
    assert ada.puppet("send", "--to", "operator", "hello").ok
    until(lambda: saved_ref(ada.name) in ada.refs())
    ada.write({"draft": "two"})
    for process in ada.puppet.processes():
        if process.name() == "sleep":
            process.kill()
    until(lambda: ada.saved("draft") == "two")
    assert ada.path.exists()


def test_two_agents_are_told_once_of_unlanded_changes_to_one_file(api, clone):
    api.use_repository(clone)
    ada, bob = Worker(api.hub, api.run, label="ada"), Worker(api.hub, api.run, label="bob")
    ada.commit({"app.py": "ada", "landed": "ada"})
    ada.end_turn()
    bob.write({"app.py": "bob", "own": "bob"})
    for worker in (bob, ada, bob):
        worker.write({worker.name: str(time.time())})
        worker.end_turn()
    first, second = api.hub.texts(api.run)
    assert all("1 file: 'app.py'" in text for text in (first, second)) and "ada" in first and "bob" in second
    assert [(it.state, it.direct) for it in api.operator.receipts(api.run) if it.direct] == []

    assert ada.puppet("land", cwd=ada.path).ok
    until(lambda: "landed" not in str(api.operator.digest(api.run).runs[0].changes))
    bob.write({"landed": "bob"})
    bob.end_turn()
    assert len(api.hub.texts(api.run)) == 2

    for worker in (ada, bob):
        worker.write({f"many/{number}": worker.name for number in range(300)})
        worker.end_turn()
    *_, last = texts = api.hub.texts(api.run)
    assert len(texts) == 4 and "and 290 more" in last and len(last) < 500
    (part,) = api.operator.digest(api.run).runs
    assert {it.agent: (it.count, len(it.files)) for it in part.changes}[ada.name] == (301, 100)


def test_a_renamed_file_counts_once_and_overlaps_by_its_old_name(api, clone):
    clone.commit({"old": "same\n" * 9})
    api.use_repository(clone)
    ada, bob = Worker(api.hub, api.run, label="ada"), Worker(api.hub, api.run, label="bob")
    ada.commit({"old": None, "new": "same\n" * 9, "own": "ada"})
    ada.end_turn()
    (changes,) = api.operator.digest(api.run).runs[0].changes
    assert (changes.count, changes.files) == (2, ["new", "own"])
    bob.write({"old": "bob"})
    bob.end_turn()
    assert ["1 file: 'old'" in text for text in api.hub.texts(api.run)] == [True, True]


def test_a_save_that_a_cut_link_prevented_is_made_when_it_returns(hub, far, clone):  # noqa: F811
    run = hub.client.create_run("code", repo=str(clone.path)).name
    ada = Worker(hub, run, "far")
    far.unplug()
    hub.node_becomes("far", "unreachable")
    ada.write({"large": os.urandom(400_000).hex()})
    ada.report_turn()
    far.plug_in()
    until(lambda: saved_ref(ada.name) in ada.refs())
    assert ada.saved("large") == (ada.path / "large").read_text()
