"""A node's mark, a spool's stamp, and what each refuses."""

import os
import shutil
import threading
from contextlib import suppress

import pytest

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.node import disk
from runbus.node.adapters.spool_queue import SpoolQueue
from runbus.node.disk import FileBatch
from runbus.node.launch.binding import SessionBinding
from runbus.node.layout import Spool
from runbus.node.marks import Marker, marks_in
from runbus.node.spool import outbox
from runbus.rules.link.greeting import Mark
from runbus.rules.link.inventory import mail_hash
from runbus.rules.link.wire import DeliveryReport, Known, Refill
from runbus.rules.refusal import Refusal
from runbus.rules.wakes import Submitted
from support.hub import refused
from support.piped_helper import message, sent


def test_of_two_controllers_that_accepted_one_mark_only_one_takes_the_node(tmp_path):
    def take(home, start, accepted, winners):
        with suppress(Refusal):
            Marker(home, start).take(accepted)
            winners.append(Mark(start, 0))

    for home in (str(tmp_path / name) for name in "abcde"):
        for starts in (["a1", "a2", "a3"], ["b1", "b2", "b3"]):
            accepted, winners = marks_in(home), []
            threads = [threading.Thread(target=take, args=[home, each, accepted, winners]) for each in starts]
            for step in (threading.Thread.start, threading.Thread.join):
                list(map(step, threads))
            assert len(winners) == 1 and marks_in(home) == winners


@pytest.mark.parametrize("read", [False, True])
def test_an_id_with_other_content_is_never_taken_for_the_mail_that_is_held(helper, spool, read):
    helper.exchange(store=[message(1, "deploy")])
    if read:
        SpoolMailbox(spool.path).read("bob-1")
    other = message(1, "do not deploy")
    hashes = {"bob-1": mail_hash(vars(other))}
    for parts in (
        {"store": [other]},
        *({kind: ["bob-1"], "hashes": hashes} for kind in ("ask", "cancel")),
    ):
        assert refused(helper.exchange, **parts).code == "diverged"
    assert SpoolMailbox(spool.path).read("bob-1").body["text"] == "deploy"


def test_a_spool_stays_behind_until_its_refill_is_complete(helper, spool, tmp_path):
    helper.exchange(store=[message(1), message(2)], wake=["bob-1", "bob-2"])
    shutil.copytree(spool.path, tmp_path / "saved")
    stamp = helper.exchange(store=[message(3)]).stamp
    shutil.rmtree(spool.path)
    shutil.copytree(tmp_path / "saved", spool.path)

    states = {1: "session-included", 2: "node-stored", 3: "node-stored"}
    mail = [Known(message(seq), DeliveryReport(f"bob-{seq}", state)) for seq, state in states.items()]
    for _ in range(2):
        assert refused(helper.exchange, stamp=stamp, store=[message(4)]).code == "spool-behind"
        helper.call(Refill("ada", mail))
    helper.call(Refill("ada", [], stamp + 100))
    held = helper.exchange(stamp=stamp, ask=[f"bob-{seq}" for seq in range(1, 5)]).holds
    assert [each.state for each in held] == [*states.values(), "absent"]
    assert not os.path.exists(spool.wake("bob-2"))


@pytest.mark.parametrize("fate", ["claimed, with the link down", "read"])
def test_mail_is_not_due_again_in_a_spool_that_was_put_back(node, helper, spool, tmp_path, fate):
    queue = SpoolQueue(spool, SessionBinding(node.launch(), 1))
    helper.exchange(store=[message(1)], wake=["bob-1"])
    shutil.copytree(spool.path, tmp_path / "saved")
    assert queue.due() == message(1)
    if fate == "read":
        SpoolMailbox(spool.path).read("bob-1")
        helper.exchange()
    else:
        assert queue.record(message(1), Submitted("session", "uncertain"))
    assert queue.due() is None
    shutil.rmtree(spool.path)
    shutil.copytree(tmp_path / "saved", spool.path)
    assert queue.due() is None


def test_a_long_outbox_drains_in_order_without_a_listing_for_each_exchange(tmp_path, monkeypatch):
    spool, listed, drained = Spool(str(tmp_path)), [], []
    for folder in spool.folders:
        os.mkdir(folder)
    names = [f"{number:04}" for number in range(400)]
    for name in names:
        (tmp_path / "outbox" / f"{name}.json").write_text(name)
    monkeypatch.setattr(
        disk, "entries", lambda folder, **_: listed.extend(found := os.listdir(folder)) or found
    )
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    backlog, batch = outbox.OutboxListing(spool), FileBatch(spool.tmp)
    while items := backlog.first_items(batch, 8)[0]:
        drained += [item.id for item in items]
        outbox.settle(spool, batch, [sent(item) for item in items])
    assert drained == names
    assert len(listed) < 3 * len(names)
