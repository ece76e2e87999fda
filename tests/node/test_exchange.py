import os
import shutil
import signal
import stat
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import pytest

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.rules.draft import MAX_REQUEST_BYTES, Draft
from runbus.rules.link.launches import Stop
from runbus.rules.link.wire import AgentRequest, AgentResponse, DeliveryReport, Exchange, Watch
from runbus.rules.refusal import Refusal
from runbus.rules.shapes import encode
from support.piped_helper import as_plain_user, drop, message, rejected, sent


def states(exchanged):
    return [held.state for held in exchanged.holds]


def test_a_delivery_is_stored_once_and_its_receipt_repeats_until_acknowledged(helper, spool):
    mailbox, read = SpoolMailbox(spool.path), DeliveryReport("bob-1", "tool-read")
    assert states(helper.exchange(ask=["bob-1"])) == ["absent"]
    assert states(helper.exchange(store=[message(1)])) == ["node-stored"]
    assert states(helper.exchange(store=[message(1)])) == ["node-stored"]
    assert mailbox.read("bob-1") == message(1)
    assert [helper.exchange().receipts for _ in range(2)] == [[read], [read]]
    assert [helper.exchange(acknowledge=[read]).receipts for _ in range(2)] == [[], []]
    assert states(helper.exchange(store=[message(1)], ask=["bob-1"])) == ["tool-read", "tool-read"]
    assert mailbox.inbox() == []
    assert mailbox.read("bob-1") == message(1)


def test_a_cancel_is_remembered_even_for_mail_that_never_came(helper, spool):
    helper.exchange(store=[message(1)])
    assert states(helper.exchange(cancel=["bob-1", "bob-2"])) == ["cancelled"] * 2
    assert states(helper.exchange(store=[message(1), message(2)])) == ["cancelled"] * 2
    assert os.listdir(spool.inbox) == []


def test_either_the_read_or_the_cancel_wins(helper, spool):
    def read(message_id):
        try:
            return SpoolMailbox(spool.path).read(message_id) and "tool-read"
        except Refusal as refusal:
            return refusal.code

    with ThreadPoolExecutor(4) as pool:
        for first in range(1, 200, 8):
            batch = [message(seq) for seq in range(first, first + 8)]
            helper.exchange(store=batch)
            ids = [each.id for each in batch]
            cancelling = helper.begin(Exchange("ada", cancel=ids[::-1]))
            assert list(pool.map(read, ids)) == states(cancelling.result(30))[::-1]


def test_an_exchange_carries_eight_of_each_in_order_and_asks_for_more(helper, spool):
    for number in reversed(range(10)):
        drop(spool.outbox, f"{number}.json", b"%d" % number)
    first = helper.exchange()
    assert ([b64decode(item.data) for item in first.outbox], first.more) == (
        [b"%d" % n for n in range(8)],
        True,
    )
    assert helper.exchange().outbox == first.outbox
    second = helper.exchange(verdicts=[sent(item) for item in first.outbox])
    assert ([item.id for item in second.outbox], second.more) == (["8", "9"], False)

    helper.exchange(store=[message(seq) for seq in range(1, 10)])
    for seq in range(1, 10):
        SpoolMailbox(spool.path).read(f"bob-{seq}")
    first = helper.exchange()
    assert (len(first.receipts), first.more) == (8, True)
    assert len(helper.exchange(acknowledge=first.receipts).receipts) == 1


def test_a_verdict_is_safe_to_repeat_and_spares_a_file_that_changed(helper, spool):
    drop(spool.outbox, "a.json", b"one")
    [item] = helper.exchange().outbox
    assert item.digest == sha256(b"one").hexdigest()
    assert [helper.exchange(verdicts=[sent(item)]).outbox for _ in range(2)] == [[], []]
    assert Path(spool.sent, "a.json").read_bytes() == b"one"
    drop(spool.outbox, "a.json", b"two")
    assert [b64decode(each.data) for each in helper.exchange(verdicts=[sent(item)]).outbox] == [b"two"]


def test_a_refusal_keeps_the_bytes_and_never_replaces_an_earlier_one(helper, spool):
    for data in (b"\xff one", b"\xff two"):
        drop(spool.outbox, "a.json", data)
        [item] = helper.exchange().outbox
        assert [helper.exchange(verdicts=[rejected(item)]).outbox for _ in range(2)] == [[], []]
    assert Path(spool.rejected, "rejected-a.json").read_bytes() == b"\xff one"
    assert Path(spool.rejected, "rejected-a~2.json").read_bytes() == b"\xff two"
    assert len({each.digest for each in SpoolMailbox(spool.path).rejects()}) == 2


def test_garbage_in_the_outbox_is_reported_and_moved_aside(node, spool):
    helper, outbox = node.connect(as_plain_user()), Path(spool.outbox)
    (node.home / "secret").write_text("secret")
    (outbox / "link.json").symlink_to(node.home / "secret")
    os.mkfifo(outbox / "fifo.json")
    (outbox / "folder.json").mkdir(0o000)
    (outbox / "locked.json").touch(0o000)
    (outbox / "large.json").write_bytes(b"x" * (MAX_REQUEST_BYTES + 1))
    with open(outbox / "vast.json", "wb") as vast:
        vast.truncate(2**36)
    (outbox / "w é\n\udcff").write_text("odd")
    (outbox / ".hidden").touch()

    *bad, odd = items = helper.exchange().outbox
    assert {item.id: (item.problem, item.data) for item in bad} == {
        **dict.fromkeys(("link", "fifo", "folder", "locked"), ("unreadable", "")),
        **dict.fromkeys(("large", "vast"), ("too-large", "")),
    }
    assert (odd.id[:2], b64decode(odd.data)) == ("w-", b"odd")
    helper.exchange(verdicts=[rejected(item) for item in items])
    assert os.listdir(outbox) == [".hidden"]
    assert len(os.listdir(spool.rejected)) == 2 * len(items)


def test_a_request_is_passed_once_per_connection_and_a_late_answer_is_dropped(node, helper, spool):
    request = AgentRequest("r1", "GET", "/v1/me")
    drop(spool.requests, "r1.json", encode(request))
    assert [helper.exchange().requests for _ in range(2)] == [[request], []]
    helper = node.connect()
    assert helper.exchange().requests == [request]
    helper.exchange(answers=[AgentResponse("r1", 200, {}), AgentResponse("gone", 200, {})])
    assert (os.listdir(spool.requests), os.listdir(spool.answers)) == ([], ["r1.json"])


def test_garbage_requests_never_reach_the_frame(helper, spool):
    bodies = [b"1e999", b'"\\ud800"', b"[" * 14 + b"]" * 14, b'"%b"' % (b"x" * 40_000), b"{"]
    for number, body in enumerate(bodies):
        request = b'{"id": "%d", "method": "GET", "path": "/", "body": %b}' % (number, body)
        drop(spool.requests, f"{number}.json", request)
    drop(spool.requests, "other.json", encode(AgentRequest("../x", "GET", "/")))
    os.mkfifo(f"{spool.requests}/fifo.json")
    assert helper.exchange().requests == []
    assert os.listdir(spool.requests) == []


def test_one_broken_spool_fails_alone(node, helper, spool):
    shutil.rmtree(node.start_idle(helper, "eve").inbox)
    for agent, code in (("eve", "node-error"), ("nobody", "no-spool"), ("../ada", "invalid")):
        with pytest.raises(Refusal) as refused:
            helper.exchange(agent, store=[message(1)])
        assert refused.value.code == code
    assert states(helper.exchange(store=[message(1)])) == ["node-stored"]


def test_a_fenced_helper_stores_nothing_and_exits(node, helper, spool):
    helper.process.send_signal(signal.SIGSTOP)
    stuck = helper.begin(Exchange("ada", store=[message(1)]))
    newer = node.connect()
    assert states(newer.exchange(ask=["bob-1"])) == ["absent"]
    helper.process.send_signal(signal.SIGCONT)
    assert helper.process.wait(30) == 0
    assert isinstance(stuck.exception(30), EOFError)
    assert states(newer.exchange(ask=["bob-1"])) == ["absent"]


def test_an_idle_helper_exits_once_fenced_or_at_the_end_of_input(node, helper):
    newer = node.connect()
    assert helper.process.wait(30) == 0
    assert newer.close() == 0


def test_a_sealed_spool_takes_no_send_and_still_drains(node, helper, spool):
    drop(spool.outbox, "a.json", b"last words")
    helper.call(Stop(node.records["ada"]))
    with pytest.raises(Refusal, match="was stopped"):
        SpoolMailbox(spool.path).send(Draft("note", {"text": "late"}, ["bob"]))
    [item] = helper.exchange().outbox
    assert helper.exchange(verdicts=[sent(item)]).outbox == []


def test_a_watch_reports_rung_and_unrung_news(node, helper, spool):
    helper.exchange(store=[message(1)])
    SpoolMailbox(spool.path).read("bob-1")
    assert helper.call(Watch()).agents == ["ada"]
    helper.exchange()
    watch = helper.begin(Watch())
    drop(spool.outbox, "a.json", b"nobody was notified")
    assert watch.result(20).agents == ["ada"]


def test_reported_and_waiting_work_is_not_news(node, helper, spool):
    other = node.start_idle(helper, "eve")
    helper.exchange(store=[message(1)])
    SpoolMailbox(spool.path).read("bob-1")
    drop(spool.outbox, "a.json", b"held")
    held = helper.exchange(waiting="The hub is full.")
    assert (held.outbox, held.more, len(held.receipts)) == ([], False, 1)
    drop(other.outbox, "a.json", b"found by a rescan, which looks at both")
    assert helper.call(Watch()).agents == ["eve"]
    assert len(helper.exchange().outbox) == 1
    assert not os.path.exists(spool.waiting)


def test_everything_is_private(node, helper, spool):
    helper.exchange(store=[message(1)])
    paths = [node.folder, *node.folder.rglob("*")]
    assert Path(spool.unread("bob-1")) in paths
    assert [path for path in paths if stat.S_IMODE(path.lstat().st_mode) & 0o077] == []
