"""Each model call counts once, within bounds, and an unknown price stays unknown."""

import pytest

from runbus.rules.authority import THE_OWNER
from runbus.rules.link.reports import CallUsage
from runbus.rules.work.usage import ChangeCaps
from runbus.store.db.sql import timestamp
from runbus.store.runs import runs, usage
from runbus.store.views import concerns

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


def test_totals_say_whom_they_leave_out(store):
    priced, mixed, silent = store.agent("priced"), store.agent("mixed"), store.agent("silent")
    record(store, priced, "1", CallUsage("m", 10, 0, cost=0.1))
    record(store, priced, "2", CallUsage("m", 10, 0, cost=0.2))
    record(store, mixed, "3", CallUsage("m", 10, 0, cost=1))
    record(store, mixed, "4", CallUsage("m", 10, 0))
    rows = [(it.label, it.input, it.cost, it.unpriced_calls) for it in usage.by_model(store.tx, store.run)]
    assert rows == [("mixed", 20, 1, 1), ("priced", 20, 0.3, 0)]
    total = usage.of_run(store.tx, runs.by_id(store.tx, store.run))
    assert (total.cost, total.unpriced, total.unmeasured) == (1.3, [mixed.name], [silent.name])
    assert "no usage: silent." in total.caveat and "no known price, by mixed." in total.caveat


def test_what_a_node_says_is_bounded(store):
    agent = store.agent()
    record(store, agent, "\ud800" * 10**6, CallUsage("\x1b\ud800" * 10**6, 10**30, -5))
    for number in range(100):
        record(store, agent, str(number), CallUsage(f"model {number}", 1, 0))
    rows = usage.by_model(store.tx, store.run)
    assert spent(store) == (usage.MOST_TOKENS + 100, None) and len(rows) == usage.MOST_MODELS + 1
    assert "?" * usage.LONGEST_MODEL in [it.model for it in rows]


def test_old_calls_leave_the_window_and_then_the_table_but_not_the_totals(store, monkeypatch):
    monkeypatch.setattr(usage, "CALLS_KEPT", 3)
    agent = store.agent()
    for hours in (4, 3, 2, 1):
        record(store, agent, str(hours), CallUsage("m", hours, 0), ago=3600 * hours)
    windows = timestamp(-9000), timestamp(-86400), None
    assert [usage.by_model(store.tx, store.run, since)[0].input for since in windows] == [3, 6, 10]


def test_a_cap_warns_at_four_fifths_and_offers_a_higher_one(store):
    def warnings():
        found = concerns.survey_hub(store.tx, store.tx.limits).found
        return {key.subject: " ".join(text) for key, text in found.items() if key.kind == "usage"}

    agent = store.agent()
    runs.change_caps(store.tx, THE_OWNER, store.run, ChangeCaps(max_cost=3))
    record(store, agent, "1", CallUsage("m", 10, 0, cost=2.3))
    assert warnings() == {}
    record(store, agent, "2", CallUsage("unheard-of", 10, 0))
    assert "--max-tokens N" in warnings()["unpriced"]
    record(store, agent, "3", CallUsage("m", 10, 0, cost=0.1))
    assert "an estimated $2.40 of $3.00. The cost leaves out" in warnings()["near"]
    record(store, agent, "4", CallUsage("m", 10, 0, cost=0.6))
    assert [*warnings()] == ["reached"] and "`runbus run cap work --max-cost 8`" in warnings()["reached"]
    runs.change_caps(store.tx, THE_OWNER, store.run, ChangeCaps(remove=True))
    assert warnings() == {}
