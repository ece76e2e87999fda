"""Tasks in a run with a repository."""

from runbus.client import tasks
from runbus.rules.operations.tasks import TASK_ADD, TASK_RELEASE, TASK_SHOW
from runbus.rules.work.tasks import in_full
from support.landers import Gate, Lander
from support.repos import Clone, controller_copy
from support.waiting import until


def add(api, **fields):
    return api.operator.call(TASK_ADD, run=api.run, title="Work", **fields).id


def state(api, task):
    return api.operator.call(TASK_SHOW, task=task).state


def joined(api):
    agent = api.joined()
    agent.repo = Clone(agent.cwd)
    agent.repo.git("init", "-q", "--template=")
    return agent


def test_done_lands_first_and_the_next_claim_sees_the_code(api, clone):
    api.use_repository(clone, check="test ! -e broken")
    ada, bob, cy = Lander(api.hub, api.run, "ada"), Lander(api.hub, api.run, "bob"), joined(api)
    first = add(api)
    second = add(api, after=[first])
    third = add(api, after=[second])
    assert ada("task", "claim").ok["id"] == first
    ada.repo.write({"one": "1", "broken": ""})
    assert ada("task", "done", first).code == "uncommitted"
    ada.repo.commit({})
    assert (ada("task", "done", first).code, state(api, first)) == ("check-failed", "claimed")
    ada.repo.commit({"broken": None})
    assert ada("task", "done", first, "Here.").ok["result"] == "Here."

    assert cy("task", "claim").ok["id"] == second
    cy.repo.git("merge", "runbus/main")
    cy.repo.commit({"two": "2"})
    assert cy("task", "done", second).ok["state"] == "done"
    assert bob("task", "claim").ok["id"] == third
    assert [bob.repo.git("show", f"runbus/main:{name}") for name in ("one", "two")] == ["1", "2"]
    assert bob("task", "done", third).ok["state"] == "done"  # with nothing to land


def test_a_claim_brings_the_branch_to_a_named_workspace(api, clone, tmp_path):
    api.use_repository(clone)
    own, task = clone.clone(tmp_path / "own"), add(api)
    ada = Lander(api.hub, api.run, "ada", workspace=str(own.path))
    tip = own.commit({"one": "1"})
    assert ada("task", "claim").ok["id"] == task and own.git("rev-parse", "runbus/main") == clone.head
    assert ada("task", "done", task).ok["state"] == "done"
    assert ada("task", "claim", add(api)).ok and own.git("rev-parse", "runbus/main") == tip


def test_the_next_owner_gets_the_work_of_one_that_was_stopped(api, clone):
    api.use_repository(clone)
    ada, bob, cy = Lander(api.hub, api.run, "ada"), Lander(api.hub, api.run, "bob"), joined(api)
    first, second = add(api), add(api)
    assert [ada("task", "claim").ok["id"] for _ in range(2)] == [first, second]
    ada.repo.write({"draft": "half"})
    api.operator.stop_agent(ada.name)
    for heir in (bob, cy):
        won = heir("task", "claim", "--wait", "30").ok
        assert (won["former"], won["unsaved"]) == (ada.name, None)
        assert heir.repo.git("show", f"{won['saved']}:draft") == "half"
    assert "may belong to other tasks" in in_full(api.operator.call(TASK_SHOW, task=first))


def test_a_landing_finishes_the_task_after_a_restart_but_not_for_a_former_owner(api, clone, tmp_path):
    gate = Gate(tmp_path)
    api.use_repository(clone, check=gate.command)
    ada, kept, taken = Lander(api.hub, api.run, "ada"), add(api), add(api)
    tip = ada.repo.commit({"hold": ""})
    for task in (kept, taken):
        assert tasks.done(ada.client, tasks.claim(ada.client, task).id, commit=tip).state == "claimed"
    gate.reached()
    api.operator.call(TASK_RELEASE, task=taken)
    api.hub.restart()
    assert state(api, kept) == "claimed"
    gate.open()
    until(lambda: state(api, kept) == "done")
    assert controller_copy(api.hub, api.run).git("ls-tree", "--name-only", "main", "hold") == "hold"
    assert state(api, taken) == "ready"
