"""What the controller offers a spool, and how far it believes the reply."""

from runbus.rules.authority import THE_OWNER
from runbus.rules.link.wire import DeliveryReport
from runbus.rules.states import DELIVERY_MOVES
from runbus.store.agents import exchanges, launches
from runbus.store.agents.exchanges import Offer
from runbus.store.mail import deliveries
from support.hub import note

NOTHING = Offer([], {}, {}, {})


def offer(store, agent):
    return exchanges.offer(store.tx, launches.find(store.tx, agent))


def states(store):
    return [each.state for each in deliveries.page(store.tx, store.run, limit=100)]


def test_mail_leaves_eight_at_a_time_and_only_once_the_node_has_answered_for_the_last(store):
    agent = store.agent().name
    ids = [store.send(THE_OWNER, note("t", agent)).id for _ in range(10)]
    assert [each.id for each in offer(store, agent).store] == ids[:8]
    assert states(store) == ["host-uncertain"] * 8 + ["host-stored"] * 2

    again = offer(store, agent)
    assert (again.store, list(again.ask)) == ([], ids[:8])
    holds = [DeliveryReport(each, "node-stored") for each in ids[:7]] + [DeliveryReport(ids[7], "absent")]
    exchanges.settle(store.tx, store.run, agent, again, holds, [])
    assert [each.id for each in offer(store, agent).store] == ids[7:]


def test_a_late_or_unasked_report_moves_nothing_back(store):
    agent = store.agent().name
    sent = store.send(THE_OWNER, note("t", agent))
    offer(store, agent)
    for reported, state in [
        ("absent", "host-uncertain"),
        ("session-included", "host-uncertain"),
        ("tool-read", "tool-read"),
        ("node-stored", "tool-read"),
        ("cancelled", "tool-read"),
    ]:
        exchanges.settle(store.tx, store.run, agent, NOTHING, [], [DeliveryReport(sent.id, reported)])
        assert states(store) == [state]


def test_a_spool_speaks_only_for_its_own_agents_copies(store):
    liar, other = store.agent().name, store.agent().name
    theirs, both = (store.send(THE_OWNER, note("t", *to)).id for to in ([other], [other, liar]))
    claims = [DeliveryReport(message, "tool-read") for message in (theirs, both, "nobody-1", "not an id")]
    exchanges.settle(store.tx, store.run, liar, NOTHING, [], claims)
    assert states(store) == ["host-stored"] * 3  # a receipt for mail that never left is about other mail
    for agent in (liar, other):
        offer(store, agent)
    exchanges.settle(store.tx, store.run, liar, NOTHING, [], claims)
    assert states(store) == ["host-uncertain", "host-uncertain", "tool-read"]


def test_a_cancel_that_came_while_the_node_was_asked_is_not_forgotten(store):
    agent = store.agent().name
    sent = store.send(THE_OWNER, note("t", agent))
    offer(store, agent)
    asked = offer(store, agent)
    deliveries.cancel(store.tx, THE_OWNER, sent.deliveries[0].id)
    exchanges.settle(store.tx, store.run, agent, asked, [DeliveryReport(sent.id, "absent")], [])
    assert states(store) == ["cancelled"] and not offer(store, agent)


def test_the_database_makes_exactly_the_moves_of_the_table(store):
    direct = "UPDATE delivery SET state = ?, wake = 'granted' WHERE id = ?"
    for old, moves in DELIVERY_MOVES.items():
        for new in DELIVERY_MOVES:
            delivery = store.send(THE_OWNER, note("t", "operator")).deliveries[0].id
            store.tx.connection.execute(direct, [old, delivery])
            assert deliveries.move(store.tx, [delivery], new) == (new in moves), (old, new)
            found = deliveries.find(store.tx, THE_OWNER, delivery)
            assert found["resolved"] == (not DELIVERY_MOVES[found["state"]])


def test_a_senders_receipts_page_without_loss_or_repeat(store):
    sender, other = store.agent(), store.agent()
    own = []
    for _ in range(4):
        own += [each.id for each in store.send(sender, note("t", "operator", other.name)).deliveries]
        store.send(other, note("t", "operator"))
    paged = [0]
    while page := deliveries.page(store.tx, store.run, after=paged[-1], limit=3, sender=sender.name):
        paged += [each.id for each in page]
    assert paged[1:] == own
