"""Whether a parked agent is told to go on."""

from runbus.rules.authority import THE_OWNER
from runbus.rules.link.reports import TurnReport
from runbus.rules.link.wire import ProcessState
from runbus.store.agents import launches, turns
from runbus.store.db.sql import timestamp


def test_a_turn_that_ends_before_the_node_parks_it_is_continued_only_if_it_was_cut_short(store):
    for outcome, go_on in (("completed", None), ("interrupted", "operator"), ("failed", "operator")):
        name, tx = store.agent().name, store.tx
        turns.record(tx, store.run, name, TurnReport("started"), timestamp())
        launches.park(tx, THE_OWNER, name)
        turns.record(tx, store.run, name, TurnReport(outcome), timestamp())
        launches.observe(tx, name, ProcessState(1, "exited", 0))
        assert launches.find(tx, name)["go_on"] == go_on
