"""The exchange's state machine, with no store, thread or socket."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from runbus.actors.exchange import MOST_REPEATS, ExchangeMachine
from runbus.rules.link.wire import (
    BATCH,
    AgentResponse,
    DeliveryReport,
    Exchanged,
    Item,
    ProcessState,
    Verdict,
)
from runbus.rules.refusal import Refusal
from runbus.store.agents.exchanges import Offer
from runbus.store.sending.admission import Published

LINK = object()
READY = {
    **dict.fromkeys(("detail", "presence", "origin", "waiting")),
    "name": "ada",
    "state": "ready",
    "started": 1,
    "attempt": 1,
    "paused": False,
    "stamp": 0,
    "parking": None,
}
STOPPING = READY | {"state": "stopping"}
NOTHING = Offer([], {}, {}, {})
MAIL = replace(NOTHING, store=[SimpleNamespace(id="bob-1")])
STORED, READ = DeliveryReport("bob-1", "node-stored"), DeliveryReport("bob-1", "tool-read")
ITEM = Item("a", "0" * 64, "")
QUIET = Exchanged([], [], [], [], ProcessState(1, "ready"), False)


def begun(launch=READY, offer=NOTHING):
    machine = ExchangeMachine()
    assert machine.begin(LINK)
    machine.committed(launch, offer)
    return machine


def exchange(machine, **news):
    request = machine.request()
    machine.replied(replace(QUIET, **news))
    return request


def fail(machine, code):
    machine.failed(Refusal(code, "No."))
    return machine.state


def idle():
    machine = begun()
    exchange(machine)
    machine.committed(READY, NOTHING)
    assert machine.state == "idle"
    return machine


def sealed():
    machine = begun(STOPPING)
    machine.done()
    exchange(machine)
    machine.stop_answered()
    machine.committed(STOPPING, NOTHING)
    assert machine.state == "sealing"
    machine.done()
    machine.committed(STOPPING, NOTHING)
    return machine


def test_one_message_in_takes_two_commits_and_one_exchange():
    machine = begun(offer=MAIL)
    assert exchange(machine, holds=[STORED]).store == MAIL.store
    assert machine.state == "gathering"
    machine.done()
    machine.committed(READY, NOTHING)
    assert machine.state == "idle" and not machine.begin(LINK)


def test_mail_does_not_wait_to_gather_when_a_full_batch_is_ready():
    machine = begun(offer=replace(MAIL, more=True))
    exchange(machine, holds=[STORED])
    assert machine.state == "committing"


def test_a_verdict_goes_to_the_node_in_the_next_exchange_and_only_once():
    machine, verdict = begun(), Verdict(ITEM.id, ITEM.digest)
    exchange(machine, outbox=[ITEM])
    assert machine.state == "publishing"
    machine.published(Published([verdict]))
    machine.committed(READY, NOTHING)
    assert exchange(machine, more=True).verdicts == [verdict]
    machine.committed(READY, NOTHING)
    assert machine.request().verdicts == []


@pytest.mark.parametrize("commits", [True, False])
def test_a_receipt_is_acknowledged_only_after_its_commit(commits):
    machine = begun()
    exchange(machine, receipts=[READ])
    if not commits:
        assert fail(machine, "storage") == "backing-off"
        machine.done()
        assert machine.begin(LINK)
    machine.committed(READY, NOTHING)
    assert machine.request().acknowledge == ([READ] if commits else [])


def test_a_wake_during_an_exchange_brings_another_and_one_during_a_commit_a_new_round():
    machine = begun()
    machine.wake()
    exchange(machine)
    machine.committed(READY, NOTHING)
    assert machine.state == "exchanging"
    exchange(machine)
    machine.wake()
    machine.committed(READY, NOTHING)
    assert machine.state == "idle" and machine.begin(LINK)


def test_a_lost_link_ends_the_round_and_only_a_new_link_begins_one():
    machine = begun()
    assert fail(machine, "link-lost") == "idle"
    assert not machine.begin(LINK) and not machine.failures
    assert machine.begin(object())


def test_answers_beyond_one_batch_follow_in_the_next_exchange():
    machine = begun()
    for number in range(BATCH + 1):
        machine.queue_answer(AgentResponse(str(number), 200, None))
    assert len(exchange(machine).answers) == BATCH
    machine.committed(READY, NOTHING)
    assert [answer.id for answer in exchange(machine).answers] == [str(BATCH)]


@pytest.mark.parametrize(("code", "tries_again"), [("capacity", True), ("grant-expired", False)])
def test_an_outbox_that_waits_is_held_back_until_a_retry(code, tries_again):
    machine, waiting = begun(), Published([], Refusal(code, "Wait."))
    exchange(machine, outbox=[ITEM])
    machine.published(waiting)
    machine.committed(READY, NOTHING)
    if tries_again:
        assert exchange(machine, outbox=[ITEM]).waiting is None
        machine.published(waiting)
        machine.committed(READY, NOTHING)
    assert exchange(machine).waiting == "Wait."
    assert machine.outbox_waits_for(code) and machine.settlement.waiting == "Wait."
    machine.wake(retry=True)
    machine.committed(READY, MAIL)
    assert exchange(machine, holds=[STORED]).waiting is None
    assert not machine.outbox_waits_for(code)


def test_an_attempt_that_has_not_started_is_started_before_any_exchange():
    machine = begun(READY | {"attempt": 2})
    assert machine.state == "starting"
    machine.done()
    assert machine.state == "exchanging"


def test_an_exit_is_recorded_only_after_the_last_sends():
    machine, exited = begun(), ProcessState(1, "exited", 0)
    exchange(machine, outbox=[ITEM], process=exited)
    machine.published(Published([]))
    assert machine.settlement.process is None
    machine.committed(READY, NOTHING)
    exchange(machine, process=exited)
    assert machine.settlement.process == exited


def test_mail_moves_while_a_stop_is_under_way_and_a_new_link_asks_for_it_again():
    machine = begun(STOPPING)
    assert machine.state == "stopping"
    machine.done()
    exchange(machine, more=True)
    assert not machine.settlement.stopped
    machine.committed(STOPPING, NOTHING)
    assert machine.state == "exchanging"
    fail(machine, "link-lost")
    machine.begin(object())
    machine.committed(STOPPING, NOTHING)
    assert machine.state == "stopping"


@pytest.mark.parametrize(
    ("news", "stopped"), [({}, True), ({"more": True}, False), ({"receipts": [READ]}, False)]
)
def test_a_stop_finishes_once_the_spool_is_sealed_and_drained(news, stopped):
    machine = sealed()
    exchange(machine, **news)
    assert machine.settlement.stopped is stopped


def test_a_failed_exchange_does_not_keep_a_stop_from_being_recorded():
    machine = begun(STOPPING)
    machine.done()
    assert fail(machine, "no-spool") == "sealing"


def test_a_spool_that_is_behind_is_refilled_once_in_a_round_and_sealed_again():
    machine = sealed()
    assert fail(machine, "spool-behind") == "refilling"
    machine.done()
    machine.committed(STOPPING, NOTHING)
    assert machine.state == "stopping"

    machine = begun()
    fail(machine, "spool-behind")
    machine.done()
    machine.committed(READY, NOTHING)
    assert fail(machine, "spool-behind") == "backing-off"


def test_a_node_with_other_mail_under_an_id_has_diverged():
    assert fail(begun(), "diverged") == "diverged"


def test_a_stopped_agent_has_no_more_rounds():
    machine = idle()
    machine.wake()
    machine.begin(LINK)
    machine.committed(READY | {"state": "stopped"}, NOTHING)
    assert machine.state == "final" and not machine.begin(object())


def test_a_node_that_repeats_itself_is_backed_off_from():
    machine = begun()
    for _ in range(MOST_REPEATS + 1):
        exchange(machine, more=True)
        machine.committed(READY, NOTHING)
    exchange(machine, more=True)
    assert machine.state == "backing-off" and "no progress" in machine.trouble.message


@pytest.mark.parametrize(
    "news", [{"holds": [STORED]}, {"stamp": -1}, {"stamp": 2**50}, {"outbox": [replace(ITEM, id="../a")]}]
)
def test_a_reply_that_does_not_fit_is_refused(news):
    machine = begun()
    with pytest.raises(Refusal, match="does not fit"):
        exchange(machine, **news)
    assert machine.state == "exchanging"
