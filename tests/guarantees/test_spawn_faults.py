"""Whatever step of a spawn a fault hits, its repeat finds one agent, started once, with its variables."""

import json
from pathlib import Path

import pytest
from guarantees.machine import is_running
from guarantees.world import simulated

from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.authority import THE_OWNER, Caller
from runbus.rules.limits import Limits
from runbus.rules.requests import NewLaunch, NewRun
from runbus.rules.work.templates import NewSpawn, Template
from runbus.services import lifecycle, spawns, templates
from runbus.store.agents import children, launches
from runbus.store.db.results import Once
from support.hub import refused


def crash(world):
    world.crash()
    world.boot()


def cut(world):
    for wire in world.machines["far"].wires:
        wire.cut(world.loop)


def kill_node_actor(world):
    world.kill("node far")


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("fault", [crash, cut, kill_node_actor])
def test_a_spawn_that_is_cut_short_at_any_step_happens_once(fault):
    with simulated(1, Limits()) as world:
        run = world.finish(world.controller.create_run(THE_OWNER, NewRun("team"))).id
        worker = Template(NewLaunch(command=["true"], headless=True, env={"KEY": "value"}), ["far"])
        world.finish(templates.put(world.controller, THE_OWNER, run, {"worker": worker}))
        request = NewLaunch("local", ["true"], headless=True, may_launch={"worker": 50})
        lead = world.finish(lifecycle.launch(world.controller, THE_OWNER, run, "lead", request)).name

        def spawn(key):
            caller = Caller(lead, "launched", run=run)
            return spawns.spawn(world.controller, caller, NewSpawn("worker"), Once(lead, key, b"same"))

        states = set()
        for number, steps in enumerate(range(0, 32, 3), 1):
            first = world.begin(spawn(f"key-{steps}"))
            first.add_done_callback(lambda task: task.cancelled() or task.exception())
            world.run(steps)
            stored = children.of_run(world.controller.db, run)
            states.add(next((row["state"] for row in stored if row["label"] == f"worker-{number}"), None))
            fault(world)
            world.settle()
            child = world.finish(spawn(f"key-{steps}"))
            world.settle()

            spool = Spool.of(world.machines["far"].home, child.name)
            launch = launches.find(world.controller.db, child.name)
            assert len(children.of_run(world.controller.db, run)) == number
            assert (launch["state"], launch["attempt"], is_running(spool)) == ("ready", 1, True)
            assert json.loads(Path(LaunchFolder(spool).env).read_text()) == {"KEY": "value"}
        assert states == {None, "starting", "ready"}, "the faults did not span the spawn"


def test_values_leave_a_node_that_was_down_when_their_run_closed():
    with simulated(1, Limits()) as world:
        controller, far = world.controller, world.machines["far"]
        run = world.finish(controller.create_run(THE_OWNER, NewRun("team"))).id

        def put(program):
            worker = Template(NewLaunch(command=[program], env={"KEY": "value"}), ["far", "local"])
            world.finish(templates.put(controller, THE_OWNER, run, {"worker": worker}))

        def holders():
            return [name for name, it in world.machines.items() if any(Path(it.home).glob("templates/*"))]

        put("true")
        far.reachable = False
        cut(world)
        world.settle()
        put("true")
        assert refused(put, "false").code == "node-down"

        removing = world.begin(templates.remove_left_over(controller))
        world.finish(controller.close_run(THE_OWNER, run))
        world.settle()
        assert holders() == ["far"]
        far.reachable = True
        world.settle()
        assert holders() == []
        removing.cancel()
