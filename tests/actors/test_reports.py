"""Reports between a bridge and the hub."""

import math
from dataclasses import replace

from runbus.rules.link.report_limits import DETAIL_BYTES, WORDS_BYTES, bounded
from runbus.rules.link.reports import CallUsage, Prompt, Question, Report, TurnReport
from runbus.store.agents import reports
from support.waiting import until


def count(api, table, agent):
    with api.hub.database() as db:
        return db.execute(f"SELECT count(*) FROM {table} WHERE agent = ?", [agent.name]).fetchone()[0]


def test_a_report_counts_once_and_a_bad_one_holds_up_no_other(api, stand_in, monkeypatch):
    monkeypatch.setattr(reports, "REMEMBERED", 10)
    ada = stand_in("ada")
    ada.report("failure", turn=TurnReport("failed", "No."))
    ada.finish("Done.")
    ada.report("failure", turn=TurnReport("failed", "No."))
    ada.report(turn=TurnReport("exploded"))
    ada.report(prompt=Prompt("p", "Bash", "x" * 10**7))
    ada.settle()
    assert api.operator.agent(ada.name).error is None
    assert [each.cut for each in api.operator.approvals(api.run)] == [True]
    for _ in range(50):
        ada.finish()
    ada.settle()
    assert count(api, "report", ada) == 11


def test_the_last_reports_are_in_before_an_exit_is(api, stand_in):
    ada = stand_in("ada")
    for number in range(30):
        ada.finish(str(number))
    until(lambda: not ada.unread_reports)
    with ada.stalled():
        ada.exit()
        until(lambda: api.operator.agent(ada.name).state == "exited")
        assert api.operator.agent(ada.name).last_turn.words == "29"


def test_texts_and_numbers_are_bounded_and_bounding_again_changes_nothing():
    wide = "\0\ud800\U0001f600" * 10**5
    turn = bounded(Report(wide, math.nan, TurnReport("failed", wide, retry_at=math.inf)))
    prompt = bounded(Report("k", 1e99, prompt=Prompt("p", wide, wide, [Question(wide, [wide] * 99)] * 99)))
    usage = bounded(Report("k", -1, usage=CallUsage(wide, 1, 2, cost=math.nan)))
    assert len(turn.turn.words.encode()) <= WORDS_BYTES and turn.turn.failure == "other"
    assert len(prompt.prompt.detail.encode()) <= DETAIL_BYTES and prompt.prompt.cut
    assert usage.usage.cost is None
    assert [bounded(each) for each in (turn, prompt, usage)] == [turn, prompt, usage]
    whole = Report("k", 1, prompt=Prompt("p", "Bash", "x" * DETAIL_BYTES))
    assert bounded(whole) == whole
    for bad in (
        *(
            None,
            Report("k", 1),
            replace(whole, turn=turn.turn),
            replace(whole, key=""),
            replace(whole, at="1"),
        ),
        *(replace(whole, prompt=each) for each in (Prompt("p" * 999, "", ""), Prompt("p", "", {"a": 1}))),
        Report("k", 1, usage=CallUsage("m", "1", 2)),
    ):
        assert bounded(bad) is None, bad
