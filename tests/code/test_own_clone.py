"""A joined agent sends from, receives into and lands from its own clone."""

import json
import shutil
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from runbus.agent.identity.identity import load_identity
from runbus.agent.wake.hub_queue import HubQueue
from runbus.client import landings
from runbus.client.http import HttpChannel
from runbus.node.adapters.adapter import RuntimeStatus
from runbus.rules.text.wrapper import wrap
from runbus.rules.wakes import Submitted
from runbus.rules.work.clones import OfferedCommit, WantedHistory
from runbus.services.code import landings as queue
from support.hub import refused
from support.repos import Clone, controller_copy
from support.waiting import until


@pytest.fixture
def project(tmp_path):
    return Clone.new(tmp_path / "project")


def joined(api, project, label=None):
    """Return a joined agent and its clone, which has no remote."""
    agent = api.joined(label)
    shutil.rmtree(agent.cwd)
    (clone := project.clone(agent.cwd)).git("remote", "remove", "origin")
    return agent, clone


def identity(agent):
    return load_identity(str(next(Path(agent.env["HOME"]).glob(".local/state/runbus-agent/*.json"))))


def own_state(clone):
    refs = clone.git("for-each-ref", "refs/heads", "refs/tags", "refs/remotes")
    return refs, clone.git("status", "--porcelain"), (clone.path / ".git/config").read_text()


def packed_objects(clone):
    return int(clone.git("count-objects", "-v").partition("in-pack: ")[2].split()[0])


def test_only_what_is_lacking_travels_and_the_readers_own_work_is_untouched(api, project):
    project.commit({f"many/{n}": str(n) for n in range(30)})
    api.use_repository(project)
    (ada, hers), (bob, his) = joined(api, project), joined(api, project)
    his.commit({"mine": "1"})
    his.write({"app.py": "half done"})
    hub, commit = controller_copy(api.hub, api.run), hers.commit({"new": "thing"}, "Add a thing")
    before, counts = own_state(his), (packed_objects(hub), packed_objects(his))

    sent = ada("send", "--to", bob.name, "--commit", "HEAD", "Look").ok
    shown = bob.text("read", sent["id"]).out

    assert "Add a thing" in shown and "are in your repository" in shown
    assert his.git("show", f"{commit}:new") == "thing" and his.git("for-each-ref", "--contains", commit)
    assert his.git("rev-parse", "runbus/main") == project.head == hub.git("rev-parse", "main")
    assert own_state(his) == before and bob("inbox").ok == []
    # A commit, a tree and a blob, and at most the base of a delta.
    assert 3 <= packed_objects(hub) - counts[0] <= 4 and 3 <= packed_objects(his) - counts[1] <= 4


def test_commits_pass_by_tool_between_a_joined_and_a_launched_agent(api, project):
    api.use_repository(project)
    (ada, hers), bob = joined(api, project), api.launched()
    first, his = hers.commit({"a": "1"}), Clone(api.operator.agent(bob.name).workspace)
    hers.write({"notes.txt": "why"})
    text, failed = ada.mcp("send", to=bob.name, text="Yours", commit="main", attach=["notes.txt"])
    assert not failed, text
    bob("wait", "--timeout", "30")
    his.git("merge", "-q", first)
    second = his.commit({"b": "2"})
    assert bob("send", "--to", ada.name, "--commit", "HEAD", "Back").ok
    text, failed = ada.mcp("read", id=ada("wait", "--timeout", "30").ok[0]["id"])
    assert not failed and hers.git("show", f"{second}:b") == "2" and hers.head == first


def test_outside_a_clone_mail_is_shown_with_the_reason_and_a_later_read_fetches(api, project, tmp_path):
    api.use_repository(project)
    (ada, hers), bob = joined(api, project), api.joined()
    commit = hers.commit({"a": "1"})
    sent = ada("send", "--to", bob.name, "--commit", "HEAD", "Look").ok
    shown = bob.text("read", sent["id"]).out
    assert "not in a git repository" in shown and "are in your repository" not in shown and "Look" in shown

    shutil.rmtree(bob.cwd)
    other = Clone.new(bob.cwd, {"other": "project"})
    assert "shares no commit" in bob("read", sent["id"]).ok["not_fetched"]
    assert bob("send", "--to", ada.name, "--commit", "HEAD", "Mine").code == "other-repository"
    assert bob("land").code == "other-repository"
    assert other.git("for-each-ref", "refs/runbus") == "" and packed_objects(other) == 0

    shutil.rmtree(bob.cwd)
    empty = Clone.new(bob.cwd, {})
    assert bob("read", sent["id"]).ok["not_fetched"] is None
    assert empty.git("show", f"{commit}:README.md") == "A small project."


@pytest.mark.parametrize("in_clone", [True, False])
def test_a_window_has_the_commit_of_direct_mail_before_it_is_told_or_hears_why_not(
    api, project, monkeypatch, in_clone
):
    api.use_repository(project, wake=True)
    (ada, hers), bob = joined(api, project), joined(api, project)[0] if in_clone else api.joined()
    monkeypatch.chdir(bob.cwd)
    monkeypatch.setenv("HOME", bob.env["HOME"])
    with closing(HubQueue(identity(bob), threading.Event(), threading.Event())) as window:
        window.bind(RuntimeStatus("s1", "idle", True))
        commit = hers.commit({"a": "1"})
        assert ada("send", "--to", bob.name, "--commit", "HEAD", "--direct", "Look").ok
        told = wrap(due := window.due())
        assert ("not in a git repository" in told) != in_clone
        assert not in_clone or Clone(bob.cwd).git("show", f"{commit}:a") == "1"
        assert window.record(due, Submitted("s1", "uncertain"))
        assert wrap(window.unproved()[0].message) == told


def test_joining_fetches_the_runs_branch_and_names_the_check_and_only_a_clone_lists_land(
    api, project, tmp_path
):
    old, head = project.clone(tmp_path / "old"), project.commit({"a": "1"})
    api.use_repository(project, check="make test")
    (ada, hers), bob = joined(api, old), api.joined()
    assert '["make test"]' in ada.text("join").out and hers.git("rev-parse", "runbus/main") == head
    assert "its branch was not fetched" in bob.text("join").out
    listing = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}) + "\n"
    assert ['"land"' in each.text("mcp", input=listing).out for each in (ada, bob)] == [True, False]


def test_a_clone_that_is_far_behind_still_finds_what_it_shares(api, project, tmp_path):
    old = project.clone(tmp_path / "old")
    entry = "commit refs/heads/main\ncommitter T <t@example.org> 1 +0000\ndata 0\n"
    project.git("fast-import", "--quiet", input=f"{entry}from {project.head}\n" + entry * 80)
    api.use_repository(project)
    ada, hers = joined(api, old)
    hers.commit({"a": "1"})
    assert ada("land").ok["state"] == "landed"
    assert hers.git("rev-list", "--count", "runbus/main") == "84"


def test_an_agent_can_neither_fetch_nor_claim_the_commits_of_others_mail(api, project):
    api.use_repository(project)
    (ada, hers), (eve, _) = joined(api, project), joined(api, project)
    secret = hers.commit({"secret": "1"})
    sent = ada("send", "--to", "operator", "--commit", "HEAD", "Private").ok
    hers.git("reset", "-q", "--hard", "HEAD^")
    landing = ada("land").ok["id"]
    with closing(HttpChannel(api.hub.url, identity(eve).token)) as channel:

        def code(path, body):
            return refused(channel.call, "POST", f"/v1/runs/-/{path}", body).code

        assert secret not in channel.call("GET", "/v1/runs/-/commits?deep=true")["commits"]
        assert code("commits/pack", WantedHistory(message=sent["id"])) == "unknown-message"
        assert code("commits/pack", WantedHistory(landing=landing)) == "unknown-landing"
        assert code("commits/pack", WantedHistory(["--all"])) == "invalid"
        assert code("commits", OfferedCommit(secret)) == "missing-attachment"
        assert code("landings", {"commit": secret}) == "unknown-ref"


def test_the_check_runs_here_on_the_merged_tree_alone(api, project):
    project.write({".env": "the hub's"})
    check = 'echo "$HOME" $(ls) $(cat .env); ! { test -f a && test -f b; }'
    api.use_repository(project, check=check, copy=[".env"])
    (ada, hers), (bob, his) = joined(api, project), joined(api, project)
    first, _ = hers.commit({"a": "1"}), his.commit({"b": "2"})
    hers.write({"b": "not committed"})
    his.write({".env": "his own"})

    assert ada("land").ok["checked"] and hers.git("rev-parse", "runbus/main") != project.head
    before, (text, failed) = own_state(his), bob.mcp("land")

    assert failed and f"{bob.env['HOME']} README.md a app.py b his own" in text
    assert his.git("rev-parse", "runbus/main^{tree}") == hers.git("rev-parse", f"{first}^{{tree}}")
    assert own_state(his) == before
    until(lambda: not list(Path(bob.env["HOME"]).glob(".local/state/runbus-agent/checks/*")))


def test_a_landing_outlives_its_command_and_one_whose_machine_goes_away_gives_way(api, project, monkeypatch):
    monkeypatch.setattr(queue, "PATIENCE_SECONDS", 2)
    api.use_repository(project, check='echo $$ > "$HOME/pid"; test ! -f slow || exec sleep 100')
    (ada, hers), (bob, his) = joined(api, project), joined(api, project)
    hers.commit({"slow": "1"})
    his.commit({"b": "2"})
    assert ada("land", "--timeout", "0").code == "timeout"
    pid = Path(ada.env["HOME"], "pid")
    check = psutil.Process(int(until(lambda: pid.exists() and pid.read_text())))
    for each in (check.parent().parent(), check.parent(), check):
        each.kill()

    assert bob("land", "--timeout", "0").code == "timeout"
    until(lambda: [each.state for each in landings.of_run(api.operator, api.run)] == ["failed", "landed"])
    until(lambda: his.git("ls-tree", "runbus/main", "b"))


def test_cancelling_a_landing_ends_its_check(api, project):
    api.use_repository(project, check='echo $$ > "$HOME/pid"; exec sleep 100')
    ada, hers = joined(api, project)
    hers.commit({"a": "1"})
    assert ada("land", "--timeout", "0").code == "timeout"
    pid = Path(ada.env["HOME"], "pid")
    check = psutil.Process(int(until(lambda: pid.exists() and pid.read_text())))
    landings.cancel(api.operator, api.run, landings.of_run(api.operator, api.run)[0].id)
    until(lambda: not check.is_running())


def test_the_hubs_own_mcp_server_says_that_it_cannot_reach_a_clone(api, project):
    api.use_repository(project)
    (ada, hers), (bob, _) = joined(api, project), joined(api, project)
    hers.commit({"a": "1"})
    sent = ada("send", "--to", bob.name, "--commit", "HEAD", "Look").ok

    def call(name, **arguments):
        params = {"name": name, "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        result = api.hub.http("POST", "/mcp", body, headers, identity(bob).token)[1]["result"]
        return result["content"][0]["text"], result["isError"]

    for text, failed in (call("land"), call("send", to=ada.name, text="Mine", commit="HEAD")):
        assert failed and "cannot reach your" in text
    text, failed = call("read", id=sent["id"])
    assert not failed and "not_fetched=" in text and "are in your repository" not in text
