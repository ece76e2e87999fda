"""The real controller and its nodes on one thread, with a clock and an order of events that a seed decides.

Only what makes a run unrepeatable is replaced: threads, time, chance, the network and agents' processes.
One step is a turn of the event loop, one message of one actor, or one frame on one wire.
"""

import asyncio
import os
import random
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
from loguru import logger

from runbus.actors.base import Actor, ActorMessage, Address
from runbus.actors.link import Route
from runbus.actors.signals import Signals
from runbus.rules.link.wire import AgentResponse
from runbus.rules.refusal import Refusal
from runbus.services.controller import Controller
from runbus.store.db import statedir
from runbus.transport.ssh.link import PipeLink

from .machine import Disk, Machine

_EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
_MOST_STEPS = 20_000


class _Loop(asyncio.BaseEventLoop):
    def __init__(self, world):
        super().__init__()
        self.time = lambda: world.now
        self._selector = SimpleNamespace(select=lambda timeout: [])
        self._process_events = self._write_to_self = lambda *_: None

    def run_in_executor(self, executor, function, *arguments):
        done = self.create_future()
        try:
            done.set_result(
                executor.submit(function, *arguments).result() if executor else function(*arguments)
            )
        except Exception as error:
            done.set_exception(error)
        return done

    def is_due(self):
        return self._ready or (self._scheduled and self._scheduled[0].when() <= self.time())

    def turn(self):
        self.stop()
        self.run_forever()


class _OrderedSignals(Signals):
    """Tells listeners in the order that they came, where the real one's order depends on addresses."""

    def __init__(self):
        super().__init__()
        self._rank = {}

    def listen(self, topic, listener, **options):
        self._rank.setdefault(listener, len(self._rank))
        super().listen(topic, listener, **options)

    def publish(self, topics):
        listeners = {each for topic in topics for each in self._listeners.get(topic, ())}
        for listener in sorted(listeners, key=self._rank.get):
            listener()


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        statedir.migrate(Path(folder, "db"))
        return Path(folder, "db").read_bytes()


class World:
    """`deaths` holds the errors that ended actors, other than those that `kill` caused."""

    def __init__(self, folder, seed, limits):
        self.folder, self.limits = folder, limits
        self.random = random.Random(seed)
        self.now = 0.0
        self.steps = 0
        self.deaths, self.actors, self.flows = [], [], {}
        self.disk = Disk()
        self.machines = {name: Machine(folder / name, self.disk) for name in ("local", "far")}
        self.path = folder / "db"
        self.path.write_bytes(_empty_database())
        self.controller = self.loop = None

    def boot(self):
        self.loop = _Loop(self)
        self.controller = self.finish(self.start_controller(self.path))

    async def start_controller(self, path):
        controller = Controller(path, self.limits, self, _answer_nothing)
        await controller.start(str(self.folder / "local"), lambda: None)
        controller.connect_nodes()
        return controller

    def add_far_node(self):
        route = msgspec.json.encode(Route("far", node_dir=str(self.folder / "far"))).decode()
        add = "INSERT INTO node (name, route, state) VALUES ('far', ?, 'connecting')"
        self.finish(self.write(lambda tx: tx.connection.execute(add, [route]).close()))
        self.crash()
        self.boot()

    async def write(self, work):
        return await self.controller.write(work)

    async def dial(self, route):
        wire = self.machines[Path(route.node_dir).name].accept()
        return PipeLink(wire, wire.hang_up, None, {}, None)

    # Moving on

    def begin(self, request):
        return self.loop.create_task(request)

    def finish(self, request):
        """Run until this request has its outcome."""
        task = self.begin(request)
        for _ in range(_MOST_STEPS):
            if task.done():
                return task.result()
            if not self.step():
                self.wait(1)
        raise AssertionError("a request hangs")

    def step(self):
        choices = [partial(self._deliver, each) for each in self.actors if not each.actor_inbox.empty()]
        if self.loop.is_due():
            choices.append(self.loop.turn)
        for machine in self.machines.values():
            choices += machine.choices(self.loop)
        if choices:
            self.steps += 1
            self.random.choice(choices)()
        return bool(choices)

    def run(self, steps):
        """Returns whether there is more to do."""
        return all(self.step() for _ in range(steps))

    def wait(self, seconds):
        self.now += seconds
        for machine in self.machines.values():
            machine.rescan()

    def settle(self, pauses=(1, 2, 25, 25)):
        """Run until nothing is left to do, although every back-off has had time to end."""
        for seconds in (0, *pauses):
            if seconds:
                self.wait(seconds)
            assert not self.run(_MOST_STEPS), "the work never ends"

    # Faults

    def crash(self):
        """The controller is gone at once. Nothing that is queued anywhere in it runs."""
        actors, self.actors = self.actors, []
        for actor in actors:
            actor.actor_stopped.set()
        for machine in self.machines.values():
            machine.forget_controller()
        while self.flows:
            self.flows.popitem()[0].close()
        while (tasks := asyncio.all_tasks(self.loop)) or self.loop._ready:
            for task in tasks:
                task.cancel()
            self.loop.turn()
        for actor in actors:
            if actor.address.name == "store":
                actor.release()
        self.loop.close()
        self.controller._pool.shutdown()
        self.controller.db.close()

    def kill(self, name):
        """No actor knows a bare `ActorMessage`, so this ends it once it has dealt with what came before."""
        self.controller.directory[name].tell(ActorMessage())

    # Actors, without their threads

    def _start_actor(self, kind, *arguments):
        self.actors.append(kind(*arguments))
        return self.actors[-1].actor_ref

    def _stop_actor(self, address):
        for actor in [each for each in self.actors if each.address is address]:
            while actor in self.actors and not actor.actor_inbox.empty():
                self._deliver(actor)
            if actor in self.actors:
                self._bury(actor).on_stop()

    def _deliver(self, actor):
        try:
            actor.on_receive(actor.actor_inbox.get().message)
        except Exception as error:
            if not _is_kill(error):
                self.deaths.append(error)
            self._bury(actor).on_failure(None, None, None)

    def _bury(self, actor):
        self.actors.remove(actor)
        actor.actor_stopped.set()
        return actor


def _is_kill(error):
    if isinstance(error, NotImplementedError):
        return type(error.args[0]) is ActorMessage
    return isinstance(error, AssertionError) and not error.args  # how the store meets one


async def _answer_nothing(caller, request):
    return AgentResponse(request.id, 404, Refusal("not-found", "There is no API here.").document())


@contextmanager
def simulated(seed, limits):
    """A running controller with the nodes `local` and `far`."""
    folder = Path(tempfile.mkdtemp(prefix="world-", dir="/dev/shm" if os.path.isdir("/dev/shm") else None))
    world, chance, step = World(folder, seed, limits), random.Random(seed), Actor._step
    clock = SimpleNamespace(monotonic=lambda: world.now, time_ns=lambda: int(world.now * 1e9))

    def noting_step(actor, flow, reply):
        world.flows[flow] = None  # so that a crash ends it, and not the garbage collector
        step(actor, flow, reply)

    replacements = {
        "os.urandom": chance.randbytes,
        "secrets.token_bytes": chance.randbytes,
        "runbus.store.roster.name_pool.random": chance,
        "runbus.rules.backoff.random": chance,
        "runbus.node.adapters.bridge.time": clock,
        "runbus.node.greeting.time": SimpleNamespace(sleep=lambda seconds: world.run(20)),
        "runbus.node.watcher.time": SimpleNamespace(monotonic=lambda: 0),  # `Wire.rescan` ends its watches
        "runbus.actors.base.time": clock,
        "runbus.actors.node.time": clock,
        "runbus.actors.supervisor.time": clock,
        "runbus.agent.mailbox.spool_mailbox.time": clock,
        "runbus.agent.mailbox.spool_mailbox._VERDICT_SECONDS": 0,
        "runbus.store.db.sql.datetime": SimpleNamespace(now=lambda _: _EPOCH + timedelta(seconds=world.now)),
        "runbus.services.controller.Signals": _OrderedSignals,
    }
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        stack.callback(logger.enable, "runbus")
        logger.disable("runbus")
        for target, replacement in (replacements | world.disk.replacements()).items():
            stack.enter_context(patch(target, replacement))
        stack.enter_context(patch.object(Actor, "start", classmethod(world._start_actor)))
        stack.enter_context(patch.object(Actor, "_step", noting_step))
        stack.enter_context(patch.object(Address, "stop", lambda address: world._stop_actor(address)))
        for machine in world.machines.values():
            stack.callback(machine.reboot)
        world.boot()
        stack.callback(world.crash)
        world.add_far_node()
        yield world
