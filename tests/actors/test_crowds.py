"""Many senders at one run."""

import asyncio
import threading

import pytest

from runbus.actors import base
from runbus.actors import run as run_actor
from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import new_key
from runbus.rules.requests import NewRun
from support.hub import note


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch. The first stays at the store until `go` is set."""

    def noted(run, ledger, messages, tx):
        noted.sizes.append(len(messages))
        assert noted.go.wait(30)
        return apply(run, ledger, messages, tx)

    apply, noted.sizes, noted.go = run_actor._apply, [], threading.Event()
    monkeypatch.setattr(run_actor, "_apply", noted)
    monkeypatch.setattr(base, "_CROWD_SECONDS", 600)
    return noted


async def test_in_a_crowd_a_senders_next_send_joins_those_that_waited(controller, batches):
    run = (await controller.create_run(THE_OWNER, NewRun("work"))).id

    async def send(times):
        for _ in range(times):
            await controller.send(THE_OWNER, run, new_key(), note("t", "operator"), None)

    senders = asyncio.gather(send(2), *(send(1) for _ in range(9)))
    await asyncio.sleep(0)
    batches.go.set()
    await senders
    assert batches.sizes == [1, 10]


async def test_a_lone_sender_is_never_held_back(controller, monkeypatch):
    monkeypatch.setattr(run_actor, "_GATHER_SECONDS", 600)
    run = (await controller.create_run(THE_OWNER, NewRun("work"))).id
    async with asyncio.timeout(30):
        for _ in range(10):
            sent = await controller.send(THE_OWNER, run, new_key(), note("t", "operator"), None)
    assert sent.id == "operator-10"
