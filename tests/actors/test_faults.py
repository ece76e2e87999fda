"""Actors that die, writes that fail, and nodes that talk nonsense."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest

from runbus.actors.base import MOST_QUEUED, ActorMessage
from runbus.actors.link import Route
from runbus.actors.node import CallNode, Connect, OpenScreen
from runbus.rules.authority import THE_OWNER
from runbus.rules.link.checks import Diagnose
from runbus.rules.link.greeting import Hello
from runbus.rules.link.wire import DeliveryReport, Exchange, Item, ProcessState
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch, NewRun
from runbus.services import lifecycle
from runbus.store.db import hub
from runbus.store.mail import deliveries
from runbus.store.runs import runs
from support.hub import note


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@contextmanager
def stalled(controller):
    """While this lasts, requests pile up behind the store's current write."""
    began, go = threading.Event(), threading.Event()
    controller.write(lambda tx: began.set() or go.wait())
    began.wait()
    try:
        yield
    finally:
        go.set()


async def run_with_agent(controller):
    run = (await controller.create_run(THE_OWNER, NewRun("work"))).id
    agent = await lifecycle.launch(
        controller, THE_OWNER, run, "launch", NewLaunch("local", ["true"], headless=True)
    )
    await eventually(lambda: lifecycle.record(controller, agent.name).state == "exited")
    return run, agent.name


async def arrival(controller, sent):
    delivery = sent.deliveries[0].id
    await eventually(lambda: deliveries.find(controller.db, THE_OWNER, delivery)["state"] == "node-stored")


@pytest.mark.parametrize("kind", ["store", "run", "node"])
async def test_requests_to_a_dying_actor_fail_and_its_successor_carries_on(controller, kind):
    run, agent = await run_with_agent(controller)
    first = await controller.send(THE_OWNER, run, "1", note("before", agent), None)
    address = controller.directory[{"store": "store", "run": f"run {run}", "node": "node local"}[kind]]

    # No actor knows a bare `ActorMessage`, and an error that is no refusal ends it.
    for reply in [address.ask(ActorMessage()) for _ in range(2)]:
        with pytest.raises(Refusal) as caught:
            await reply
        assert caught.value.code == "unavailable"
    await eventually(lambda: address.alive)

    assert await controller.send(THE_OWNER, run, "1", note("before", agent), None) == first
    second = await controller.send(THE_OWNER, run, "2", note("after", agent), None)
    assert second.id == "operator-2"
    await arrival(controller, second)


async def test_a_write_that_raises_is_undone_and_the_rest_of_its_commit_stands(controller):
    def create(name):
        return controller.write(lambda tx: runs.create(tx, THE_OWNER, NewRun(name)))

    with stalled(controller):
        before = create("before")
        failing = controller.write(lambda tx: (runs.create(tx, THE_OWNER, NewRun("undone")), 1 / 0))
        after = create("after")
    with pytest.raises(ZeroDivisionError):
        await failing
    assert (await before).created == (await after).created
    assert {run.name for run in runs.every(controller.db)} == {"before", "after"}


async def test_repeats_and_refusals_within_one_batch_leave_no_gap(controller):
    run = (await controller.create_run(THE_OWNER, NewRun("work"))).id
    requests = [("a", "operator"), ("b", "operator"), ("b", "operator"), ("c", "nobody"), ("d", "operator")]
    with stalled(controller):
        sends = [
            asyncio.create_task(controller.send(THE_OWNER, run, key, note("t", to), None))
            for key, to in requests
        ]
        await asyncio.sleep(0)
    outcomes = await asyncio.gather(*sends, return_exceptions=True)
    assert [each.code if isinstance(each, Refusal) else each.id for each in outcomes] == [
        *("operator-1", "operator-2", "operator-2"),
        *("unknown-recipient", "operator-3"),
    ]


async def test_too_much_work_is_refused_and_not_queued(controller):
    await controller.write(hub.probe)
    with stalled(controller):
        taken = []
        with pytest.raises(Refusal) as caught:
            while len(taken) <= MOST_QUEUED:
                taken.append(controller.write(hub.probe))
    assert caught.value.code == "overloaded"
    for reply in taken:
        await reply
    assert hub.facts(controller.db)["probes"] == len(taken) + 1


async def test_a_caller_that_gives_up_does_not_undo_its_request(controller):
    async def create():
        await controller.write(lambda tx: runs.create(tx, THE_OWNER, NewRun("work")))

    with stalled(controller):
        task = asyncio.create_task(create())
        await asyncio.sleep(0)
        task.cancel()
    await eventually(lambda: runs.every(controller.db))


async def test_a_login_that_cannot_be_recorded_leaves_the_node_dialling(controller, tmp_path):
    run, agent = await run_with_agent(controller)
    link = await controller.dialer.dial(Route(None, node_dir=str(tmp_path / "local")))
    facts = await link.call(Hello(hub.facts(controller.db)["instance"], "spare"), 30)
    failing = "CREATE TEMP TRIGGER failing AFTER UPDATE OF host ON node BEGIN SELECT abs(1 << 63); END"
    await controller.write(lambda tx: tx.connection.execute(failing).close())
    with pytest.raises(Refusal, match="could not write"):
        await controller.directory["node local"].ask(Connect((link, facts)))
    link.close()

    await controller.write(lambda tx: tx.connection.execute("DROP TRIGGER failing").close())
    await arrival(controller, await controller.send(THE_OWNER, run, "k", note("t", agent), None))


async def test_a_node_request_that_fails_leaves_the_actor_and_its_link(controller):
    node = await controller.node("local")
    with pytest.raises(Refusal, match="opened no terminal"):
        await node.ask(OpenScreen(["no\0command"], "xterm", 80, 24))
    assert await node.ask(CallNode(Diagnose()))
    assert controller.dialer.dials == 1


NONSENSE = {
    "no word on the mail": {"holds": []},
    "too many receipts": {"receipts": [DeliveryReport("a-1", "tool-read")] * 9},
    "a path for an id": {"outbox": [Item("../x", "0" * 64, "")]},
    "an exit code too large to store": {"process": ProcessState(1, "exited", 10**30, "odd")},
}


@pytest.mark.parametrize("fault", NONSENSE)
async def test_nonsense_from_a_node_is_shown_on_the_agent_and_keeps_the_link(controller, fault):
    run, agent = await run_with_agent(controller)
    dialer = controller.dialer
    dialer.meddle = lambda op, result: (
        replace(result, **NONSENSE[fault]) if isinstance(op, Exchange) else result
    )
    sent = await controller.send(THE_OWNER, run, "k", note("t", agent), None)
    await eventually(lambda: lifecycle.record(controller, agent).detail or dialer.dials > 1)
    assert dialer.dials == 1
    assert "does not fit" in lifecycle.record(controller, agent).detail

    dialer.meddle = lambda op, result: result
    await arrival(controller, sent)
    assert lifecycle.record(controller, agent).detail is None
