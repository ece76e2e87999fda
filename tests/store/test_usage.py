"""Each model call counts once, within bounds, and an unknown price stays unknown."""

import pytest

from runbus.rules.link.reports import CallUsage
from runbus.store.db.sql import timestamp
from runbus.store.runs import runs, usage

SONNET = "claude-sonnet-4-5"


def record(store, agent, key, call, ago=0):
    usage.record(store.tx, agent.run, agent.name, key, call, timestamp(-ago))


def spent(store):
    run = runs.by_id(store.tx, store.run)
    return run["tokens"], run["cost"]


def on_node(store, node):
    agent = store.agent()
    store.tx.connection.execute("UPDATE launch SET node = ? WHERE name = ?", [node, agent.name])
    return agent


def test_a_call_counts_once_through_repeats_and_forks(store):
    first, fork, far_fork = on_node(store, "a"), on_node(store, "a"), on_node(store, "b")
    for agent in (first, first, fork, far_fork):
        record(store, agent, "call", CallUsage("m", 1, 20, 300, 4000))
    record(store, fork, "call", CallUsage("m", 1, 21, 300, 4000))
    assert spent(store) == (4321, None)


def test_a_node_that_guesses_a_key_does_not_hide_the_call(store):
    record(store, on_node(store, "b"), "call", CallUsage("m", 1, 0))
    record(store, on_node(store, "a"), "call", CallUsage("m", 5000, 0))
    assert spent(store) == (5001, None)


@pytest.mark.parametrize(
    ("model", "own", "cost"),
    [
        (SONNET, None, 0.003 + 0.015 + 0.0003 + 0.00375),
        (f"anthropic/{SONNET}", 0.0, 0.003 + 0.015 + 0.0003 + 0.00375),
        (SONNET, 0.5, 0.5),
        (f"my-own-server/{SONNET}", None, None),
        *(("unheard-of", own, None) for own in (None, 0.0, -1.0, 1e30, float("nan"))),
    ],
)
def test_cost_is_the_runtimes_or_the_tables_or_unknown(store, model, own, cost):
    record(store, store.agent(), "call", CallUsage(model, 1000, 1000, 1000, 1000, own))
    assert spent(store) == (4000, pytest.approx(cost))
