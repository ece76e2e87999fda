"""What the helper's answer to `Watch` carries: outbox items ahead of an exchange, and challenges."""

import os

import pytest

from runbus.node import reports
from runbus.node.exchange import Exchanger
from runbus.node.layout import staging_root
from runbus.node.notify_fifo import notify, notify_helper
from runbus.node.spool.refill import stamp_of
from runbus.rules.link.reports import Report, TurnReport
from runbus.rules.link.wire import BATCH, Exchange, Watch
from support.piped_helper import drop, message, sent
from support.waiting import until


def test_new_items_go_ahead_once_and_are_repeated_until_their_verdict(helper, spool):
    before = helper.exchange().stamp
    for number in range(BATCH + 1):
        drop(spool.outbox, f"{number}.json", b"{}")
    notify_helper(spool)
    ahead = helper.call(Watch()).ahead
    assert (ahead.agent, [item.id for item in ahead.items]) == ("ada", [str(it) for it in range(BATCH)])
    assert ahead.stamp == stamp_of(spool) > before
    notify_helper(spool)
    again = helper.call(Watch())
    assert (again.agents, again.ahead) == (["ada"], None)
    assert helper.exchange().outbox == ahead.items
    assert [item.id for item in helper.exchange(verdicts=[*map(sent, ahead.items)]).outbox] == [str(BATCH)]


@pytest.mark.parametrize("case", ["nothing", "no exchange yet", "waiting", "older copy", "turn's end"])
def test_no_item_goes_ahead_when_an_exchange_must_come_first(node, spool, case):
    exchanger = Exchanger(spool, spool.tmp)
    if case != "no exchange yet":
        for number in (1, 2):
            exchanger.exchange(
                Exchange("ada", [message(number)], waiting="Full." * (case == "waiting") or None)
            )
    if case == "older copy":
        os.rename(f"{spool.stamp}/2", f"{spool.stamp}/1")
    if case == "turn's end":
        reports.store(node.launch(), 1, [Report("k", 1, TurnReport("completed"))])
    drop(spool.outbox, "a.json", b"{}")
    stamp = stamp_of(spool)
    assert bool(exchanger.ahead()) == (case == "nothing") == (stamp_of(spool) > stamp)


def test_a_challenge_is_met_only_by_a_watch_that_repeats_it(helper, spool):
    (name,) = os.listdir(root := staging_root(spool.home))
    drop(staging := f"{root}/{name}", "?a", b"")
    notify(f"{staging}/bell", b"?a\n")
    assert helper.call(Watch()).challenges == ["?a"]
    helper.begin(Watch())  # as if it had set out before that answer came
    helper.exchange()
    assert os.path.exists(f"{staging}/?a")
    helper.begin(Watch(["?a"]))
    until(lambda: not os.path.exists(f"{staging}/?a"))
