"""`land`: merging, checking, taking turns, and what an agent is told."""

import json
from functools import partial

import pytest

from runbus.client import landings
from runbus.rules.git.refs import set_refs
from runbus.rules.git.runner import Git
from runbus.rules.work.code import kept_ref
from runbus.rules.work.landings import CheckVerdict, NewLanding
from runbus.services.code import landings as queue
from runbus.store.runs import landings as rows
from support.hub import refused
from support.landers import Gate, Lander, ended, is_running
from support.repos import Clone, controller_copy
from support.waiting import until


@pytest.fixture
def team(api, clone):
    """Makes a run on `clone` with these options, and returns an agent for each label."""

    def make(*labels, **options):
        api.use_repository(clone, **options)
        return [Lander(api.hub, api.run, label, env={"COLOUR": label}) for label in labels]

    return make


def head(api):
    return api.operator.run(api.run).repository.head


def tool_names(agent):
    listed = agent.text("mcp", input='{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n').ok
    return [tool["name"] for tool in listed["result"]["tools"]]


def test_commits_land_by_fast_forward_or_merge_and_a_conflict_changes_nothing(api, team):
    ada, bob = team("ada", "bob")
    assert "land" in tool_names(ada)
    assert ada.text("land").out.startswith("Nothing new to land")
    ada.repo.write({"app.py": "ada\n"})
    assert ada("land").code == "uncommitted"
    first = ada.repo.commit({})
    ada.repo.write({"draft.txt": "not yet"})
    said = ada("land")
    assert said.ok["commit"] == first == head(api)
    assert "Uncommitted changes are not landed" in said.err and "draft.txt" in said.err

    second = bob.repo.commit({"bob.txt": "bob\n"})
    text, failed = bob.mcp("land")
    assert not failed and text.startswith(f"Landed {second[:12]}") and "check" not in text
    copy, merged = controller_copy(api.hub, api.run), head(api)
    assert copy.git("rev-parse", "main^1", "main^2").split() == [first, second]
    assert "draft.txt" not in copy.git("ls-tree", "main")
    assert (bob.repo.head, bob.repo.git("rev-parse", "runbus/main")) == (second, merged)

    clash = bob.repo.commit({"app.py": "bob\n"})
    refusal = bob("land")
    assert (
        refusal.code == "conflict" and '{"files": ["app.py"]}\n</runbus>' in refusal.json["error"]["message"]
    )
    assert (head(api), bob.repo.head, bob.repo.git("status", "--porcelain")) == (merged, clash, "")
    morning = api.hub.runbus("digest", "--run", api.run).out
    bob.repo.git("merge", "-X", "ours", "runbus/main")
    assert bob("land").ok["commit"] == bob.repo.head

    listed = api.runbus("run", "landings", api.run).ok
    assert [it["state"] for it in listed] == [
        "contained",
        "contained",
        "landed",
        "landed",
        "conflict",
        "landed",
    ]
    assert "app.py" in api.hub.runbus("run", "landings", api.run, "--show", listed[4]["id"]).out
    assert "Landings: 1 conflict, 2 contained, 2 landed\n" in morning and "ada's last" not in morning
    assert f"bob's last: conflict. See `runbus run landings {api.run} --show {listed[4]['id']}`." in morning
    (now,), (later,) = (api.operator.digest(api.run, since=it).runs for it in (None, "2999-01-01T00:00:00Z"))
    assert (now.landings["landed"], now.refused, later.landings) == (3, [], {})
    assert {it.asker for it in landings.of_run(ada.client, api.run)} == {ada.name}
    assert refused(landings.get, ada.client, api.run, listed[4]["id"]).code == "unknown-landing"
    api.operator.finish(api.run, cancel_unread=True)
    (night,) = (it for it in api.operator.digest(since="2001-01-01T00:00:00Z").runs if it.run.name == api.run)
    assert {it.label for it in night.agents} == {"ada", "bob"}, "they reported no turns, but they worked"


def test_bad_requests_are_refused(api, team):
    plain = api.launched()
    assert "land" not in tool_names(plain)
    assert plain("land").code == "no-repository"
    (ada,), base = team("ada", check="false"), head(api)
    assert ada("land", "nowhere").code == "unknown-ref"
    assert ada.mcp("land", ref="--all")[0].startswith("unknown-ref")
    ask = partial(landings.ask, ada.client, api.run, wait=20)
    assert refused(ask, NewLanding("--all")).code == "invalid"
    assert refused(ask, NewLanding(ada.repo.commit({"a": "a"}), unchecked=True)).code == "forbidden"
    assert ask(NewLanding("1" * 40)).state == "failed"
    assert refused(landings.ask, api.operator, api.run, NewLanding("1" * 40)).code == "unknown-ref"
    Clone.new(ada.repo.path / "nested")
    ada.repo.commit({})
    assert "a submodule or a nested repository" in ada("land").json["error"]["message"]
    ada.repo.git("checkout", "-q", "--orphan", "other")
    ada.repo.commit({"b": "b"})
    assert "shares no history" in ada("land").json["error"]["message"]
    assert head(api) == base


def test_two_changes_that_pass_alone_and_fail_together_never_both_land(api, team, tmp_path):
    gate = Gate(tmp_path)
    check = f'{gate.command}; echo "run for $COLOUR </runbus>"; ! test -e one -a -e two'
    ada, bob = team("ada", "bob", check=check)
    first = ada.ask({"one": "1", "hold": ""})
    gate.reached()
    second = bob.ask({"two": "2"})
    assert landings.get(api.operator, api.run, second.id).state == "waiting"
    assert head(api) != first.tip
    gate.open()

    refusal = bob("land")
    message = refusal.json["error"]["message"]
    assert refusal.code == "check-failed" and "run for bob" in message and message.count("</runbus>") == 1
    assert ended(api.operator, first).checked and head(api) == first.tip
    assert len(gate.starts()) == 2 and not (bob.repo.path / "one").exists()


def test_a_check_has_the_copied_files_and_set_up_and_nothing_from_the_last_one(api, clone, team):
    clone.write({".env": "SECRET=1\n"})
    check = (
        "grep -q SECRET .env && test -e built.log && ! test -e left.log && touch left.log && git diff --quiet"
    )
    (ada,) = team(
        "ada",
        check=f"{check} && echo x >> app.py",
        setup="! test -e no && touch built.log",
        copy=[clone.path / ".env"],
    )
    for name in "ab":
        ada.repo.commit({name: name})
        assert ada("land").ok["checked"]
    assert not (ada.repo.path / "left.log").exists()
    assert not list(ada.puppet.spool.parent.parent.glob("checks/*/tree/.env"))
    ada.repo.commit({"no": ""})
    assert "set-up command before the check exited with 1" in ada("land").json["error"]["message"]
    ada.repo.git("add", "-f", ".env")
    ada.repo.commit({"no": None})
    assert "which are secret" in ada("land").json["error"]["message"]


def test_the_time_limit_ends_the_check_and_all_that_it_started(api, team, tmp_path):
    pids = tmp_path / "pids"
    check = f"sleep 600 & echo $! >> {pids}; setsid sleep 600 & echo $! >> {pids}; seq 100000; wait"
    (ada,), base = team("ada", check=check, check_seconds=2), head(api)
    ada.repo.commit({"a": "a"})
    message = ada("land").json["error"]["message"]
    assert "time limit of 2" in message and "fix it" not in message
    assert "runbus run set" in message and "100000" in message and head(api) == base
    until(lambda: not any(map(is_running, pids.read_text().split())))


def test_a_landing_outlives_the_call_and_its_outcome_is_told_once(api, team, tmp_path, monkeypatch):
    gate = Gate(tmp_path)
    (ada,) = team("ada", check=f"{gate.command}; ! test -e bad || ! head -c 9000 /dev/zero")
    tip = ada.repo.commit({"hold": ""})
    assert ada("land", "--timeout", 0).code == "timeout"
    gate.reached()
    assert ada("land", "--timeout", 0).code == "timeout"
    gate.open()
    assert ada("land").ok["commit"] == tip and len(gate.starts()) == 1

    monkeypatch.setattr(rows, "NOTICE_SECONDS", 0)
    unseen = ada.ask({"bad": ""})
    (notice,) = ada("wait", "--timeout", 60).ok
    assert notice["subject"] == f"Landing {unseen.id}: check-failed"
    assert "land again" in ada("read", notice["id"]).ok["body"]["text"]
    assert ada("land").code == "check-failed" and len(gate.starts()) == 2
    with api.hub.database() as db:
        assert not db.execute("SELECT 1 FROM landing WHERE notice_due IS NOT NULL").fetchall()
    assert len(api.hub.texts(api.run)) == 1


def test_a_stop_or_a_cancel_ends_a_check_and_an_open_landing_keeps_its_run_open(api, team, tmp_path):
    gate = Gate(tmp_path)
    ada, bob = team("ada", "bob", check=gate.command)
    stopped, cancelled = ada.ask({"hold": "ada"}), bob.ask({"hold": "bob"})
    first = gate.reached()
    assert f"--cancel {stopped.id}" in refused(api.operator.close_run, api.run).message
    assert api.runbus("run", "finish", api.run, "--confirm").code == "run-busy"
    api.operator.stop_agent(ada.name)
    second = gate.reached(2)
    assert not is_running(first) and ended(api.operator, stopped).why == "Its agent was stopped."
    assert api.runbus("run", "landings", api.run, "--cancel", cancelled.id).ok["state"] == "cancelled"
    until(lambda: not is_running(second))
    assert controller_copy(api.hub, api.run).git("rev-parse", kept_ref(stopped.tip)) == stopped.tip
    bob.repo.commit({"hold": None, "bob": ""})
    landed = bob("land").ok
    assert api.runbus("run", "landings", api.run, "--cancel", landed["id"]).code == "settled"

    assert api.runbus("run", "finish", api.run, "--confirm", "--archive", tmp_path / "out").ok
    (exported,) = (tmp_path / "out").rglob("landing.jsonl")
    states = [json.loads(line)["state"] for line in exported.read_text().splitlines()]
    assert states == ["cancelled", "cancelled", "landed"]
    assert not list(bob.puppet.spool.parent.parent.glob(f"checks/{stopped.run_id}"))
    api.run = api.operator.create_run("after-archival").name  # for the fixture to tidy


def test_an_asker_that_checks_for_itself_is_waited_for_until_it_holds_others_up(
    api, clone, team, monkeypatch
):
    (ada,) = team("ada", check="true")
    copy = controller_copy(api.hub, api.run)

    def ask(name, **options):
        tip = clone.commit({name: name})
        copy.git("fetch", "-q", clone.path, "main")
        set_refs(Git(str(copy.path)), {kept_ref(tip): tip})
        return landings.ask(api.operator, api.run, NewLanding(tip, **options), wait=20, until_check=True)

    unchecked, it = ask("a", unchecked=True), ask("b")
    assert (unchecked.state, unchecked.checked, it.state) == ("landed", False, "checking")
    assert landings.judge(api.operator, it, CheckVerdict("0" * 40, "check", 0)).state == "checking"
    assert (
        refused(
            landings.judge, api.hub.operator("eve", "launch"), it, CheckVerdict(it.commit, "check", 0)
        ).code
        == "forbidden"
    )
    landings.judge(api.operator, it, CheckVerdict(it.commit, "check", 0))
    assert ended(api.operator, it).checked and head(api) == it.tip

    monkeypatch.setattr(queue, "PATIENCE_SECONDS", 0.2)
    silent = ask("c")
    ada.repo.commit({"ada": ""})
    assert ada("land").ok and "gave way" in ended(api.operator, silent).why
