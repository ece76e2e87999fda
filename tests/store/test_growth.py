"""A view's work, counted in SQLite's steps, does not grow with mail that it does not show."""

from datetime import datetime

import pytest

from runbus.rules.authority import THE_OWNER, Caller
from runbus.rules.draft import Draft, reply_draft
from runbus.rules.limits import Limits
from runbus.rules.requests import NewRun
from runbus.store.db import hub
from runbus.store.mail import listings, log, messages
from runbus.store.runs import runs
from runbus.store.views import events, feeds
from support.hub import note

END = 2**53


def replay(db, run):
    kinds, cursor = [], 0
    while cursor < events.last(db):
        found, cursor = events.page(db, THE_OWNER, run, cursor)
        kinds += [each.kind for each in found]
    return kinds


def feed(db, **filters):
    return [each.message.id for each in feeds.newest(db, THE_OWNER, END, 10, **filters)]


def outsiders_turns(db, run, _):
    root = messages.find(db, THE_OWNER, run, "operator-2")
    return listings.thread(db, Caller("nobody", "joined", run=run), root, 0, 5)


def logged(db, run, senders=(), since=None, tail=None):
    found = log.page(db, THE_OWNER, runs.by_id(db, run), 0, 10, senders=senders, since=since, tail=tail)
    return len(found)


VIEWS = {
    "tail of a log, and a log since a time": (
        lambda db, big, _: logged(db, big, tail=3) + logged(db, big, since=datetime(2999, 1, 1)),
        3,
    ),
    "log of a quiet sender": (lambda db, big, _: logged(db, big, ["nobody"], tail=3), 0),
    "events of a small run": (lambda db, _, small: replay(db, small), ["run", "message", "receipt"]),
    "sender in a small run": (lambda db, _, small: feed(db, run=small, sender="operator"), ["operator-1"]),
    "recipient in a small run": (
        lambda db, _, small: feed(db, run=small, recipient="operator"),
        ["operator-1"],
    ),
    "sender and type": (lambda db, *_: feed(db, sender="operator", type="question"), ["operator-1"]),
    "recipient and type": (lambda db, *_: feed(db, recipient="operator", type="question"), ["operator-1"]),
    "recipient and another sender": (lambda db, *_: feed(db, recipient="operator", sender="nobody"), []),
    "sender and another recipient": (lambda db, *_: feed(db, recipient="nobody", sender="operator"), []),
    "long thread, for an outsider": (outsiders_turns, []),
    "threads": (
        lambda db, big, _: [each.first.message.id for each in feeds.threads(db, THE_OWNER, big, END, END, 9)],
        ["operator-2", "operator-1"],
    ),
    "long thread": (
        lambda db, big, _: len(feeds.thread_of(db, THE_OWNER, big, "operator-2", END, 5).latest),
        5,
    ),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_passes_over_a_long_thread(store, name):
    view, expected = VIEWS[name]
    small = runs.create(store.tx, THE_OWNER, NewRun("small")).id
    store.send(THE_OWNER, Draft("question", {"text": "t"}, ["operator"]))
    store.send(THE_OWNER, note("t", "operator"), run=small)
    root = store.send(THE_OWNER, note("t", "operator")).id

    def steps_after(replies):
        for _ in range(replies):
            store.send(THE_OWNER, reply_draft(root, "t"))
        steps = []
        store.tx.connection.set_progress_handler(lambda: steps.append(1), 1)
        assert view(store.tx, store.run, small) == expected
        store.tx.connection.set_progress_handler(None, 1)
        return len(steps)

    assert 1.2 * steps_after(150) > steps_after(800)


@pytest.mark.parametrize("last_tenth", [False, True])
def test_a_send_costs_the_same_however_much_mail_waits(store, last_tenth):
    quiet = store.agent(run=runs.create(store.tx, THE_OWNER, NewRun("quiet")).id)

    def steps_after(sends):
        for _ in range(sends):
            store.send(THE_OWNER, note("t", "operator"))
        if last_tenth:
            store.tx.limits = Limits(unresolved=hub.facts(store.tx)["unresolved"] + 1)
        steps = []
        store.tx.connection.set_progress_handler(lambda: steps.append(1), 1)
        store.send(quiet, note("t", "operator"))
        store.tx.connection.set_progress_handler(None, 1)
        store.tx.limits = Limits()
        return len(steps)

    assert 1.2 * steps_after(50) > steps_after(400)
