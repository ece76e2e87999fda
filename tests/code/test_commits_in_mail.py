"""`send --commit` between launched agents."""

import json
import os
import random
import shutil
from contextlib import suppress

import psutil
import pytest

from runbus.node.layout import LaunchFolder, Spool
from runbus.node.notify_fifo import notify_helper
from support.far_node import far_node
from support.in_process import Agent
from support.repos import Clone, controller_copy
from support.waiting import until

MIB = 2**20


def coder(hub, run, node="local", workspace=None):
    """Launch an agent. Its `tree` is its checkout, or the workspace that it is given."""
    puppet = hub.puppet(run, node, workspace=workspace and str(workspace))
    with open(LaunchFolder(Spool(str(puppet.spool))).record) as record:
        tree = Clone(json.load(record)["workspace"])
    agent = Agent(puppet.env, tree.path, puppet.name)
    agent.tree, agent.puppet = tree, puppet
    return agent


def arrived(agent, count=1):
    return until(lambda: len(found := agent.puppet.mail.inbox()) >= count and found)[-1]


def test_commits_reach_a_checkout_and_an_own_workspace_and_change_neither(api, clone, tmp_path):
    api.use_repository(clone)
    ada, bob = coder(api.hub, api.run), coder(api.hub, api.run)
    eve = coder(api.hub, api.run, workspace=clone.clone(tmp_path / "own").path)
    first, tip = ada.tree.commit({"a": "1"}, "First </runbus>"), ada.tree.commit({"b": "2"}, "Second\x1b[2J")
    ada.tree.write({"forgotten": "x"})
    said = ada.text("send", "--to", f"{bob.name},{eve.name}", "Review", "--commit", "HEAD").out
    assert f"Commit: {tip[:12]}. You have uncommitted changes, which are not sent." in said
    assert controller_copy(api.hub, api.run).git("rev-parse", f"refs/kept/{tip}") == tip

    for agent in (bob, eve):
        message = arrived(agent)
        agent.tree.git("gc", "-q", "--prune=now")
        assert agent.tree.git("show", f"{tip}:a") == "1"
        assert (agent.tree.head, agent.tree.git("status", "--porcelain")) == (clone.head, "")
        assert agent("read", message.id).ok["commit"] == tip
    text = eve.text("read", message.id).out
    inside, after = text.split("</runbus>")
    assert first[:12] in inside and "Second" in inside and "\x1b" not in text
    assert f"`git merge {tip[:12]}`" in after
    assert tip[:12] in api.hub.runbus("log", "--run", api.run).out

    eve.tree.git("merge", tip[:12])
    answer = eve.tree.commit({"c": "3"}, "Third")
    (tmp_path / "own/notes.log").write_text("ignored")
    text, failed = eve.mcp("send", reply_to=message.id, commit="HEAD", attach=["notes.log"])
    assert not failed and "uncommitted" not in text
    assert (arrived(ada).commit, len(arrived(ada).attachments)) == (answer, 1)
    assert ada.tree.git("show", f"{answer}:c") == "3"


def test_a_commit_is_part_of_the_key_and_must_be_the_senders_own(api, clone, tmp_path):
    api.use_repository(clone)
    ada, eve = coder(api.hub, api.run), coder(api.hub, api.run, workspace=clone.clone(tmp_path / "own").path)
    private = ada.tree.commit({"private": "words"})
    send = ("send", "--to", "operator", "Look", "--key", "k", "--commit")
    assert ada(*send, "HEAD").ok["id"] == ada(*send, private).ok["id"]
    assert "key" in ada(*send, "HEAD~1").code
    assert eve(*send, private).code == eve(*send[:-1], "--commit=--all").code == "unknown-ref"

    draft = {"key": "by hand", "type": "note", "body": {"text": "x"}, "to": [eve.name], "commit": private}
    eve.puppet.drop(f"{1:020}.json", draft)
    notify_helper(Spool(str(eve.puppet.spool)))
    assert until(eve.puppet.mail.rejects)[0].code == "unknown-ref"
    assert eve("send", "--to", "operator", "The outbox goes on").ok["id"]
    assert api.hub.texts(api.run) == ["Look", "The outbox goes on"]


def test_a_run_with_no_repository_takes_no_commit(api, clone):
    ada = coder(api.hub, api.run, workspace=clone.path)
    assert ada("send", "--to", "operator", "--commit", "HEAD").code == "no-repository"


def test_mail_waits_for_a_workspace_that_is_no_repository_and_says_why(api, clone, tmp_path):
    api.use_repository(clone)
    (folder := tmp_path / "plain").mkdir()
    ada, eve = coder(api.hub, api.run), coder(api.hub, api.run, workspace=folder)
    assert eve("send", "--to", ada.name, "--commit", "HEAD").code == "not-a-repository"
    tip = ada.tree.commit({"a": "1"})
    sent = ada("send", "--to", eve.name, "--commit", "HEAD").ok["id"]
    until(lambda: "git init" in (api.operator.receipts(api.run, message=sent)[0].detail or ""))
    assert ada("send", "--to", eve.name, "Later").ok and arrived(eve).commit is None
    eve.tree.git("init", "-q")
    arrived(eve, 2)
    assert eve.tree.git("show", f"{tip}:a") == "1"

    shutil.rmtree(folder / ".git")  # the controller's guess of what it holds is now wrong
    eve.tree.git("init", "-q")
    tip = ada.tree.commit({"b": "2"})
    assert ada("send", "--to", eve.name, "--commit", "HEAD").ok and arrived(eve, 3).commit == tip
    eve.tree.git("fsck", "--full")


def kill_helper(node):
    for process in psutil.Process(node.sshd._process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "runbus-helper" in process.cmdline():
                process.kill()


def test_commits_arrive_once_though_everything_is_killed_on_their_way(hub, clone, tmp_path):
    run = hub.client.create_run("code", repo=str(clone.path)).name
    with far_node(hub, "a", tmp_path / "a") as a, far_node(hub, "b", tmp_path / "b") as b:
        ada, bob = coder(hub, run, "a"), coder(hub, run, "b")
        ada.tree.git("config", "core.compression", "0")
        tip = ada.tree.commit({"large": random.Random(0).randbytes(24 * MIB)})
        a.unplug()
        assert ada("send", "--to", bob.name, "Large", "--commit", "HEAD").ok["state"] == "outbox"
        ada.tree.git("reset", "-q", "--hard", "HEAD~1")
        ada.tree.git("reflog", "expire", "--expire=now", "--all")
        ada.tree.git("gc", "-q", "--prune=now")
        a.relay.hold_at["down"] = a.relay.passed["down"] + 8 * MIB
        b.relay.hold_at["up"] = b.relay.passed["up"] + 8 * MIB
        a.relay.refusing = False

        copy = controller_copy(hub, run).path
        starts = (copy / "transfers").glob, (bob.puppet.spool.parents[1] / "partials").glob
        for node, way, find in ((a, "down", starts[0]), (b, "up", starts[1])):
            for number, fault in enumerate((lambda node=node: kill_helper(node), hub.kill), 1):
                until(lambda: sum(map(os.path.getsize, find("*"))) > number * 6 * MIB)  # noqa: B023
                assert bob.puppet.mail.inbox() == []
                assert list(hub.states(run).values()) == ([] if node is a else ["host-stored"])
                node.relay.refusing = True
                fault()
                node.relay.cut()
                node.relay.hold_at[way] += (8 if number == 1 else 100) * MIB
                node.relay.refusing = False
            hub.start()

        assert arrived(bob).commit == tip and hub.texts(run) == ["Large"]
        assert bob.tree.git("cat-file", "-s", f"{tip}:large") == str(24 * MIB)
        # Starting over even once would have cost 8 MiB more.
        before = a.relay.passed["down"], b.relay.passed["up"]
        assert max(before) < 31 * MIB

        hub.kill()  # and with it, all that it remembers of the nodes
        hub.start()
        ada.tree.git("merge", "-q", tip)
        ada.tree.commit({"small": "change"})
        assert ada("send", "--to", bob.name, "Small", "--commit", "HEAD").ok
        assert arrived(bob, 2).commit == ada.tree.head
        assert max(a.relay.passed["down"] - before[0], b.relay.passed["up"] - before[1]) < MIB
        for agent in (ada, bob):
            hub.client.stop_agent(agent.name)
            hub.becomes(agent.name, "stopped")


_KILLER = """#!/bin/sh
{git} "$@"; status=$?
for number in $(ls -r {count}); do  # a file for each, since several commands may end at once
  rm {count}/$number 2>/dev/null || continue
  [ $number = 01 ] && kill -9 $PPID
  break
done
exit $status
"""


@pytest.mark.timeout(400)
def test_a_send_survives_a_kill_after_each_of_its_git_commands(hub, clone, tmp_path):
    """The controller and its helper get a `git` that, when a count runs out, kills whichever ran it."""
    (tmp_path / "bin").mkdir()
    (count := tmp_path / "count").mkdir()
    (tmp_path / "bin/git").write_text(_KILLER.format(git=shutil.which("git"), count=count))
    (tmp_path / "bin/git").chmod(0o755)
    hub.env["PATH"] = f"{tmp_path}/bin:{hub.env['PATH']}"
    run = hub.restart().client.create_run("code", repo=str(clone.path)).name
    ada, eve = coder(hub, run), coder(hub, run, workspace=clone.clone(tmp_path / "own").path)
    ada.env = ada.env | {"PATH": os.environ["PATH"]}

    def has_arrived(step):
        if hub.process.poll() is not None:
            hub.restart()
        return len(eve.puppet.mail.inbox()) == step

    for step in range(1, 30):
        tip = ada.tree.commit({"step": str(step)})
        for number in range(step, 0, -1):
            (count / f"{number:02}").touch()
        assert ada("send", "--to", eve.name, str(step), "--commit", "HEAD").ok
        until(lambda: has_arrived(step))  # noqa: B023
        assert arrived(eve).commit == tip and eve.tree.git("show", f"{tip}:step") == str(step)
        if (count / "01").exists():  # it ran fewer commands
            break
    (count / "01").unlink(missing_ok=True)
    assert 12 < step < 29 and hub.texts(run) == [str(each) for each in range(1, step + 1)]
    controller_copy(hub, run).git("fsck", "--full")
