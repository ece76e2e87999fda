"""The hub's clock jumps, and comes back."""

from datetime import timedelta
from unittest.mock import patch

import pytest
from guarantees import world as simulation

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.node.layout import Spool
from runbus.rules.authority import THE_OWNER
from runbus.rules.limits import Limits
from runbus.rules.requests import NewLaunch, NewRun
from runbus.services import lifecycle
from runbus.store.agents import launches
from runbus.store.db import hub
from support.hub import note


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_outbox_that_a_jump_of_the_clock_held_moves_once_the_clock_is_back():
    with simulation.simulated(0, Limits()) as world:
        controller = world.controller
        run = world.finish(controller.create_run(THE_OWNER, NewRun("work"))).id
        launch = NewLaunch("far", ["true"], headless=True)
        agent = world.finish(lifecycle.launch(controller, THE_OWNER, run, "key", launch)).name
        with patch.object(simulation, "_EPOCH", simulation._EPOCH + timedelta(days=3650)):
            SpoolMailbox(Spool.of(world.machines["far"].home, agent).path).send(note("late", "operator"))
            world.settle()
            assert "expired" in launches.find(controller.db, agent)["waiting"]
        world.settle()
        assert (hub.facts(controller.db)["messages"], launches.find(controller.db, agent)["waiting"]) == (
            1,
            None,
        )
