"""Approval requests in the store: their bounds, their ends, and answers whose outcome was lost."""

from functools import partial

import pytest

from runbus.rules.authority import THE_OWNER
from runbus.rules.limits import Limits
from runbus.rules.link.reports import Prompt, PromptClosed
from runbus.rules.work.approvals import NewDecision
from runbus.store.agents import approvals, decisions, launches
from runbus.store.roster import members, nodes
from runbus.store.views import concerns, events
from support.hub import refused


@pytest.fixture
def scout(store):
    nodes.set_state(store.tx, "local", "connected", None)
    agent = store.agent("scout")
    members.move(store.tx, store.run, agent.name, "ready")
    return agent


def ask(store, agent, prompt="p"):
    approvals.opened(store.tx, store.run, agent.name, Prompt(prompt, "Bash", "make"), store.tx.now)
    found = store.tx.connection.execute("SELECT id FROM approval ORDER BY position DESC")
    return found.fetchone()[0]


def answer(store, request, allow):
    return decisions.begin(store.tx, THE_OWNER, request, None, NewDecision(allow))


@pytest.mark.parametrize("state", ["exited", "stopping", "lost"])
def test_a_request_ends_with_its_agent_even_if_it_is_reported_late(store, scout, state):
    early, others = ask(store, scout), ask(store, store.agent())
    members.move(store.tx, store.run, scout.name, state)
    for request in (early, ask(store, scout, "late")):
        assert "It ended because its agent" in refused(answer, store, request, True).message
    assert [each.id for each in approvals.waiting(store.tx)] == [others]


def test_a_request_ends_with_the_attempt_that_asked(store, scout):
    request = ask(store, scout)
    store.tx.connection.execute("UPDATE launch SET attempt = attempt + 1")
    assert "started again" in approvals.get(store.tx, request).summary


def test_an_agents_requests_are_bounded_and_count_once(store, scout):
    for number in range(approvals.MOST_KEPT + 5):
        last = ask(store, scout, str(number))
    assert ask(store, scout, str(number)) == last
    assert len(waiting := approvals.waiting(store.tx)) == approvals.MOST_OPEN and waiting[-1].id == last
    assert store.tx.connection.execute("SELECT count(*) FROM approval").fetchone()[0] == approvals.MOST_KEPT


@pytest.mark.parametrize("turn_down", [partial(decisions.finish, taken=False), decisions.not_delivered])
@pytest.mark.parametrize("report_first", [True, False])
def test_the_runtimes_report_proves_an_answer_whose_reply_was_lost(store, scout, report_first, turn_down):
    request = ask(store, scout)
    lost, second = answer(store, request, True), answer(store, request, False)
    steps = [
        lambda: approvals.closed(store.tx, store.run, scout.name, PromptClosed("p", "taken")),
        lambda: turn_down(store.tx, request, second),
    ]
    first, last = steps if report_first else steps[::-1]
    first()
    assert decisions.result(store.tx, request, lost).outcome == "unknown"
    last()
    assert decisions.result(store.tx, request, lost).outcome == "taken"
    assert "allowed by operator" in refused(decisions.result, store.tx, request, second).message


def test_no_answer_is_stored_while_the_node_is_down(store, scout):
    request = ask(store, scout)
    nodes.set_state(store.tx, "local", "unreachable", "cut")
    assert refused(answer, store, request, True).code == "node-down"
    assert approvals.get(store.tx, request).decisions == []


def test_agents_neither_see_requests_nor_close_those_of_others(store, scout):
    request = ask(store, scout)
    approvals.closed(store.tx, store.run, store.agent().name, PromptClosed("p", "taken"))
    assert approvals.get(store.tx, request).state == "open"
    for caller, count in ((scout, 0), (THE_OWNER, 1)):
        assert [each.kind for each in events.page(store.tx, caller, None, 0)[0]].count("approval") == count


def test_presence_is_a_concern_only_where_no_request_explains_it(store, scout):
    def remedies():
        return [each.remedy for each in concerns.every(store.tx, Limits()) if each.kind == "approval"]

    members.set_runtime(store.tx, launches.find(store.tx, scout.name), True, "approval")
    assert remedies() == [f"Answer it in `runbus agent terminal {scout.name}`."]
    request = ask(store, scout)
    assert remedies() == [f"See `runbus approvals {request}`."]
    approvals.closed(store.tx, store.run, scout.name, PromptClosed("p", "elsewhere"))
    assert remedies() == []
    store.tx.connection.execute("UPDATE approval SET settled = '2020-01-01T00:00:00.000+00:00'")
    assert len(remedies()) == 1
