"""An actor that fails just as it is retired."""

import asyncio
import threading

import pytest

from runbus.actors.base import Actor, ActorMessage, Address, LoopTasks
from runbus.actors.supervisor import Ensure, Retire, RunExclusive, Supervisor
from support.waiting import until


class Lingering(Actor):
    """Any message ends it. It gives up what it holds only once `go` is set."""

    def __init__(self, address, died, releasing, go):
        super().__init__(address, died)
        self._releasing, self._go = releasing, go

    def release(self):
        self._releasing.set()
        self._go.wait(30)


@pytest.fixture
async def supervisor():
    address = Address("supervisor")
    address.occupy(Supervisor.start(address, lambda: None, {}, LoopTasks(asyncio.get_running_loop())))
    yield address
    await asyncio.to_thread(address.stop)


def test_a_stop_waits_until_a_failing_actor_has_released_what_it_holds():
    address, releasing, go = Address("a"), threading.Event(), threading.Event()
    address.occupy(Lingering.start(address, lambda: None, releasing, go))
    address.tell(ActorMessage())
    releasing.wait()
    threading.Timer(0.1, go.set).start()
    address.stop()
    assert not address.alive


async def test_late_news_of_a_death_puts_no_second_actor_at_an_address(supervisor):
    deaths, done = [], threading.Event()
    done.set()

    class SlowToReport(Lingering):
        def __init__(self, address, died):
            deaths.append(died)
            super().__init__(address, lambda: None, done, done)

    first = await supervisor.ask(Ensure("a", SlowToReport))
    first.tell(ActorMessage())
    until(lambda: not first.alive)
    await supervisor.ask(Retire("a"))
    await supervisor.ask(Ensure("a", SlowToReport))
    deaths[0]()

    async def outlast_the_first_pause(tasks):
        await tasks.sleep(0.1)

    await supervisor.ask(RunExclusive("pause", outlast_the_first_pause))
    assert len(deaths) == 2
