"""The tables of states."""

from graphlib import TopologicalSorter
from typing import get_args

from runbus.rules.states import AGENT_MOVES, DELIVERY_MOVES, MEANINGS, RESOLVED, AgentState, DeliveryState


def test_every_state_is_in_its_tables():
    assert set(DELIVERY_MOVES) == set(MEANINGS) == set(get_args(DeliveryState))
    assert set(AGENT_MOVES) == set(get_args(AgentState))
    for table in (DELIVERY_MOVES, AGENT_MOVES):
        assert {state for moves in table.values() for state in moves} <= set(table)


def test_a_receipt_has_one_way_back_and_five_ends():
    forwards = {state: set(moves) for state, moves in DELIVERY_MOVES.items()}
    forwards["host-uncertain"].remove("host-stored")
    TopologicalSorter(forwards).prepare()  # raises if there is a cycle
    assert set(RESOLVED) == {"session-included", "tool-read", "failed", "cancelled", "delivered"}
    assert set(DELIVERY_MOVES) - set(RESOLVED) == {
        *("host-stored", "host-uncertain", "node-stored", "uncertain", "adapter-submitted", "queued")
    }


def test_neither_a_read_nor_a_cancel_changes_submitted_mail():
    for state in ("uncertain", "adapter-submitted"):
        assert not {"tool-read", "cancelled"} & set(DELIVERY_MOVES[state])


def test_an_agent_is_stopped_only_by_way_of_stopping():
    assert [state for state, moves in AGENT_MOVES.items() if "stopped" in moves] == ["stopping"]
    assert AGENT_MOVES["stopped"] == AGENT_MOVES["lost"] == ()
