"""Old mail, written straight into a stopped hub's database, since sending a million takes minutes.

The schema's triggers keep the counters and events, and the store's own code makes the search index.
"""

import os
from contextlib import closing
from itertools import count as numbers
from itertools import islice

import msgspec

from runbus.rules.limits import Limits
from runbus.store.db.sql import Transaction, timestamp
from runbus.store.db.statedir import DATABASE
from runbus.store.mail import messages, search
from runbus.store.sending.insert_buffer import ADD_MESSAGES, MessageRow

from .arrivals import Void
from .cluster import RUN, Cluster
from .prose import prose

BODY_BYTES = 200
RARE_WORD = "quokka"
_WEEK = 7 * 24 * 3600
_TYPES = ("finding", "rank", "question", "answer", *["note"] * 16)
_READ_COPIES = """
    INSERT INTO delivery (message, run, recipient, state, since)
    SELECT id, run, json_extract(audience, '$[0][0]'), 'tool-read', ts FROM message"""
_KEYS = """
    INSERT INTO request (sender, key, content, message)
    SELECT sender, randomblob(16), randomblob(32), id FROM message ORDER BY 1, 2"""


def backfill(bus: Cluster, names: list[str], count: int) -> None:
    """A week of read mail for a hub that has none. Each of `names` writes to the next.

    Of every 20 messages, 4 make a thread about a finding. The first holds `RARE_WORD`.
    The last tenth is all one thread, as when agents only ever reply.
    """
    run, seqs = bus.hub.client.run(RUN).id, {name: numbers(1) for name in names}
    audiences = [([name], []) for name in names[1:] + names[:1]]
    long_thread = count * 9 // 10 // len(_TYPES) * len(_TYPES)  # where its finding stands

    def rows():
        previous = finding = ts = ""
        for at in range(count):
            step, turn, text = at % len(_TYPES), at % len(names), prose(BODY_BYTES)
            sender, kind = names[turn], _TYPES[step] if at <= long_thread else "answer"
            seq = next(seqs[sender])
            body: dict[str, object] = {"text": text}
            if kind == "finding":
                finding, ts = f"{sender}-{seq}", timestamp(_WEEK * (at / count - 1))
                body = {"id": finding, "claim": text if at else RARE_WORD, "provenance": "computed"}
            elif kind == "rank":
                body = {"re": finding, "score": at % 97 / 97, "basis": text}
            elif kind != "note":
                body["re"] = previous
            previous = f"{sender}-{seq}"
            uid = f"{at:012x}{os.urandom(10).hex()}"
            thread = 1 + min(at - step, long_thread) if "re" in body else None
            stored = msgspec.json.encode(body).decode()
            yield MessageRow(1 + at, run, sender, seq, ts, kind, stored, uid, thread, audiences[turn])

    bus.hub.kill()
    with closing(Transaction(bus.hub.state / DATABASE, Limits())) as tx:
        if messages.last_position(tx):
            raise Void("Only a hub with no mail can be backfilled.")
        # Without a journal the file is written once. The controller turns WAL on again.
        tx.connection.executescript("PRAGMA journal_mode = off; PRAGMA cache_size = -262144; BEGIN")
        waiting = rows()
        while some := list(islice(waiting, 4096)):
            tx.change_all(ADD_MESSAGES, some)
        tx.connection.execute(_READ_COPIES)
        tx.connection.execute(_KEYS)
        search.catch_up(tx)
        tx.connection.execute("COMMIT")
    bus.restart()
    if (held := bus.hub.client.run(RUN)).messages != count or held.deliveries.get("tool-read") != count:
        raise Void(f"After a backfill of {count:,} messages, the hub reports {held}.")
