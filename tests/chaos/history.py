"""What the participants wrote down, beside what the controller stored, and the checks between the two."""

import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from itertools import pairwise

from benchmarks.arrivals import Copy, Void, exactly_once
from benchmarks.cluster import RUN
from runbus.rules.states import DELIVERY_MOVES
from support.hub import drifted_counters

from . import work_checks
from .journal import said

_OF_MAIL = f"(SELECT id FROM run WHERE name = '{RUN}')"
_MESSAGES = f"SELECT sender, seq, body ->> 'text' FROM message WHERE run = {_OF_MAIL} ORDER BY id"
_DELIVERIES = f"""SELECT d.id, sender || '-' || seq, recipient, body ->> 'text', state
    FROM delivery d JOIN message m ON m.id = d.message WHERE d.run = {_OF_MAIL}"""
_EVENTS = "SELECT delivery, state FROM event WHERE kind = 'receipt' ORDER BY id"


class History:
    def __init__(self, folder):
        self.folder, self.said = folder, said(folder)
        self.receipts = defaultdict(list)
        with closing(sqlite3.connect(folder / "runbus.db")) as db:
            self.messages = db.execute(_MESSAGES).fetchall()
            self.deliveries = db.execute(_DELIVERIES).fetchall()
            for delivery, state in db.execute(_EVENTS):
                self.receipts[delivery].append(state)
            self.drift = drifted_counters(db)
            self.damage = [row for row in db.execute("PRAGMA integrity_check") if row != ("ok",)]

    def summary(self):
        states = Counter(state for *_, state in self.deliveries)
        moves = Counter(move for states in self.receipts.values() for move in pairwise(states))
        return (
            f"{len(self.messages):,} messages; {states['tool-read']:,} copies read and "
            f"{states['cancelled']:,} cancelled; {len(self.said['accepted']) - len(self.said['offered']):,} "
            f"keys repeated; {moves['host-uncertain', 'host-stored']:,} copies sent again; "
            f"{len(self.said['retried']):,} of the team's commands repeated."
        )

    def violations(self):
        """The cases against each promise that was broken."""
        found = defaultdict(list)
        for promise, case in self.breaches():
            found[promise].append(case)
        return dict(found)

    def breaches(self):
        yield from (("counters", each) for each in self.drift)
        yield from (("database", each) for each in self.damage)
        for check in (self._admission, self._sequences, self._arrivals, self._receipts):
            yield from check()
        yield from work_checks.breaches(self.folder, self.said)

    def _admission(self):
        offered = {(sender, number): text for sender, number, text, _ in self.said["offered"]}
        stored = {text: f"{sender}-{seq}" for sender, seq, text in self.messages}
        for sender, number, promised in self.said["accepted"]:
            found = stored.get(offered[sender, number])
            if found is None:
                yield "lost", (sender, number)
            elif promised not in (None, found):
                yield "answer", (promised, found)
        sent = {(sender, text) for (sender, _), text in offered.items()}
        for (sender, text), count in Counter((sender, text) for sender, _, text in self.messages).items():
            if count > 1:
                yield "doubled", stored[text]
            if (sender, text) not in sent:
                yield "invented", stored[text]
        yield from (("refused", each) for each in self.said["refused"] if "No space left" not in each[2])

    def _sequences(self):
        last = {}
        for sender, seq, text in self.messages:
            last_seq, last_number = last.get(sender, (0, 0))
            if seq != last_seq + 1:
                yield "gap", (sender, last_seq, seq)
            if _number(text) < last_number:
                yield "order", f"{sender}-{seq}"
            last[sender] = seq, _number(text)

    def _arrivals(self):
        ids = {text: f"{sender}-{seq}" for sender, seq, text in self.messages}
        cancelled = {(message, to) for _, message, to, _, state in self.deliveries if state == "cancelled"}
        copies = (Copy(ids.get(text), to, text) for *_, text, named in self.said["offered"] for to in named)
        read = [Copy(message, reader, text) for reader, message, text in self.said["read"]]
        try:
            exactly_once((each for each in copies if each[:2] not in cancelled), read)
        except Void as void:
            yield "arrival", str(void)
        last = {}
        for message, reader, text in read:
            pair = message.rpartition("-")[0], reader
            if _number(text) < last.get(pair, 0):
                yield "reading order", (message, reader)
            last[pair] = _number(text)
        asked, granted = ({each[1:] for each in self.said[kind]} for kind in ("cancelling", "cancelled"))
        missed = {(message, reader) for reader, message, _ in self.said["missed"]}
        yield from (("cancel", each) for each in (cancelled - asked) | ((granted | missed) - cancelled))

    def _receipts(self):
        for delivery, message, to, _, state in self.deliveries:
            states = self.receipts[delivery]
            allowed = all(new in DELIVERY_MOVES[old] for old, new in pairwise(states))
            if not (allowed and states[:1] == ["host-stored"] and states[-1] == state):
                yield "receipt", (message, to, states)
            if state not in ("tool-read", "cancelled"):
                yield "unresolved", (message, to, state)


def _number(text):
    return int(text.split()[1])
