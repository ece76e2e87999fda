"""Which messages a run admits, and who then sees them."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import Draft, reply_draft
from runbus.rules.limits import Limits
from runbus.rules.link.outbox import from_draft
from runbus.rules.requests import NewRun, NewToken
from runbus.services.health import warnings
from runbus.store.agents import launches
from runbus.store.mail import deliveries, listings, messages
from runbus.store.roster import credentials
from runbus.store.runs import runs
from runbus.store.sending.admission import AdmissionBatch, Ledger
from support.hub import note, refused

FINDING = {"claim": "c", "provenance": "computed"}


def log(store):
    return [messages.view(row) for row in listings.oldest(store.tx, THE_OWNER, 0, 100, run=store.run)]


def test_labels_become_names_and_each_recipient_gets_one_delivery(store):
    lead, aide = store.agent("lead"), store.agent("aide")
    sent = store.send(THE_OWNER, note("t", "lead", lead.name, cc=["aide", "lead"]))
    assert [(each.to, each.state) for each in sent.deliveries] == [
        (lead.name, "host-stored"),
        (aide.name, "host-stored"),
    ]
    assert [(each.to, each.cc) for each in log(store)] == [([lead.name], [aide.name])]


def test_one_bad_recipient_refuses_the_whole_send_and_leaves_no_gap(store):
    store.agent("reviewer")
    stranger, leaver = store.agent(run=runs.create(store.tx, THE_OWNER, NewRun("other")).id), store.agent()
    launches.begin_stop(store.tx, THE_OWNER, leaver.name, False)
    assert "Did you mean reviewer" in refused(store.send, THE_OWNER, note("t", "Reveiwer")).message
    for code, draft in [
        ("unknown-recipient", note("t", "reviewer", cc=[stranger.name])),
        ("federation-off", note("t", "reviewer", "someone@elsewhere")),
        ("recipient-gone", note("t", "reviewer", leaver.name)),
        ("no-adapter", note("t", "reviewer", mode="direct")),
    ]:
        assert refused(store.send, THE_OWNER, draft, "k").code == code
    assert log(store) == []
    assert store.send(THE_OWNER, note("t", "reviewer"), "k").id == "operator-1"


def test_seq_counts_for_each_sender_and_run(store):
    agent, other = store.agent(), runs.create(store.tx, THE_OWNER, NewRun("other")).id
    senders = [(THE_OWNER, None), (agent, None), (THE_OWNER, other), (THE_OWNER, None)]
    ids = [store.send(caller, note("t", "operator"), run=run).id for caller, run in senders]
    assert ids == ["operator-1", f"{agent.name}-1", "operator-1", "operator-2"]


def test_a_key_is_looked_up_before_recipients_and_capacity(store):
    agent, draft = store.agent("a"), note("t", "a")
    first = store.send(THE_OWNER, draft, "k")
    assert store.send(agent, draft, "k").id == f"{agent.name}-1"  # each sender has its own keys
    launches.begin_stop(store.tx, THE_OWNER, agent.name, False)
    store.tx.limits = Limits(messages=1)
    assert store.send(THE_OWNER, draft, "k") == first

    other = runs.create(store.tx, THE_OWNER, NewRun("other")).id
    assert refused(store.send, THE_OWNER, draft, "k", other).code == "key-reused"
    for changed in (note("u", "a"), note("t", agent.name), note("t", "a", mode="direct"), note("", "a")):
        assert refused(store.send, THE_OWNER, changed, "k").code == "key-reused"


def test_a_hidden_message_and_a_missing_one_give_the_same_error(store):
    insider, outsider = store.agent(), store.agent()
    drafts = [
        reply_draft("operator-1", "t"),
        Draft("question", {"text": "t", "re": "operator-1"}, ["operator"]),
    ]
    drafts.append(note("t", "operator", reply_to="operator-1"))

    def errors():
        peek = refused(messages.find, store.tx, outsider, store.run, "operator-1")
        return {each.message for each in [peek, *(refused(store.send, outsider, draft) for draft in drafts)]}

    missing = errors()
    store.send(THE_OWNER, note("private", insider.name))
    assert errors() == missing and len(missing) == 1
    for draft in drafts:
        store.send(insider, draft)


def test_a_rank_names_a_finding_or_a_handoff(store):
    def rank(draft):
        ranked = store.send(THE_OWNER, draft).id
        return store.send(THE_OWNER, Draft("rank", {"re": ranked, "score": 1, "basis": "b"}, ["operator"]))

    rank(Draft("finding", FINDING, ["operator"]))
    rank(Draft("handoff", {"path": "p", "status": "ready"}, ["operator"]))
    assert "is a note" in refused(rank, note("t", "operator")).message


def test_a_findings_id_is_filled_in_and_counts_towards_its_size(store):
    def finding(size):
        rest = len('{"claim":"","provenance":"computed","id":"operator-1"}')
        return Draft("finding", FINDING | {"claim": "c" * (size - rest)}, ["operator"])

    assert refused(store.send, THE_OWNER, finding(8193)).code == "too-large"
    store.send(THE_OWNER, finding(8192))
    assert log(store)[0].body["id"] == "operator-1"


def test_a_reply_goes_to_the_sender_alone_and_marks_only_the_repliers_copy(store):
    asker, copied = store.agent(), store.agent()
    asked = store.send(asker, note("t", "operator", cc=[copied.name], subject="topic"))
    store.send(THE_OWNER, reply_draft(asked.id, "answer"))
    reply = log(store)[-1]
    assert (reply.to, reply.cc, reply.subject, reply.reply_to) == ([asker.name], [], "topic", asked.id)
    states = [each.state for each in deliveries.page(store.tx, store.run, limit=2)]
    assert states == ["tool-read", "host-stored"]


def test_a_name_is_never_a_label(store):
    agent = store.agent("lead")
    for name in ("lead", agent.name):
        assert refused(credentials.create, store.tx, THE_OWNER, NewToken(name)).code == "name-taken"
    assert refused(store.agent, agent.name).code == "name-taken"
    store.agent("lead", run=runs.create(store.tx, THE_OWNER, NewRun("other")).id)


@pytest.mark.parametrize(
    "limit, code, freed",
    [
        ("messages", "capacity", False),
        ("deliveries", "capacity", False),
        ("unresolved", "capacity", True),
        ("unresolved_per_recipient", "recipient-full", True),
    ],
)
def test_a_limit_warns_from_80_percent_then_refuses_by_name(store, limit, code, freed):
    store.tx.limits = limits = Limits(**{limit: 5})
    draft = note("t", store.agent().name)
    batch = AdmissionBatch(store.tx, store.run, Ledger())  # one batch must count its own messages
    for number in range(1, 6):
        sent = batch.send(THE_OWNER, from_draft("operator", store.run, str(number), draft), None)
        batch.write()
        assert any(f"`{limit}`" in each for each in warnings(store.tx, limits)) == (number >= 4)
    refusal = refused(batch.send, THE_OWNER, from_draft("operator", store.run, "6", draft), None)
    assert refusal.code == code and f"`{limit}` under [limits]" in refusal.message

    deliveries.cancel(store.tx, THE_OWNER, sent.deliveries[0].id)
    if freed:
        assert store.send(THE_OWNER, draft).id == "operator-6"
    else:
        assert refused(store.send, THE_OWNER, draft).code == code


def test_a_send_needs_room_for_every_copy_and_one_full_inbox_blocks_no_other(store):
    store.tx.limits = Limits(deliveries=3, unresolved_per_recipient=1)
    absent, *others = (store.agent().name for _ in range(4))
    store.send(THE_OWNER, note("t", absent))
    assert refused(store.send, THE_OWNER, note("t", others[0], absent)).code == "recipient-full"
    assert refused(store.send, THE_OWNER, note("t", *others)).code == "capacity"
    assert store.send(THE_OWNER, note("t", *others[:2])).id == "operator-2"


def test_closed_runs_count_as_retained_and_free_their_names(store):
    store.tx.limits = Limits(runs=2)
    assert refused(runs.create, store.tx, THE_OWNER, NewRun("work")).code == "name-taken"
    runs.close(store.tx, THE_OWNER, store.run)
    runs.create(store.tx, THE_OWNER, NewRun("work"))
    assert "`runs` under [limits]" in refused(runs.create, store.tx, THE_OWNER, NewRun("third")).message


_WHO = st.sampled_from(["one", "two"])
_STEPS = st.lists(st.tuples(_WHO, _WHO, st.sampled_from("abcdefgh"), st.integers(0, 3)), max_size=12)


@settings(deadline=None, max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=_STEPS)
def test_one_batch_gives_what_the_same_sends_give_one_by_one(store, steps):
    """With repeated keys, replies to messages of the same batch, and a limit that is reached on the way."""
    tx = store.tx
    tx.limits = Limits(unresolved_per_recipient=4)
    tx.connection.execute("SAVEPOINT example")
    agents = {label: store.agent(label) for label in ("one", "two")}

    def submission(sender, to, key, seq):
        draft = note("t", to, reply_to=f"{agents[to].name}-{seq}" if seq else None)
        return agents[sender], from_draft(agents[sender].name, store.run, key, draft)

    def outcome(groups):
        tx.connection.execute("SAVEPOINT outcome")
        verdicts = []
        for group in groups:
            batch = AdmissionBatch(tx, store.run, Ledger())
            batch.expect([each for _, each in group])
            verdicts += [verdict for caller, each in group for verdict in batch.send_many(caller, [each])]
            batch.write()
        tables = ["id, sender, seq, thread FROM message", "* FROM delivery", "* FROM request", "* FROM pair"]
        rows = [tuple(row) for table in tables for row in tx.connection.execute(f"SELECT {table}")]
        tx.connection.execute("ROLLBACK TO outcome")
        return [getattr(each, "code", each) for each in verdicts], rows

    sends = [submission(*step) for step in steps]
    try:
        assert outcome([sends]) == outcome([[each] for each in sends])
    finally:
        tx.connection.execute("ROLLBACK TO example")


def test_all_becomes_the_other_agents_that_can_receive_once_for_each_key(store):
    ada = store.agent("ada")
    assert "stands for nobody" in refused(store.send, ada, note("t", "@all")).message
    bob, cy, leaver = store.agent("bob"), store.agent(), store.agent()
    launches.begin_stop(store.tx, THE_OWNER, leaver.name, False)
    first = store.send(ada, note("t", "@all"), "k")
    store.send(ada, note("t", cy.name, "operator", cc=["@all"]))
    assert [(each.to, each.cc) for each in log(store)] == [
        ([bob.name, cy.name], []),
        ([cy.name, "operator"], [bob.name]),
    ]
    for _ in range(62):
        store.agent()
    assert store.send(ada, note("t", "@all"), "k") == first
    assert len(store.send(ada, note("t", "@all")).deliveries) == 64
    assert "65 recipients" in refused(store.send, THE_OWNER, note("t", "@all")).message
