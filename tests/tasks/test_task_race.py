"""Launched and joined agents race for tasks, while a link is cut and agents and the controller are killed."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from runbus.agent.mailbox.mailbox import is_passing
from runbus.client import tasks
from runbus.rules.draft import new_key
from runbus.rules.operations.tasks import TASK_ADD, TASK_LIST
from runbus.rules.refusal import Refusal
from support.far_node import far  # noqa: F401
from support.hub import refused
from support.party import Party
from support.waiting import until

TASKS = 1000


def answered(call, *arguments, **options):
    """Repeat a call until the hub answers it. Return its result, or the code of its refusal."""

    def attempt():
        try:
            return call(*arguments, **options) or "nothing"
        except Refusal as refusal:
            return None if is_passing(refusal) else refusal.code

    return until(attempt, 90)


@pytest.mark.slow
def test_each_task_has_one_owner_at_a_time_and_is_done_once(hub, far):  # noqa: F811
    party, over = Party(hub), threading.Event()
    run, joined = party.run, [party.join() for _ in range(16)]
    launched = [hub.puppet(run, node) for node in ("local", "far") * 8]
    clients = {it.name: it for it in joined} | {it.name: it.mail.client for it in launched}
    ids = []
    for n in range(TASKS):
        ids.append(hub.client.call(TASK_ADD, run=run, title="Work", after=ids[-50:-49] * (n % 2)).id)
    won, finished = defaultdict(list), []
    doomed = {it.name: tasks.claim(clients[it.name]).id for it in (joined[0], *launched[:2])}

    def work(name):
        while not over.is_set():
            task = answered(tasks.claim, clients[name], key=new_key())
            if task == "no-task":
                answered(tasks.next_claim, clients[name], wait=0.5)
                continue
            won[task.id].append(name)
            assert answered(tasks.done, clients[name], task.id).owner == name
            finished.append(task.id)

    def reach(count):
        until(lambda: len(finished) >= count or [it.result() for it in racers if it.done()], 120)

    with ThreadPoolExecutor(len(clients)) as pool:
        racers = [pool.submit(work, name) for name in clients.keys() - doomed.keys()]
        try:
            reach(100)
            far.unplug()
            assert refused(tasks.claim, launched[1].mail.client).code == "unreachable"
            far.plug_in()
            reach(300)
            far.relay.cut()
            reach(450)
            hub.restart()
            reach(600)
            held = {it.owner: it.id for it in hub.client.call(TASK_LIST, run=run, in_state="claimed")}
            assert doomed.items() <= held.items()
            hub.client.revoke_agent(joined[0].name)
            for each in launched[:2]:
                hub.client.stop_agent(each.name)
            far.relay.cut()
            reach(TASKS)
        finally:
            over.set()
    assert [it.result() for it in racers] and sorted(finished) == sorted(ids)
    assert {it.id: [it.owner] for it in hub.client.call(TASK_LIST, run=run, in_state="done")} == won
    history = defaultdict(list)
    with hub.database() as db:
        for task, state in db.execute("SELECT subject, state FROM event WHERE kind = 'task' ORDER BY id"):
            history[task] += [state] * (state != "waiting")
    assert history == {it: ["ready", "claimed"] * (1 + (it in doomed.values())) + ["done"] for it in ids}
