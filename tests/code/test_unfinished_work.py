"""Work that must not travel, or is half done, and what an operator is told of it."""

import os
import shutil
import subprocess
import time

import pytest

from runbus.node.git.store_refs import set_store_refs
from runbus.rules.git.runner import Git
from runbus.rules.work.code import ChangeCommands
from support.hub import refused
from support.landers import Gate, Lander, ended
from support.repos import controller_copy
from support.waiting import until


def joined(api, clone):
    agent = api.joined()
    shutil.rmtree(agent.cwd)
    agent.repo = clone.clone(agent.cwd)
    return agent


def said(done):
    return done.json["error"]["message"]


def has(repo, name):
    return not subprocess.run(["git", "cat-file", "-e", name], cwd=repo.path).returncode


def test_a_copied_file_enters_by_no_way_even_if_a_later_commit_deletes_it(api, clone):
    clone.write({".env": "KEY=hunter2"})
    api.use_repository(clone, copy=[".env"])
    secret, agents = clone.git("hash-object", ".env"), [Lander(api.hub, api.run, "ada"), joined(api, clone)]
    for repo in (*(it.repo for it in agents), clone):
        repo.write({".env": "KEY=hunter2"})
        repo.git("add", "-f", ".env")
        repo.commit({})
        repo.commit({".env": None})
    for agent in agents:
        assert agent("send", "--to", "operator", "--commit", "HEAD").code == "secret-committed"
        assert "which are secret" in said(agent("land"))
    assert api.runbus("run", "push", api.run, cwd=clone.path).code == "secret-committed"
    assert "Not landed by ada: not known" in api.hub.runbus("run", "diff", api.run).err
    assert not has(controller_copy(api.hub, api.run), secret)
    for agent in agents:
        agent.repo.git("reset", "-q", "--hard", "HEAD~2")
        agent.repo.commit({"clean": agent.name})
        assert agent("send", "--to", "operator", "--commit", "HEAD").ok


@pytest.mark.parametrize("command", ["rebase", "merge"])
def test_a_half_done_command_is_named_and_hides_no_commit(api, clone, command):
    api.use_repository(clone)
    ada = Lander(api.hub, api.run, "ada")
    own = ada.repo.commit({"app.py": "ada\n"})
    clone.commit({"app.py": "operator\n"})
    api.operator.push(api.run, clone.path)
    assert ada("land").code == "conflict"
    with pytest.raises(AssertionError):
        ada.repo.git(command, "runbus/main")
    words = f"A {command} is in progress"
    assert words in said(ada("land")) and words in said(ada("send", "--to", "operator", "--commit", "HEAD"))
    assert words in ada.text("send", "--to", "operator", "--commit", own).out
    assert words in api.hub.runbus("run", "pull", api.run, cwd=clone.path).err
    assert clone.git("rev-parse", f"runbus/{api.run}/agents/ada") == own
    shown = api.hub.runbus("run", "diff", api.run, "--committed")
    assert "+ada" in shown.out and words in shown.err
    ada.repo.git(command, "--abort")
    assert words not in api.hub.runbus("run", "diff", api.run).err


def test_a_diff_names_a_stash_and_a_pull_brings_mailed_commits(api, clone):
    api.use_repository(clone)
    ada, eve = Lander(api.hub, api.run, "ada"), joined(api, clone)
    ada.repo.write({"app.py": "stashed"})
    ada.repo.git("stash")
    shown = api.hub.runbus("run", "diff", api.run).err
    assert f"runbus/{api.run}/other/ada" in shown and "ada: nothing" not in shown
    assert "not known" in api.hub.runbus("run", "diff", api.run, "--agent", eve.name).err

    commit = eve.repo.commit({"new": "thing"})
    sent = eve("send", "--to", "operator", "--commit", "HEAD").ok["id"]
    step = api.hub.runbus("read", sent, "--run", api.run).err
    assert "git merge" not in api.hub.runbus("run", "pull", api.run, cwd=clone.path).err
    assert "run pull" in step and clone.git("rev-parse", step.split()[-1]) == commit

    ada.repo.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    assert "Git LFS" in said(ada("land"))
    api.operator.stop_agent(ada.name)
    assert api.operator.agent(ada.name).workspace is None


def test_a_mistyped_check_is_not_blamed_on_the_agent_and_can_be_changed(api, clone, tmp_path):
    api.use_repository(clone, check="no-such-program")
    ada, eve, gate = Lander(api.hub, api.run, "ada"), joined(api, clone), Gate(tmp_path)
    ada.repo.commit({"a": "a"})
    message = said(ada("land"))
    assert "was not found" in message and "runbus run set" in message and "fix it" not in message
    sender = api.hub.operator("sender", "send")
    assert refused(sender.change_commands, api.run, ChangeCommands("true")).code == "forbidden"
    assert api.runbus("run", "set", api.run, "--check", " ").code == "invalid"
    assert gate.command[:20] in api.hub.runbus("run", "set", api.run, "--check", gate.command).out
    assert api.runbus("run", "set", api.run, "--check-timeout", "1h").ok["check"] == gate.command
    assert len(eve("inbox").ok) == 1 and "run.set" in api.runbus("audit").out

    landing = ada.ask({"hold": ""})
    assert api.runbus("run", "set", api.run, "--check", "").code == "busy"
    gate.open()
    assert ended(api.operator, landing).checked
    clone.commit({"mine": "1"})
    assert "unchecked" in api.hub.runbus("run", "push", api.run, "--no-check", cwd=clone.path).out
    clone.git("checkout", "-q", "--orphan", "apart")
    clone.commit({})
    message = said(api.runbus("run", "push", api.run, "--no-check", cwd=clone.path))
    assert "was not pushed" in message and "no history" in message and "<runbus" not in message
    assert api.runbus("run", "set", api.run, "--check", "").ok["check"] is None


def test_an_archived_run_names_its_bundle_and_its_namesake_takes_none_of_its_refs(api, clone, tmp_path):
    run, mine = api.use_repository(clone).name, clone.clone(tmp_path / "mine")
    ada = Lander(api.hub, run, "ada")
    old = ada.repo.commit({"a": "a"})
    assert ada("land").ok and "git merge" in api.hub.runbus("run", "pull", run, cwd=mine.path).err
    api.operator.stop_agent(ada.name)
    api.operator.archive(run, str(tmp_path / "archive"))
    for command in ("pull", "diff", "landings"):
        step = f"git clone {tmp_path}/archive/repository.bundle"
        assert step in said(api.runbus("run", command, run, cwd=mine.path))

    api.operator.create_run(run, repo=clone.path)
    assert f"runbus/{run}@1/" in api.hub.runbus("run", "pull", run, cwd=mine.path).err
    assert mine.git("for-each-ref", "--format=%(objectname)", f"refs/remotes/runbus/{run}") == clone.head
    assert mine.git("rev-parse", f"runbus/{run}@1/main", f"runbus/{run}@1/agents/ada").split() == [old, old]
    assert api.operator.pull(run, mine.path).set_aside is None


def test_a_stash_on_a_detached_head_goes_to_no_other_run(api, clone):
    def saved(agent, run):
        (it,) = api.operator.branches(run, agent.name, fresh=True).agents
        return it

    runs = [api.use_repository(clone).name for _ in range(2)]
    ada, bob = (Lander(api.hub, run, "one") for run in runs)
    bob.repo.commit({"b": "b"})
    ada.repo.git("switch", "-q", "--detach")
    ada.repo.write({"app.py": "private"})
    ada.repo.git("stash")
    assert saved(ada, runs[0]).other and not saved(bob, runs[1]).other and not saved(bob, runs[1]).problem

    bob.repo.git("switch", "-q", "--detach", clone.head)
    ada.repo.write({"app.py": "whose?"})
    ada.repo.git("stash")
    assert all("detached HEAD" in saved(*each).problem for each in zip((ada, bob), runs, strict=True))
    assert not has(controller_copy(api.hub, runs[1]), ada.repo.git("rev-parse", "stash"))


def test_no_ref_is_written_or_deleted_through_a_link(clone, tmp_path):
    store, outside = clone.path / ".git", tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    for name in ("refs/runbus", "refs/gone", "logs/refs/gone"):
        (store / name).symlink_to(outside)
    for name in ("refs/heads/link", "refs/heads/link.lock", "logs/refs/heads/link"):
        (store / name).symlink_to(outside / "file")
    os.utime(store / "refs/heads/link.lock", (time.time() - 60,) * 2, follow_symlinks=False)
    refs = dict.fromkeys(("refs/runbus/file", "refs/runbus/runs/r", "refs/heads/link"), clone.head)
    set_store_refs(Git(str(store)), {**refs, "refs/gone/file": None})
    assert [(it.name, it.read_text()) for it in outside.iterdir()] == [("file", "mine")]
    assert clone.git("rev-parse", *refs).split() == [clone.head] * 3

    clone.git("pack-refs", "--all")
    set_store_refs(Git(str(store)), dict.fromkeys(refs))
    assert clone.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_landing_that_never_left_says_so(hub, far, clone):
    hub.client.create_run("work", repo=clone.path)
    ada = Lander(hub, "work", "ada", far.name)
    far.unplug()
    until(lambda: "was not sent" in ada.text("land").err)
