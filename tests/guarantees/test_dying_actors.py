"""An actor that dies in the middle of a request: the caller is answered, and a repeat takes effect once."""

import asyncio
import threading
from itertools import count

import pytest
from guarantees.world import simulated

from runbus.actors.base import ActorMessage
from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.node.layout import Spool
from runbus.rules.authority import THE_OWNER
from runbus.rules.federation import PeerAttempt, Switch
from runbus.rules.limits import Limits
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch, NewRun
from runbus.rules.retention import Finish, NewArchive
from runbus.services import archival, finishing, lifecycle
from runbus.services.controller import Controller
from runbus.store.db import hub, statedir, topics
from runbus.store.federation import peers
from runbus.store.mail import deliveries
from support.hub import drifted_counters, note

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
PEER = "https://peer.example"


async def until_answered(request):
    """As a client does. These are the refusals that say to try again."""
    while True:
        try:
            return await request()
        except Refusal as refusal:
            assert refusal.code in ("unavailable", "node-down", "link-lost", "run-busy"), refusal.message
            await asyncio.sleep(0.05)


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


def state_of(controller, sent):
    return deliveries.find(controller.db, THE_OWNER, sent.deliveries[0].id)["state"]


async def whole_life(world, run):
    """A launch, mail both ways, a stop and an archival. Returns the archived texts."""
    controller, output = world.controller, world.folder / "archive"
    launch = NewLaunch("far", ["true"], headless=True)
    agent = (await until_answered(lambda: lifecycle.launch(controller, THE_OWNER, run, "l", launch))).name
    sent = await until_answered(lambda: controller.send(THE_OWNER, run, "k", note("ping", agent), None))
    await eventually(lambda: state_of(controller, sent) == "node-stored")
    tool = SpoolMailbox(Spool.of(world.machines["far"].home, agent).path)
    tool.read(sent.id)
    tool.send(note("pong", "operator"))
    await until_answered(lambda: finishing.finish(controller, THE_OWNER, run, Finish(True)))
    assert state_of(controller, sent) == "tool-read"
    await until_answered(lambda: archival.archive(controller, THE_OWNER, NewArchive(run, str(output), True)))
    return (output / "messages.jsonl").read_text()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("kind", ["store", "run", "node far"])
def test_a_whole_run_survives_the_death_of_an_actor_at_any_point(kind):
    deaths = 0
    for steps in count(0, 3):
        with simulated(steps, Limits()) as world:
            run = world.finish(world.controller.create_run(THE_OWNER, NewRun("work"))).id
            life = world.begin(whole_life(world, run))
            for _ in range(steps):
                if not world.step():
                    world.now += 0.05
            victims = [name for name in world.controller.directory if name.startswith(kind)]
            if life.done() or not victims:
                break
            world.kill(victims[0])
            archived = world.finish(asyncio.wait_for(life, 300))
            assert [archived.count(text) for text in ('"ping"', '"pong"', "\n")] == [1, 1, 2]
            assert list(world.disk.starts.values()) == [1]
            assert not world.deaths and not drifted_counters(world.controller.db.connection)
            deaths += 1
    assert deaths > 20


# The rest run on real threads.


class Unreachable:
    async def dial(self, route):
        raise Refusal("node-unreachable", "These tests need no node.")


@pytest.fixture
async def controller(tmp_path):
    statedir.migrate(tmp_path / "db")
    running = Controller(tmp_path / "db", Limits(), Unreachable(), None)
    running.failed = threading.Event()
    await running.start(str(tmp_path / "local"), running.failed.set)
    running.connect_nodes()
    running.run = (await running.create_run(THE_OWNER, NewRun("work"))).id
    yield running
    await running.stop()


def send(controller, key, to="operator"):
    return controller.send(THE_OWNER, controller.run, key, note(key, to), None)


async def refusal_of(request):
    with pytest.raises(Refusal) as caught:
        async with asyncio.timeout(60):
            await request
    return caught.value.code


async def test_a_store_that_dies_between_its_commit_and_its_answer_keeps_the_message(controller):
    def die():
        controller.signals.forget(topics.mailbox("operator"), die)
        raise RuntimeError

    controller.signals.listen(topics.mailbox("operator"), die)
    assert await refusal_of(send(controller, "a")) == "unavailable"
    assert hub.facts(controller.db)["messages"] == 1
    assert (await until_answered(lambda: send(controller, "b"))).id == "operator-2"
    assert (await send(controller, "a")).id == "operator-1"


async def test_a_run_actor_that_dies_with_a_batch_at_the_store_leaves_no_gap(controller):
    address, go = controller.directory[f"run {controller.run}"], threading.Event()
    controller.write(lambda tx: go.wait(60))
    try:
        first = asyncio.create_task(send(controller, "a"))
        await asyncio.sleep(0)
        address._actor.tell("no message that it knows")
        assert await refusal_of(first) == "unavailable"
        await eventually(lambda: address.alive)
        second = asyncio.create_task(send(controller, "b"))
        await asyncio.sleep(0)
    finally:
        go.set()
    assert (await second).id == "operator-2"
    assert (await send(controller, "a")).id == "operator-1"


async def test_a_peer_actor_that_dies_in_an_attempt_is_replaced_and_the_doubt_is_kept(controller):
    tries = []

    class Courier:
        async def deliver(self, outgoing):
            tries.append(outgoing.uid)
            if len(tries) == 1:
                await asyncio.Future()
            return PeerAttempt("refused", "No.")

    def federate(tx):
        hub.set_address(tx, "https://hub.example", 443, chosen=True)
        peers.switch(tx, THE_OWNER, Switch(True))
        peers.add(tx, THE_OWNER, PEER)

    await controller.write(federate)
    await controller.start_peer(PEER, Courier())
    sent = await send(controller, "a", "ada@peer.example")
    await eventually(lambda: tries)
    assert await refusal_of(controller.directory[f"peer {PEER}"].ask(ActorMessage())) == "unavailable"
    await eventually(lambda: state_of(controller, sent) == "failed")
    assert tries == [tries[0]] * 2  # the same activity, which a peer stores once
    assert "may have arrived" in deliveries.find(controller.db, THE_OWNER, sent.deliveries[0].id)["detail"]


async def test_a_supervisor_that_dies_fails_its_work_ends_every_actor_and_says_so(controller):
    async def endless(tasks):
        await tasks.sleep(600)

    await send(controller, "a")
    others = list(controller.directory.values())
    running = controller.run_exclusive("an archival", endless)
    controller._supervisor.tell(ActorMessage())
    assert await refusal_of(running) == "unavailable"
    await eventually(controller.failed.is_set)
    assert not controller.supervised and not any(address.alive for address in others)
    assert await refusal_of(send(controller, "b")) == "unavailable"
    assert hub.facts(controller.db)["messages"] == 1
