"""Who is told that a wait is in vain, and how often; and which wakes an error holds."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import Draft, new_key, reply_draft
from runbus.rules.limits import Limits
from runbus.rules.link.outbox import from_draft
from runbus.rules.link.reports import TurnReport
from runbus.rules.mail import TRANSFERRING
from runbus.rules.requests import ChangeWakes, NewToken
from runbus.store.agents import exchanges, launches, questions, turns
from runbus.store.db import schema
from runbus.store.mail import deliveries, listings, messages, notices, wakes
from runbus.store.roster import credentials, member_views, members
from runbus.store.runs import runs
from runbus.store.sending.admission import AdmissionBatch, Ledger
from runbus.store.views import concerns
from support.hub import note, refused


class Team:
    """A lead and a worker with adapters, in a run that wakes."""

    def __init__(self, store):
        self.store, self.tx, self.run = store, store.tx, store.run
        self.lead, self.worker = store.agent("lead"), store.agent("worker")
        self.tx.connection.execute("UPDATE member SET direct = 1, state = 'ready', presence = 'idle'")
        self.tx.connection.execute("UPDATE node SET state = 'connected'")
        self.wakes(by_default=True)

    def wakes(self, **change):
        return runs.change_wakes(self.tx, THE_OWNER, self.run, ChangeWakes(**change)).wakes

    def ask(self, asker=None, *, read=True, **fields):
        draft = Draft("question", {"text": "Which?"}, **{"to": ["worker"], **fields})
        sent = self.store.send(asker or self.lead, draft)
        if read:
            self.read(sent)
        return sent

    def read(self, sent):
        deliveries.move(self.tx, [each.id for each in sent.deliveries], "tool-read")

    def report(self, *turn, agent=None):
        turns.record(self.tx, self.run, (agent or self.worker).name, TurnReport(*turn), self.tx.now)

    def turn(self, *turn, agent=None):
        self.report("started", agent=agent)
        self.report(*turn, agent=agent)

    def notices(self):
        """Return every notice, once those that are due have been sent."""
        questions.review(self.tx, "9999")
        return list(map(messages.view, listings.oldest(self.tx, THE_OWNER, 0, 1000, sender="runbus")))

    def receipt(self, message):
        return next(it for it in deliveries.page(self.tx, self.run, limit=1000) if it.message == message.id)

    def view(self):
        return member_views.view(members.find(self.tx, "worker"))


@pytest.fixture
def team(store):
    return Team(store)


def test_a_silent_turn_gives_each_asker_one_notice_for_all_its_questions(team):
    first, second, _ = team.ask(), team.ask(), team.ask(THE_OWNER)
    team.turn("completed", "The answer is 42.")
    to_lead, to_operator = team.notices()
    assert (to_lead.to, to_operator.to) == ([team.lead.name], ["operator"])
    assert (to_lead.type, to_lead.sender_kind, to_lead.reply_to) == ("note", "hub", second.id)
    assert f"{first.id}, {second.id}" in to_lead.body["text"]
    assert to_lead.body["text"].endswith("\nThe answer is 42.")
    team.turn("completed")
    team.turn("failed")
    members.move(team.tx, team.run, team.worker.name, "exited")
    assert len(team.notices()) == 2


def test_no_notice_follows_an_answer_a_note_a_copy_or_a_question_that_is_unread(team):
    team.ask()
    team.store.send(team.worker, note("On it.", "lead"))
    team.read(team.store.send(THE_OWNER, note("For your information.", "worker")))
    team.ask(THE_OWNER, to=["lead"], cc=["worker"])
    team.ask(THE_OWNER, read=False)
    team.turn("completed")
    assert team.notices() == []


def test_an_answer_to_an_earlier_question_does_not_cover_one_that_was_unread(team):
    first, second = team.ask(), team.ask(read=False)
    team.store.send(team.worker, reply_draft(first.id, "This one."))
    team.turn("completed")
    team.read(second)
    team.turn("completed")
    assert [each.reply_to for each in team.notices()] == [second.id]


def test_a_turn_that_follows_at_once_may_still_answer_but_only_one(team):
    team.ask()
    team.turn("completed")
    team.report("started")
    assert team.notices() == []
    team.report("completed")
    team.report("started")
    assert len(team.notices()) == 1


def test_repeated_failures_give_one_notice_and_a_withdrawn_question_none(team):
    team.ask(read=False)
    deliveries.cancel(team.tx, THE_OWNER, team.ask(THE_OWNER, read=False).deliveries[0].id)
    for _ in range(3):
        team.turn("failed", '\x1b"' * 5000, "billing")
    (notice,) = team.notices()
    assert "a billing problem" in notice.body["text"] and "\x1b" not in notice.body["text"]
    assert len(team.view().error.words) == 2048


def test_a_stop_tells_agents_but_not_operators(team):
    team.ask(read=False), team.ask(THE_OWNER)
    members.move(team.tx, team.run, team.worker.name, "stopping")
    exchanges.finish_stop(team.tx, team.run, team.worker.name)
    assert [each.to for each in team.notices()] == [[team.lead.name]]


def test_a_run_that_is_being_finished_gets_no_notice(team):
    team.ask()
    team.tx.connection.execute("UPDATE run SET finishing = ?", [team.tx.now])
    members.move(team.tx, team.run, team.worker.name, "exited")
    assert team.notices() == []


def test_a_peers_agent_gets_no_notice(team):
    team.tx.connection.execute("UPDATE identity SET kind = 'remote' WHERE name = ?", [team.lead.name])
    team.ask()
    team.turn("failed")
    assert team.notices() == []


@pytest.mark.parametrize(("run_wakes", "may_wake"), [(True, False), (False, True), (False, False)])
def test_a_notice_wakes_only_where_the_agent_could_and_spends_a_wake(team, run_wakes, may_wake):
    team.ask()
    team.tx.connection.execute("UPDATE member SET may_wake = ? WHERE label = 'worker'", [may_wake])
    before = team.wakes(by_default=run_wakes).budget
    team.turn("completed")
    (notice,) = team.notices()
    assert team.receipt(notice).direct == (before - team.wakes().budget) == (run_wakes or may_wake)


def test_a_full_hub_still_sends_notices(team):
    team.ask()
    team.tx.limits = replace(team.tx.limits, messages=1, unresolved_per_recipient=0)
    assert refused(team.store.send, THE_OWNER, note("More.", "lead"))
    team.turn("failed")
    assert len(team.notices()) == 1


@pytest.mark.parametrize(("asks_again", "expected"), [(False, 4), (True, 100)])
def test_two_agents_that_only_finish_silently_take_a_bounded_number_of_turns(team, asks_again, expected):
    others = {team.lead: "worker", team.worker: "lead"}
    for agent, other in others.items():
        team.ask(agent, to=[other], read=False)
    taken = 0
    for _ in range(200):
        for agent, other in others.items():
            for row in wakes.granted(team.tx, agent.name, 1):
                taken += 1
                team.report("started", agent=agent)
                deliveries.move(team.tx, [row["id"]], "session-included")
                if asks_again and row["sender"] == "runbus":
                    team.ask(agent, to=[other], read=False)
                team.report("completed", agent=agent)
        team.notices()
    assert 2 <= taken <= expected
    assert not any(wakes.granted(team.tx, agent.name, 1) for agent in others)


def test_an_error_holds_wakes_unspent_until_a_turn_succeeds(team):
    early = team.store.send(team.lead, note("Before.", "worker"))
    team.turn("failed", "429", "rate-limit")
    late = team.store.send(team.lead, note("After.", "worker"))
    assert all("turn failed" in team.receipt(each).detail for each in (early, late))
    waking = team.wakes(add=1)
    assert (waking.budget, waking.held) == (100, 0)

    for _ in range(2):
        turns.continue_agent(team.tx, THE_OWNER, team.worker.name)
    assert [each.subject for each in team.notices()] == ["Continue"]
    assert team.receipt(early).detail is None and team.receipt(late).detail
    team.turn("interrupted")
    assert team.view().presence == "error"
    team.turn("completed")
    assert (team.view().presence, team.view().detail, team.receipt(late).detail) == ("idle", None, None)
    assert team.wakes().budget == 99


def test_continuing_is_refused_where_no_turn_could_start(team):
    def code():
        return refused(turns.continue_agent, team.tx, THE_OWNER, team.worker.name).code

    team.wakes(paused=True)
    assert code() == "wakes-held"
    team.tx.connection.execute("UPDATE member SET direct = 0")
    assert code() == "no-adapter"
    members.move(team.tx, team.run, team.worker.name, "exited")
    assert code() == "not-ready" and team.notices() == []


def test_a_sends_result_says_what_is_known_against_it_and_a_repeat_says_the_same(team):
    ledger = Ledger()

    def warning(key=None, **options):
        nonlocal ledger  # kept between batches, as by a run actor
        batch, draft = AdmissionBatch(team.tx, team.run, ledger), note("Hello.", "worker", **options)
        sent = batch.send(team.lead, from_draft(team.lead.name, team.run, key or new_key(), draft), None)
        batch.write()
        ledger = batch.ledger
        return sent.deliveries[0].warning

    assert warning() is None
    assert warning("first", mode="inbox") == "is idle, and was not woken"
    team.wakes(paused=True)
    assert "paused" in warning()
    team.tx.connection.execute("UPDATE node SET state = 'unreachable'")
    assert "cut off" in warning()
    team.turn("failed", None, "login")
    assert "is in error" in warning()
    members.move(team.tx, team.run, team.worker.name, "exited")
    assert warning() == "has exited"
    assert warning("first", mode="inbox") == "is idle, and was not woken"


def test_nobody_can_take_the_hubs_name_or_write_to_it(team):
    assert refused(team.store.agent, "RunBus").code == "name-taken"
    assert refused(credentials.create, team.tx, THE_OWNER, NewToken("runbus", ["admin"])).code == "name-taken"
    team.ask()
    team.turn("failed")
    assert "reads no mail" in refused(team.store.send, team.lead, reply_draft("runbus-1", "Thanks.")).message


def test_an_upgrade_renames_an_operator_and_a_label_that_had_the_hubs_name():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("".join(schema.MIGRATIONS[:3]))
        db.executescript(
            """PRAGMA foreign_keys = 1;
            INSERT INTO identity (name, kind) VALUES ('runbus', 'operator'), ('ada', 'joined');
            INSERT INTO credential (id, name, hash, scopes, created) VALUES ('t', 'runbus', '', 'send', '');
            INSERT INTO run (id, name, state, created) VALUES ('r', 'r', 'open', '');
            INSERT INTO member (run, name, label, state) VALUES ('r', 'ada', 'runbus', 'ready');"""
        )
        schema.upgrade(db, 3)
        holder = db.execute("SELECT name, kind FROM credential JOIN identity USING (name)").fetchall()
        assert holder == [("runbus.operator", "operator")]
        assert db.execute("SELECT label FROM member").fetchall() == [("runbus.agent",)]
        assert db.execute("SELECT name FROM identity WHERE kind = 'hub'").fetchall() == [("runbus",)]


@pytest.mark.parametrize("is_the_answer", [True, False])
def test_silence_is_not_told_until_the_outbox_is_empty(team, is_the_answer):
    asked = team.ask()
    team.turn("completed")
    launches.set_waiting(team.tx, team.worker.name, TRANSFERRING)
    assert team.notices() == []
    team.turn("completed")
    assert team.notices() == []
    if is_the_answer:
        team.store.send(team.worker, reply_draft(asked.id, "Attached."))
    launches.set_waiting(team.tx, team.worker.name, None)
    assert len(team.notices()) == (not is_the_answer)


def test_an_asker_who_was_told_of_a_retry_is_told_when_there_is_none(team):
    team.tx.connection.execute("UPDATE launch SET record = json_set(record, '$.restart', 'on-failure')")
    team.ask()
    for failure in ("rate-limit", "network", "billing", "billing"):
        team.turn("failed", None, failure)
    delayed, stopped = (each.body["text"] for each in team.notices())
    assert "The hub tries again in 20s" in delayed and "runbus agent continue" in stopped


def test_the_turns_of_an_agent_from_before_the_upgrade_are_unknown_until_it_reports_one(team):
    assert team.view().turns_known
    team.tx.connection.execute("UPDATE member SET old_bridge = 1")
    assert not team.view().turns_known and "turns are unknown" in team.view().detail
    team.report("started")
    assert team.view().turns_known and not team.view().detail


@pytest.mark.parametrize("state", ["ready", "exited"])
def test_notices_that_only_inform_call_no_human(team, state):
    def waiting():
        return [it.agent for it in concerns.every(team.tx, Limits()) if it.kind == "mail"]

    team.tx.connection.execute("UPDATE member SET state = ?", [state])
    for subject in notices.ASIDES:
        notices.send(team.tx, team.run, team.worker.name, subject, "For your next turn.")
    assert waiting() == []
    notices.send(team.tx, team.run, team.worker.name, "Task t1: done", "Its wake was not allowed.")
    assert waiting() == [team.worker.name]
    team.store.send(THE_OWNER, note("Mind this.", "lead", subject=notices.OVERLAP))
    assert set(waiting()) == {team.worker.name, team.lead.name}
