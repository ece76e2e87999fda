"""The node's side of reports, answers and interrupts."""

import errno
import os
import time
from dataclasses import replace

import pytest

from runbus.node import controls, reports
from runbus.node.adapters.adapter import RuntimeStatus
from runbus.node.adapters.bridge import Bridge
from runbus.node.adapters.spool_queue import SpoolQueue, run_bridge
from runbus.node.disk import FileBatch
from runbus.node.launch import attempts, output
from runbus.node.launch.binding import SessionBinding
from runbus.rules.link import wire
from runbus.rules.link.launches import AnswerPrompt, Interrupt
from runbus.rules.link.reports import Answer, Prompt, Report, TurnReport
from runbus.rules.refusal import Refusal
from runbus.rules.shapes import encode
from support.hub import refused
from support.piped_helper import drop, message, sent
from support.waiting import until

ANSWER = Answer("p", True)


class Runtime:
    def __init__(self):
        self.news, self.heard, self.shown, self.answers, self.outcome = [], [], True, [], True

    def look(self):
        return RuntimeStatus("s", "idle", True)

    def submit(self, submission):
        self.heard.append(submission)

    def proves(self, submission):
        return self.shown

    def reports(self):
        news, self.news = self.news, []
        return news

    def answer(self, answer):
        self.answers.append(answer)
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


def turn(state, key=None):
    return Report(key or state, 1, TurnReport(state))


def keys(reply):
    return [each.report.key for each in reply.reports]


def names(reply):
    return [each.name for each in reply.reports]


@pytest.fixture
def runtime(node, spool):
    """A runtime, with a `step` that runs its bridge until that has nothing to do."""

    def step():
        while bridge.step() == 0:
            pass

    made = Runtime()
    bridge, made.step = Bridge(made, SpoolQueue(spool, SessionBinding(node.launch(), 1))), step
    return made


def test_reports_are_repeated_in_order_until_they_are_acknowledged(node, helper, runtime):
    runtime.news = [turn("started", str(number)) for number in range(100)]
    watch = helper.begin(wire.Watch())
    runtime.step()
    assert watch.result(30).agents == ["ada"]
    drop(node.launch().reports, "0-damaged.ended", b"{")
    first = helper.exchange()
    assert first.more and keys(first) == [str(number) for number in range(wire.BATCH - 1)]
    helper.close()
    helper, heard, reply = node.connect(), [], replace(first, reports=[])
    while (reply := helper.exchange(recorded=names(reply))).reports:
        heard += keys(reply)
    assert heard == [str(number) for number in range(100)] and not reply.more


def test_a_turn_ends_after_its_sends_and_receipts_and_before_later_receipts(helper, spool, runtime):
    for number in range(10):
        drop(spool.outbox, f"{number:020}.json", b"{}")
    helper.exchange(store=[message(1), message(2)], wake=["bob-1"])
    runtime.shown = False
    runtime.step()
    runtime.shown, runtime.news = True, [turn("started"), turn("completed")]
    runtime.step()
    for number in range(10, 30):
        drop(spool.outbox, f"{number:020}.json", b"{}")
    os.rename(spool.unread("bob-2"), spool.receipt("bob-2", "tool-read"))

    reply = helper.exchange()
    assert keys(reply) == ["started"]
    assert keys(helper.exchange(waiting="Full.")) == ["started", "completed"]
    reply = helper.exchange(verdicts=[sent(each) for each in reply.outbox], recorded=names(reply))
    assert keys(reply) == ["completed"]
    assert wire.DeliveryReport("bob-1", "session-included") in reply.receipts
    assert {each.message for each in reply.receipts} == {"bob-1"}
    reply = helper.exchange(acknowledge=reply.receipts, recorded=names(reply))
    assert reply.receipts == [wire.DeliveryReport("bob-2", "tool-read")]


def test_no_mail_follows_a_failed_turn_until_the_hub_allows_it(helper, runtime):
    helper.exchange(store=[message(1)], wake=["bob-1"])
    runtime.news = [turn("failed")]
    runtime.step()
    helper.exchange(recorded=names(helper.exchange()), paused=True)
    runtime.step()
    assert not runtime.heard
    helper.exchange()
    runtime.step()
    assert len(runtime.heard) == 1


def test_a_full_disk_ends_no_bridge_and_loses_no_report(node, helper, runtime, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def steps():
        with monkeypatch.context() as patch:
            patch.setattr(FileBatch, "put", full)
            runtime.news = [Report("a", 1, prompt=Prompt("a", "Bash", "make"))]
            yield True  # takes the report, and cannot store it
            runtime.look = lambda: RuntimeStatus("s", "approval", True)
            yield from (True, True)  # cannot store the new presence either
        yield from (True, False)

    runtime.step()
    run_bridge(node.launch(), 1, runtime, steps().__next__)
    assert keys(helper.exchange()) == ["a"]
    assert output.tail(node.launch(), 9, None).count("No space left on device") == 1


def test_when_too_many_reports_wait_none_is_lost_and_no_turn_starts(helper, runtime, monkeypatch):
    monkeypatch.setattr(reports, "MOST_REPORTS", 1)
    for key in "ab":
        runtime.news = [Report(key, 1, prompt=Prompt(key, "Bash", "make"))]
        runtime.step()
    reply = helper.exchange(store=[message(1)], wake=["bob-1"])
    runtime.step()
    assert keys(reply) == ["a"] and not runtime.heard
    helper.exchange(recorded=names(reply))
    runtime.step()
    assert keys(helper.exchange()) == ["b"] and runtime.heard


def test_an_answer_has_a_truthful_result_and_a_late_one_is_never_given(node, helper, runtime, monkeypatch):
    launch, op = node.launch(), AnswerPrompt("ada", ANSWER)
    until(lambda: attempts.process(launch).state == "ready")
    assert "no adapter" in refused(helper.call, Interrupt("ada")).message
    drop(launch.path, "launch.json", encode(replace(attempts.record_of(launch), adapter="acp")))
    assert "older runbus" in refused(helper.call, op).message

    bridge = controls.Controls(launch, 1)
    for runtime.outcome, result in ((True, "taken"), (False, "closed"), (OSError(), "unknown")):
        asked = helper.begin(op)
        until(lambda: bridge.serve(runtime))
        assert asked.result(30) == result
    runtime.outcome, asked = Refusal("runtime", "No."), helper.begin(op)
    until(lambda: bridge.serve(runtime))
    assert asked.exception(30).message == "No."

    runtime.answers.clear()
    monkeypatch.setattr(controls, "TAKE_SECONDS", 0.05)
    assert refused(controls.send, launch, controls.Control(ANSWER)).code == "not-delivered"
    assert not bridge.serve(runtime) and os.listdir(launch.controls(1)) == []
    drop(launch.controls(1), "left-by-a-dead-helper.asked", encode(controls.Control(ANSWER)))
    os.utime(f"{launch.controls(1)}/left-by-a-dead-helper.asked", (0, time.time() - 60))
    assert bridge.serve(runtime) and not runtime.answers
