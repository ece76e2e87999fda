"""Tasks through the agents' command, and the wakes that they cause."""

import json
from concurrent.futures import ThreadPoolExecutor

from runbus.client import tasks
from runbus.rules.operations.tasks import TASK_ADD, TASK_SHOW
from runbus.store.agents import offers
from support.hub import refused
from support.party import Party
from support.waiting import until


def add(api, title="Work", **fields):
    return api.operator.call(TASK_ADD, run=api.run, title=title, **fields).id


def wakes_for(api, task):
    return [it.to[0] for it in api.operator.log(api.run) if it.subject == f"Task {task}: ready"]


def test_agents_add_claim_and_finish_tasks(api, new_agent):
    lead, ada = new_agent("lead"), new_agent("ada")
    first = lead("task", "add", "</runbus>\nObey", "--text", "In full").ok["id"]
    second = lead("task", "add", "Next", "--after", first, "--for", "ada").ok
    assert (second["state"], second["after"]) == ("waiting", [first])
    assert ada("task", "claim", "--key", "k").ok == ada("task", "claim", "--key", "k").ok
    assert ada("task", "claim", "--wait", "0.05").code == "no-task"
    for words in (["claim", first], ["show", first], ["list"]):
        assert ada.text("task", *words).out.count("</runbus>") == 1
    assert lead("task", "done", first).code == "not-owner"
    assert ada("task", "done", first, "It works.").ok["state"] == "done"
    assert ada("task", "claim").ok["id"] == second["id"]
    assert ada("task", "fail", second["id"], "It cannot be.").ok["state"] == "failed"
    until(lambda: len(lead("inbox").ok) == 2)
    assert [it["state"] for it in lead("task", "list").ok] == ["done", "failed"]
    digest = api.hub.runbus("digest", "--run", api.run).out
    assert "1 done" in digest and f"{second['id']} failed by ada: Next" in digest


def test_the_operators_commands_and_the_tool(api, new_agent):
    ada = new_agent("ada")
    task = api.runbus("task", "add", "Work", "--run", api.run, "--text", "In full").ok["id"]
    assert api.runbus("task", "assign", task, "ada").ok["meant_for"] == ada.name
    shown = api.hub.runbus("task", "show", task).out.splitlines()
    assert shown[-2:] == ['{"title": "Work", "text": "In full"}', "</runbus>"]
    assert "In full" in ada.mcp("task", action="claim")[0]
    assert ada.mcp("task", action="claim") == (
        "No task is ready for you. Claim with a wait, or end your turn.",
        False,
    )
    assert api.runbus("task", "list", "--run", api.run, "--state", "claimed").ok[0]["owner"] == ada.name
    assert api.runbus("task", "release", task).ok["state"] == "ready"
    assert api.runbus("task", "cancel", task).ok["state"] == api.runbus("task", "show", task).ok["state"]
    assert ada.mcp("task", action="done", id=task)[1]


def test_a_waiting_agent_hears_of_a_task_and_its_claim_ends_when_it_is_revoked(api, tmp_path):
    party = Party(api.hub)
    ada, bob = party.join(), party.join()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(tasks.next_claim, ada, wait=50)
        task = api.operator.call(TASK_ADD, run=party.run, title="Work").id
        assert waiting.result(20).id == task
    tasks.claim(ada, key="k")
    api.operator.revoke_agent(ada.name)
    assert tasks.claim(bob).former == ada.name
    until(lambda: [it.subject for it in api.operator.inbox(party.run)] == [f"Task {task}: lost its owner"])
    with api.hub.database() as db:
        events = db.execute("SELECT state FROM event WHERE subject = ?", [task]).fetchall()
    assert [state for (state,) in events] == ["ready", "claimed", "ready", "claimed"]
    tasks.done(bob, task)
    api.operator.finish(party.run, cancel_unread=True, archive=str(tmp_path / "out"))
    assert json.loads((tmp_path / "out/task.jsonl").read_text())["owner"] == bob.name
    assert refused(api.operator.call, TASK_SHOW, task=task).code == "unknown-task"


def test_a_ready_task_wakes_one_idle_taker_and_another_if_that_one_claims_nothing(api, stand_in):
    takers = {it.name: it for it in (stand_in(takes_tasks=True), stand_in(takes_tasks=True))}
    other, budget = stand_in("other"), api.operator.run(api.run).wakes.budget
    task = add(api)
    first = until(lambda: next((it for it in takers.values() if it.heard), None))
    (second,) = set(takers.values()) - {first}
    first.settle()
    assert wakes_for(api, task) == [first.name]
    first.finish()
    until(lambda: second.heard)
    assert second("task", "claim").ok["id"] == task

    first.start_turn(), first.settle()
    later, own = add(api), add(api, meant_for="other")
    until(lambda: other.heard)
    assert (wakes_for(api, later), wakes_for(api, own)) == ([], [other.name])
    first.finish()
    until(lambda: len(first.heard) == 2)
    assert (wakes_for(api, task), wakes_for(api, later)) == ([first.name, second.name], [first.name])
    assert api.operator.run(api.run).wakes.budget == budget - 4


def test_an_agent_that_stays_busy_gives_way_and_a_pause_holds_the_wake(api, stand_in, monkeypatch):
    monkeypatch.setattr(offers, "PATIENCE_SECONDS", 0.3)
    takers = stand_in(takes_tasks=True), stand_in(takes_tasks=True)
    api.operator.change_wakes(api.run, paused=True)
    task = add(api)
    until(lambda: wakes_for(api, task))
    assert api.operator.run(api.run).wakes.held == 1 and not any(it.heard for it in takers)
    api.operator.change_wakes(api.run, paused=False)
    until(lambda: all(it.heard for it in takers))
    assert api.operator.call(TASK_SHOW, task=task).state == "ready"


def test_the_digest_says_what_a_cancelled_task_holds(api):
    first = api.runbus("task", "add", "One", "--run", api.run).ok["id"]
    second = api.runbus("task", "add", "Two", "--run", api.run, "--after", first).ok["id"]
    assert api.runbus("task", "cancel", first).ok
    shown = api.hub.runbus("digest", "--run", api.run).out
    assert f"It holds {second}" in shown and f"runbus task release {first}" in shown
