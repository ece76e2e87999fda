"""Faults that come of copies: a hub that is put back or run twice, and a spool that is put back."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress

from guarantees.driver import SEEN
from guarantees.machine import Killed, is_running

from runbus.rules.authority import THE_OWNER
from runbus.rules.refusal import Refusal
from runbus.store.roster import nodes
from support.hub import note


def start_a_twin(driver, work):
    """A copy starts while the original is connected. It need not be behind to be refused."""
    world = driver.world
    path = _copy_the_hub(driver, work)
    driver.mend()
    twin = world.finish(_unreachable(world, path))
    _try_the_nodes(driver, twin, list(world.machines))
    world.finish(twin.stop())
    assert {node.state for node in nodes.every(world.controller.db)} == {"connected"}
    SEEN["twin controllers"] += 1


def put_back_the_hub(driver, work):
    """The copy runs in place of the original, and reaches the nodes that hold mail it does not know."""
    world, ledger = driver.world, driver.ledger
    known = {(copy["name"], copy["recipient"]) for copy in ledger.copies()} | ledger.on_node
    path = _copy_the_hub(driver, work)
    driver.check()
    ahead = {ledger.parties[name].machine for _, name in ledger.on_node - known}
    world.crash()
    driver.hear_answers()
    original, world.path = world.path, path
    for machine in world.machines.values():
        machine.reachable = False
    world.boot()
    _try_the_nodes(driver, world.controller, [name for name, each in world.machines.items() if each in ahead])
    world.crash()
    world.path = original
    for machine in world.machines.values():
        machine.reachable = True
    world.boot()
    SEEN["hubs put back"] += 1
    SEEN["nodes ahead of a hub that was put back"] += len(ahead)


def put_back_a_spool(driver, fault):
    """The hub has heard all that the newer spool had to say, so all of that must come back."""
    world, ledger = driver.world, driver.ledger
    agent, saved = driver.pick(lambda each: each.machine), world.folder / f"spool-{world.steps}"
    spool = agent.spool
    if saved.exists() or not os.path.exists(spool.path):
        return
    shutil.copytree(spool.path, saved, ignore=lambda folder, names: names if folder == spool.bells else [])
    for _ in range(3):
        driver.submit(driver.letter(ledger.parties["operator"], True, lambda each: each is agent))
        driver.move_on()
        if agent.runtime:
            driver.step_bridge(agent)
    if driver.random.random() < 0.5:
        driver.read_all(agent.machine)
    driver.mend()
    if agent.runtime:
        driver.step_bridge(agent)
        world.settle(pauses=[1])
    driver.check()
    if agent.name in ledger.stopped:
        return
    ledger.put_back.add(agent.name)
    ledger.set_back.update(copy["id"] for copy in ledger.copies() if copy["recipient"] == agent.name)
    if fault != "overlaid":
        shutil.copytree(spool.outbox, saved / "outbox", dirs_exist_ok=True)  # what waits is nowhere else
        shutil.rmtree(spool.path)
    shutil.copytree(saved, spool.path, dirs_exist_ok=True)
    if agent.runtime and agent.runtime.bridge and is_running(spool):  # a bridge ends with its agent
        with suppress(Killed):
            agent.runtime.step(spool)
    if fault == "helper killed":
        agent.machine.trap = driver.random.randrange(5, 40), _kill
    world.wait(2)
    world.run(driver.random.randrange(60))
    if fault == "crash":
        world.crash()
        driver.hear_answers()
        world.boot()
    world.settle(pauses=[1])
    driver.mend()
    SEEN["spools put back"] += 1


def _kill(wire):
    raise Killed


def _copy_the_hub(driver, work):
    """Taken while the controller runs. The original then goes on for a while."""
    path = driver.world.folder / f"copy-{driver.random.randbytes(4).hex()}"
    with closing(sqlite3.connect(path)) as copy:
        driver.ledger.db.backup(copy)
    for _ in range(work):
        driver.move_on()
    return path


async def _unreachable(world, path):
    for machine in world.machines.values():
        machine.reachable = False
    return await world.start_controller(path)


async def _outrun(controller):
    leap = "UPDATE sqlite_sequence SET seq = seq + 1000000 WHERE name = 'event'"
    await controller.write(lambda tx: tx.connection.execute(leap).close())


def _try_the_nodes(driver, controller, names):
    """The copy takes new mail and outruns the original's counters. Only then can it reach these nodes."""
    world = driver.world
    for name, agent in driver.ledger.agents().items():
        with suppress(Refusal):
            world.finish(controller.send(THE_OWNER, agent["run"], name, note("stray", name), None))
    world.finish(_outrun(controller))
    world.settle(pauses=[])
    before = _helpers(world)
    for name in names:
        world.machines[name].reachable = True
    world.settle(pauses=[1, 5, 20])
    assert [nodes.find(controller.db, name)["state"] for name in names] == ["diverged"] * len(names)
    assert _helpers(world) == before, "a copy of the hub fenced out the original"
    for machine in world.machines.values():
        for mail in machine.folder.glob("*/*/spools/*/inbox/*"):
            assert b"stray" not in mail.read_bytes(), "a copy of the hub sent mail"


def _helpers(world):
    return sorted(world.folder.glob("*/*/*/staging/*"))
