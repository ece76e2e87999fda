"""Whichever indexes a page walks, it holds what a plain filter over all the mail would."""

from itertools import product
from random import Random

import pytest

from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import Draft, reply_draft
from runbus.rules.requests import NewRun
from runbus.store.mail import deliveries, listings, messages
from runbus.store.runs import runs

END = 2**53


@pytest.fixture
def mail(store):
    """Two runs, in spells that favour some senders, recipients and types. It has the agents of the first."""
    dice, other = Random(1), runs.create(store.tx, THE_OWNER, NewRun("other")).id
    agents, sent = [store.agent() for _ in range(3)], []
    names = [each.name for each in agents]
    root = store.send(THE_OWNER, Draft("note", {"text": "root"}, names)).id
    for _ in range(8):
        senders, readers, kinds = ([dice.random() ** 3 for _ in range(count)] for count in (4, 4, 2))
        for _ in range(200):
            (sender,), (kind,) = (
                dice.choices([*agents, THE_OWNER], senders),
                dice.choices(["note", "question"], kinds),
            )
            if sender is THE_OWNER and dice.random() < 0.5:
                store.send(sender, Draft(kind, {"text": "t"}, ["operator"]), run=other)
                continue
            to = sorted(set(dice.choices([*names, "operator"], readers, k=2)))
            sent.append(
                store.send(sender, Draft(kind, {"text": "t"}, to, reply_to=dice.choice([root, None])))
            )
    for each in dice.sample(sent, 100):
        deliveries.cancel(store.tx, THE_OWNER, each.deliveries[0].id)
    return agents, other, [messages.at(store.tx, THE_OWNER, n) for n in range(1, 1602)]


def paged(page, cursor):
    found = []
    while positions := page(cursor):
        assert len(positions) <= 90 and len(found) % 90 == 0
        found, cursor = found + positions, positions[-1]
    return found


def test_every_mix_of_filters_in_both_directions(store, mail):
    agents, other, rows = mail
    people = [None, "operator", *(each.name for each in agents)]
    for run, sender, recipient, kind in product(
        [None, store.run, other], people, people, [None, "note", "question"]
    ):
        expected = [
            row["id"]
            for row in rows
            if (run or row["run"], sender or row["sender"], kind or row["type"])
            == (row["run"], row["sender"], row["type"])
            and (not recipient or f'"{recipient}"' in row["audience"])
        ]
        filters = {"run": run, "sender": sender, "recipient": recipient, "type": kind}
        for walk, start, step in ((listings.oldest, 0, 1), (listings.newest, END, -1)):

            def page(cursor, walk=walk, filters=filters):
                return [row["id"] for row in walk(store.tx, THE_OWNER, cursor, 90, **filters)]

            assert paged(page, start) == expected[::step], filters


def test_a_thread_holds_the_turns_that_its_reader_may_see(store, mail):
    agents, _, rows = mail
    turns = [row["id"] for row in rows if 1 in (row["id"], row["thread"])]
    for reader in (*agents, THE_OWNER):

        def page(cursor, reader=reader):
            return [each.position for each in listings.thread(store.tx, reader, rows[0], cursor, 90)]

        expected = [each for each in turns if messages.at(store.tx, reader, each)]
        assert paged(page, 0) == expected and len(expected) > 180


def test_turns_that_come_while_a_thread_is_read_leave_no_gap(store, monkeypatch):
    agent, rows = store.agent(), store.tx.rows
    root = store.send(THE_OWNER, Draft("note", {"text": "root"}, [agent.name])).id

    def then_two_turns(*statement, **values):
        monkeypatch.undo()
        found = rows(*statement, **values)
        store.send(THE_OWNER, reply_draft(store.send(agent, reply_draft(root, "sent")).id, "got"))
        return found

    first = messages.at(store.tx, agent, 1)
    monkeypatch.setattr(store.tx, "rows", then_two_turns)
    pages = [[each.position for each in listings.thread(store.tx, agent, first, 0, 9)] for _ in range(2)]
    assert pages == [[1], [1, 2, 3]]
