"""A message takes one crossing of each link and one commit, and each short cut is as safe as the long way."""

import json
import os
from contextlib import nullcontext

import pytest
from guarantees.test_lying_node import scene

from runbus.agent import tools
from runbus.agent.caller import LocalCaller
from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.node import disk
from runbus.rules.refusal import Refusal
from runbus.store.db import topics
from support.hub import note

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


def states(here):
    return [row["state"] for row in here.world.controller.db.connection.execute("SELECT state FROM delivery")]


def seen_after_each_commit(here):
    seen = []
    here.world.controller.signals.listen(topics.EVENTS, lambda: seen.append(states(here)))
    return seen


def test_a_message_arrives_with_no_request_to_its_senders_node_even_after_other_news():
    with scene() as here:
        earlier, tool = here.send(here.liar), SpoolMailbox(here.spool.path)
        here.far.wires[-1].held = {"requests"}
        tool.read(earlier.id)  # this uses up a watch, and begins an exchange that does not arrive
        here.world.settle(pauses=[])
        tool.send(note("t", here.bystander))
        here.world.settle(pauses=[])
        assert states(here) == ["node-stored", "node-stored"]
        here.far.release()
        here.world.settle(pauses=[])
        assert states(here) == ["tool-read", "node-stored"] and not os.listdir(here.spool.outbox)


def test_the_first_exchange_after_a_send_carries_its_verdict():
    with scene() as here:
        here.world.settle(pauses=[])
        requests = []
        here.far.meddle = lambda request, reply: requests.append(request) or reply
        SpoolMailbox(here.spool.path).send(note("t", "operator"))
        here.world.settle(pauses=[])
        assert [len(each["args"]["verdicts"]) for each in requests if each["op"] == "Exchange"] == [1]


def test_mail_for_an_idle_spool_is_offered_in_the_commit_that_admits_it():
    with scene() as here:
        here.world.settle(pauses=[])
        seen = seen_after_each_commit(here)
        here.send(here.liar, here.bystander)
        assert seen[0] == ["host-uncertain"] * 2 and seen[-1] == ["node-stored"] * 2


def test_mail_is_not_offered_once_the_link_is_known_to_be_down():
    with scene() as here:
        here.world.settle(pauses=[])
        here.far.reachable = False
        here.far.reboot()
        here.world.settle(pauses=[])
        assert here.states(here.send(here.liar)) == ["host-stored"]


@pytest.mark.parametrize(
    "lie", [{"stamp": 2**50}, {"stamp": -1}, {"items": [{"id": "../a", "digest": "0" * 64, "data": ""}]}]
)
def test_items_that_come_ahead_and_do_not_fit_are_left_to_an_exchange(lie):
    def rewrite(frame):
        frame["result"]["ahead"].update(lie)
        return json.dumps(frame).encode()

    with scene() as here:
        here.world.settle(pauses=[])
        here.far.wires[-1].held = {"requests"}
        here.lie_once(rewrite, "Watch")
        SpoolMailbox(here.spool.path).send(note("t", "operator"))
        here.world.settle(pauses=[])
        assert states(here) == []
        here.far.release()
        here.world.settle(pauses=[])
        assert states(here) == ["host-stored"] and not os.listdir(here.spool.rejected)
        assert not here.world.controller.db.connection.execute("SELECT * FROM rejection").fetchall()


@pytest.mark.parametrize("fails", [False, True])
def test_a_tools_request_key_is_on_disk_before_its_item_appears(monkeypatch, fails):
    def sync(path):
        if path == scratch:
            seen.append((len(disk.entries(scratch)), os.listdir(here.spool.outbox)))
            if fails:
                raise OSError("The disk failed.")

    with scene() as here:
        seen, scratch = [], SpoolMailbox(here.spool.path).scratch()
        monkeypatch.setenv("RUNBUS_SPOOL", here.spool.path)
        monkeypatch.setattr(disk, "sync", sync)
        with pytest.raises(Refusal, match="The disk failed") if fails else nullcontext():
            tools.call("send", {"to": "operator", "text": "t"}, LocalCaller(is_tool=True))
        assert seen == [(1, [])] and len(os.listdir(here.spool.outbox)) == (not fails)
