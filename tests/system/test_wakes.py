"""Who may wake whom, how often, and what a joined agent's own adapter may claim."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from runbus.rules.wakes import DEFAULT_BUDGET, Binding, Submitted
from support.hub import note, refused
from support.party import Member, Party


@pytest.fixture
def party(shared):
    return Party(shared)


@pytest.fixture
def ring(shared):
    return Party(shared, wake=True)


def wake(party, *to):
    draft, client = note("wake up", *to), party.hub.client
    return client.confirm(draft, client.preview(draft, party.run))


def report(member, sent, state, session="s1"):
    return member.submitted(sent.deliveries[0].id, Submitted(session, state)).state


def warnings(party):
    return " ".join(each for each in party.hub.client.status().warnings if party.run in each)


def test_a_confirmation_fits_only_its_message_recipients_key_run_and_operator(shared, party):
    a, _, elsewhere = party.wakeable("a"), party.wakeable("b"), Party(shared)
    elsewhere.wakeable("a")
    client, draft = shared.client, note("t", "a")
    preview = client.preview(draft, party.run)
    assert ([each.name for each in preview.to], preview.body) == ([a.name], draft.body)
    for attempt in (
        lambda: client.send(replace(draft, mode="direct"), party.run, key=preview.key),
        lambda: client.confirm(note("other", "a"), preview),
        lambda: client.confirm(note("t", "b"), preview),
        lambda: client.confirm(note("t", "a", cc=["b"]), preview),
        lambda: client.confirm(note("t", "a", subject="s"), preview),
        lambda: client.confirm(draft, replace(preview, key="another")),
        lambda: client.confirm(draft, replace(preview, run=elsewhere.run)),
        lambda: client.confirm(draft, replace(preview, confirmation="é")),
        lambda: shared.operator("ada", "send").confirm(draft, preview),
    ):
        assert refused(attempt).code == "unconfirmed"
    assert client.log(party.run) == []
    assert client.confirm(draft, preview) == client.confirm(draft, preview)
    assert refused(client.send, draft, party.run, key=preview.key).code == "key-reused"
    assert a.unread() == 1


def test_a_confirmation_lapses_when_the_label_changes_hands(shared, party):
    shown, draft = party.wakeable("a"), note("t", "a")
    preview = shared.client.preview(draft, party.run)
    shown.leave()
    party.wakeable("a")
    assert refused(shared.client.confirm, draft, preview).code == "unconfirmed"


def test_direct_mail_to_someone_with_no_adapter_is_refused_whole(shared, party):
    a, _ = party.wakeable("a"), party.join("b")
    assert {refused(wake, party, "a", other).code for other in ("b", "operator")} == {"no-adapter"}
    a.bind(Binding())
    assert (refused(wake, party, "a").code, a.unread()) == ("no-adapter", 0)


def test_only_a_launch_with_may_wake_wakes_in_an_ordinary_run_and_only_when_it_asks(shared, party):
    sleeper, direct = party.wakeable("a"), note("t", "a", mode="direct")
    allowed, other = shared.puppet(party.run, may_wake=True), shared.puppet(party.run)
    for send in (other.mail.send, party.join().send):
        assert "may not wake" in refused(send, direct).message
    allowed.mail.send(note("t", "a"))
    allowed.mail.send(direct)
    assert sleeper.due(wait=30).next.id == f"{allowed.name}-2"
    assert shared.client.run(party.run).wakes.budget == DEFAULT_BUDGET - 1
    for each in (allowed, other):
        shared.client.stop_agent(each.name)


def test_in_a_waking_run_agents_mail_is_direct_where_it_can_be_unless_they_say_otherwise(shared, ring):
    sender, _, _ = ring.join(), ring.wakeable("a"), ring.join("b")
    sender.send(note("t", "a", "b", "operator"))
    assert [each.direct for each in sender.receipts()] == [True, False, False]
    assert not ring.receipt(sender.send(note("t", "a", mode="inbox"))).direct
    assert not ring.receipt(shared.client.send(note("t", "a"), ring.run)).direct


def test_a_ring_of_three_stops_at_the_budget_and_a_refill_lets_it_go_on(shared, ring):
    members = [ring.wakeable() for _ in range(3)]
    members[-1].send(note("pass it on", members[0].name))

    def go_round(woken):
        while message := (member := members[woken % 3]).due().next:
            for state in ("uncertain", "session-included"):
                member.submitted(message.delivery, Submitted("s1", state))
            woken += 1
            member.send(note("pass it on", members[woken % 3].name))
        return woken

    assert go_round(0) == DEFAULT_BUDGET
    (held,) = shared.client.receipts(ring.run, unresolved=True)
    assert "budget is used up" in held.detail and f"run wakes {ring.run} --add" in warnings(ring)
    stuck = members[DEFAULT_BUDGET % 3]
    assert stuck.inbox()[0].id == held.message
    assert refused(stuck.submitted, held.id, Submitted("s1", "uncertain")).code == "too-late"
    by_operator = wake(ring, stuck.name)
    assert report(stuck, by_operator, "uncertain") == "uncertain"
    assert shared.client.change_wakes(ring.run, add=2).wakes.budget == 1
    assert go_round(DEFAULT_BUDGET) == DEFAULT_BUDGET + 2


def test_a_pause_holds_every_wake_until_it_ends_and_mail_read_meanwhile_costs_nothing(shared, ring):
    sender, a = ring.join(), ring.wakeable("a")
    before = sender.send(note("t", "a"))
    shared.client.change_wakes(ring.run, paused=True)
    read, during = sender.send(note("t", "a")), wake(ring, "a")
    a.read(read.id)
    assert all("paused" in ring.receipt(each).detail for each in (before, during))
    assert a.due().next is None and refused(report, a, before, "uncertain").code == "too-late"
    assert "--resume" in warnings(ring)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(a.due, wait=60)
        assert shared.client.change_wakes(ring.run, paused=False).wakes.budget == DEFAULT_BUDGET - 1
        assert waiting.result(30).next.id == before.id
    assert (ring.receipt(during).detail, warnings(ring)) == (None, "")


def test_a_run_counts_as_held_every_wake_whose_receipt_says_that_it_waits(shared, party):
    party.wakeable("a")
    sent = wake(party, "a")
    wakes = shared.client.change_wakes(party.run, paused=True).wakes
    assert "wake waits" in party.receipt(sent).detail and wakes.held == 1


def test_a_delivery_is_claimed_once_and_only_its_session_can_prove_it(shared, party):
    a, b = party.wakeable("a"), party.wakeable("b")
    sent = wake(party, "a")
    assert refused(report, a, sent, "session-included").code == "wrong-session"
    assert refused(report, b, sent, "uncertain").code == "unknown-delivery"
    assert refused(report, a, sent, "uncertain", "s2").code == "too-late"
    with ThreadPoolExecutor(4) as pool:
        claims = [pool.submit(report, Member(shared.url, a.joined), sent, "uncertain") for _ in range(4)]
    assert [each.exception().code for each in claims if each.exception()] == ["too-late"] * 3

    assert (a.due().next, [each.id for each in a.due().unproved]) == (None, [sent.id])
    a.read(sent.id)
    a.reply(sent.id, "t")
    assert party.receipt(sent).state == "uncertain"
    assert refused(shared.client.cancel, sent.deliveries[0].id).code == "too-late"
    assert refused(report, a, sent, "session-included", "s2").code == "wrong-session"
    for state in ("session-included", "adapter-submitted", "failed"):
        assert report(a, sent, state) == "session-included"
    assert a.due().unproved == []


def test_mail_that_was_claimed_and_never_submitted_is_listed_until_it_is_read(shared, party):
    def listed(**options):
        return [each.id for each in a.inbox(**options)]

    a = party.wakeable("a")
    read, answered, accepted = claimed = [wake(party, "a") for _ in range(3)]
    plain = party.join().send(note("t", "a"))
    for each in claimed:
        report(a, each, "uncertain")
    report(a, accepted, "adapter-submitted")
    assert (listed(), a.unread()) == ([read.id, answered.id, plain.id], 3)
    assert listed(sender="operator", wait=30) == [read.id, answered.id]

    a.read(read.id)
    a.reply(answered.id, "t")
    a.read(accepted.id)
    assert (listed(), a.unread()) == ([plain.id], 1)
    assert [party.receipt(each).state for each in claimed] == ["uncertain", "uncertain", "adapter-submitted"]
    assert "tool read it" in party.receipt(read).detail and len(a.due().unproved) == 3


def test_mail_that_is_read_cancelled_or_not_direct_cannot_be_claimed(shared, party):
    a = party.wakeable("a")
    read, cancelled, plain = wake(party, "a"), wake(party, "a"), shared.client.send(note("t", "a"), party.run)
    a.read(read.id)
    shared.client.cancel(cancelled.deliveries[0].id)
    assert a.due().next is None
    assert {refused(report, a, each, "uncertain").code for each in (read, cancelled, plain)} == {"too-late"}


def test_a_new_session_gets_nothing_until_an_operator_rebinds_it(shared, party):
    a = party.wakeable("a")
    assert refused(shared.client.rebind, a.name).code == "not-suspended"
    a.bind(Binding())
    assert a.bind(Binding("s2", "idle")).state == "suspended"
    sent = wake(party, "a")
    assert (a.due().next, a.unread()) == (None, 1)
    assert {refused(report, a, sent, "uncertain", session).code for session in ("s1", "s2")} == {"too-late"}
    shared.client.rebind(a.name)
    assert a.bind(Binding("s2", "idle")).state == "ready"
    assert report(a, sent, "uncertain", "s2") == "uncertain"


def test_joining_again_is_no_way_round_a_suspension(shared, party):
    code = party.invite().invite
    a = party.enter(code)
    for session in ("s1", "s2"):
        a.bind(Binding(session))
    party.enter(code, token=a.token)
    assert shared.client.agent(a.name).state == "suspended"


def test_a_claim_a_budget_and_a_pause_outlast_the_controller(hub):
    ring = Party(hub, wake=True)
    a = ring.wakeable("a")
    sent = ring.join().send(note("t", "a"))
    report(a, sent, "uncertain")
    before = hub.client.change_wakes(ring.run, paused=True).wakes
    hub.restart()
    assert hub.client.run(ring.run).wakes == before
    hub.client.change_wakes(ring.run, paused=False)
    assert refused(report, a, sent, "uncertain").code == "too-late"
    assert report(a, sent, "session-included") == "session-included"


def test_an_agent_at_an_approval_prompt_shows_in_status(shared, party):
    a = party.wakeable()
    for presence, warned in (("approval", True), ("busy", False)):
        assert a.bind(Binding("s1", presence)).presence == presence
        assert (
            any(
                f"{a.name} in {party.run} waits for approval" in each
                for each in shared.client.status().warnings
            )
            == warned
        )


@pytest.mark.parametrize("suspended", [False, True])
def test_a_moved_window_is_as_wakeable_as_it_was(shared, party, suspended):
    a, other = party.wakeable("a"), Party(shared)
    if suspended:
        a.bind(Binding("s2", "idle"))
    shared.client.move_agent(a.name, other.run)
    sent = wake(other, "a")
    assert (a.due().next and a.due().next.id) == (None if suspended else sent.id)
    assert refused(report, a, sent, "uncertain", "s2").code == "too-late"


@pytest.mark.parametrize("how", ["reported", "reported by a later session", "the window closed"])
def test_submitted_mail_that_the_runtime_missed_is_listed_until_it_is_read_or_proved(party, how):
    a = party.wakeable("a")
    early, read, proved = sent = [wake(party, "a") for _ in range(3)]
    for each in sent:
        report(a, each, "uncertain")
        report(a, each, "adapter-submitted")
    a.read(early.id)
    assert (a.inbox(), a.unread()) == ([], 0)
    if how == "the window closed":
        a.bind(Binding())
    else:
        states = {report(a, each, "missed", "s1" if how == "reported" else "s2") for each in sent}
        assert states == {"adapter-submitted"}
    assert ([each.id for each in a.inbox()], a.unread()) == ([read.id, proved.id], 2)
    a.read(read.id)
    report(a, proved, "session-included")
    assert (report(a, read, "missed"), a.inbox(), a.unread()) == ("adapter-submitted", [], 0)
