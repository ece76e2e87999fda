"""The rules of the task list."""

import pytest

from runbus.rules.authority import THE_OWNER
from runbus.rules.limits import Limits
from runbus.rules.requests import NewRun
from runbus.store.agents import launches, offers
from runbus.store.roster import members
from runbus.store.runs import claims, runs, tasks
from runbus.store.views import concerns
from support.hub import refused


def add(store, *after, by=THE_OWNER, meant_for=None, title="Work", text=None):
    return tasks.add(store.tx, by, store.run, title, text, list(after), meant_for).id


def show(store, task):
    return tasks.show(store.tx, THE_OWNER, None, task)


def claim(store, agent, task=None):
    return claims.claim(store.tx, agent, store.run, task).id


def done(store, agent, task, text=None):
    return claims.done(store.tx, agent, store.run, task, text, None)


def notices(store, to="operator"):
    query = "SELECT subject FROM message JOIN delivery ON message = message.id WHERE recipient = ?"
    return [row[0] for row in store.tx.connection.execute(f"{query} ORDER BY message", [to])]


def test_a_task_is_ready_once_all_its_prerequisites_are_done(store):
    ada, bob = store.agent(), store.agent()
    first, second = add(store), add(store)
    last = add(store, first, second, first)
    assert (claim(store, ada), claim(store, bob)) == (first, second)
    assert refused(claim, store, bob, first).code == "no-task"
    for _ in range(2):
        done(store, ada, first)
    assert refused(claim, store, ada).code == refused(claim, store, ada, last).code == "no-task"
    done(store, bob, second, "\u200b" * 1000)
    assert claim(store, ada) == claim(store, ada, last) == last
    assert show(store, add(store, first)).state == "ready"
    assert notices(store) == [f"Task {first}: done", f"Task {second}: done"]


def test_bad_tasks_are_refused(store):
    other = runs.create(store.tx, THE_OWNER, NewRun("other")).id
    foreign = tasks.add(store.tx, THE_OWNER, other, "Theirs", None, [], None).id

    def refusal(*after, **fields):
        return store.tx.attempt(lambda _: add(store, *after, **fields))

    assert refusal("t2").code == "cycle" and "t2 -> t2" in refusal("t2").message
    assert {refusal(each).code for each in (foreign, "t3", "x", "9" * 30)} == {"unknown-task"}
    assert {refusal(title=each).code for each in (" ", "x" * 201)} == {"invalid"}
    assert refusal(*map(str, range(101))).code == "invalid"
    assert refusal(text="x" * 8000).code == "too-large"
    assert refusal(meant_for="nobody").code == "unknown-agent"
    assert refused(claim, store, store.agent(), foreign).code == "unknown-task"
    assert tasks.summary(store.tx, store.run).counts == {}


def test_a_task_for_one_agent_is_its_first_and_nobody_elses(store):
    ada, bob = store.agent("ada"), store.agent("bob")
    anyones, hers = add(store), add(store, meant_for="ada")
    assert refused(claim, store, bob, hers).code == "no-task"
    assert claim(store, ada) == hers
    assert refused(claims.assign, store.tx, THE_OWNER, None, hers, "bob").code == "task-taken"
    assert refused(claims.assign, store.tx, bob, store.run, anyones, "bob").code == "not-owner"
    claims.assign(store.tx, THE_OWNER, None, anyones, "bob")
    assert refused(claim, store, ada).code == "no-task"


def test_a_failed_or_cancelled_task_holds_its_dependants_until_it_is_released_and_done(store):
    ada = store.agent()
    first = add(store)
    second = add(store, first)
    claims.fail(store.tx, ada, store.run, claim(store, ada), "No network.")
    assert (show(store, second).state, show(store, second).held_by) == ("waiting", [first])
    claims.release(store.tx, THE_OWNER, None, first)
    assert show(store, second).held_by == []
    claims.cancel(store.tx, THE_OWNER, None, claim(store, ada))
    assert show(store, second).held_by == [first] and notices(store, ada.name) == [f"Task {first}: cancelled"]
    assert refused(done, store, ada, first).code == "not-owner"
    claims.cancel(store.tx, THE_OWNER, None, second)
    claims.release(store.tx, THE_OWNER, None, first)
    done(store, ada, claim(store, ada))
    assert show(store, second).state == "cancelled"
    assert claims.release(store.tx, THE_OWNER, None, second).state == "ready"
    assert refused(claims.cancel, store.tx, THE_OWNER, None, first).code == "settled"


@pytest.mark.parametrize("end", [["stopping", "stopped"], ["lost"], ["starting", "left"]])
def test_a_claim_lasts_until_its_owner_has_ended_for_good(store, end):
    ada, bob = store.agent("ada"), store.agent()
    task, kept = add(store, meant_for="ada"), add(store, meant_for="ada")
    claim(store, ada)
    for state in ["unknown", "exited", *end]:
        assert show(store, task).owner == ada.name
        members.move(store.tx, store.run, ada.name, state)
    for _ in range(2):
        tasks.tell_losses(store.tx)
    assert notices(store) == [f"Task {task}: lost its owner"]
    assert (claim(store, bob), claim(store, bob), show(store, task).former) == (task, kept, ada.name)
    assert refused(done, store, ada, task).code == "not-owner"


def test_no_wake_is_spent_on_an_agent_whose_grant_has_ended(store):
    ada = store.agent("ada")
    task = add(store, meant_for="ada")
    store.tx.connection.execute("UPDATE launch SET expires = '2000'")
    assert not offers.has_steps(store.tx)
    launches.regrant(store.tx, THE_OWNER, ada.name, None)
    for _ in range(2):
        offers.review(store.tx)
    assert notices(store, ada.name) == [f"Task {task}: ready"]


def test_the_work_of_a_claim_does_not_grow_with_the_list(store):
    ada, bob = store.agent("ada"), store.agent("bob")

    def steps():
        counted = []
        offers.review(store.tx)
        store.tx.connection.set_progress_handler(lambda: counted.append(1), 1)
        done(store, ada, claim(store, ada))
        offers.review(store.tx), offers.next_due(store.tx), tasks.untold(store.tx), add(store)
        store.tx.connection.set_progress_handler(None, 1)
        return len(counted)

    held, _ = add(store, meant_for="bob"), add(store)
    few = [steps() for _ in range(3)][-1]
    for _ in range(300):
        (
            add(store, held),
            add(store, meant_for="bob"),
            done(store, bob, claim(store, bob, add(store))),
            add(store),
        )
    assert steps() < few * 1.1


def test_a_gone_makers_tasks_pass_to_its_label_or_else_to_the_operator(store):
    old, ada = store.agent("lead"), store.agent("ada")
    early, late, spare = (add(store, by=old) for _ in range(3))

    def fail(task):
        claims.fail(store.tx, ada, store.run, claim(store, ada, task), "No network.")
        return [it.cause.split()[1] for it in concerns.every(store.tx, Limits()) if it.kind == "task"]

    assert fail(add(store, by=old, title="Told")) == fail(add(store)) == []
    claims.cancel(store.tx, old, store.run, "t4")
    members.move(store.tx, store.run, old.name, "lost")
    assert fail(early) == [early]
    new = store.agent("lead")
    assert fail(late) == [] and notices(store, new.name) == [f"Task {late}: failed"]
    assert refused(claims.cancel, store.tx, ada, store.run, spare).code == "not-owner"
    assert claims.release(store.tx, new, store.run, early).state == "ready"
    assert claims.assign(store.tx, new, store.run, spare, "ada").meant_for == ada.name
    assert claims.cancel(store.tx, new, store.run, spare).state == "cancelled"


def test_advice_fits_what_holds_a_task(store):
    ada, bob, first = store.agent(), store.agent(), add(store)
    second = add(store, first)
    assert "claim it" in refused(done, store, bob, first).message
    claim(store, ada)
    assert "claim it" not in refused(done, store, bob, first).message
    assert "with a wait" in refused(claim, store, bob, second).message
    claims.fail(store.tx, ada, store.run, first, "No network.")
    assert f"`task release {first}`" in refused(claim, store, bob, second).message
    assert tasks.summary(store.tx, store.run).holds == {first: [second]}
