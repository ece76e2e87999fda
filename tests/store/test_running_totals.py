"""Boards and threads are kept as running totals. They must show what the messages themselves say."""

import json
import random
from collections import Counter
from contextlib import closing
from importlib.resources import files
from statistics import fmean
from tempfile import TemporaryFile

import pytest

from runbus.rules import envelope
from runbus.rules.authority import THE_OWNER
from runbus.rules.body import RANKABLE, encode_body
from runbus.rules.draft import Draft, new_key
from runbus.rules.limits import Limits
from runbus.rules.link.outbox import from_draft
from runbus.rules.requests import NewRun
from runbus.store.db import statedir
from runbus.store.db.sql import Transaction
from runbus.store.mail import listings, messages, search
from runbus.store.retention import archives, importing
from runbus.store.runs import runs
from runbus.store.sending.admission import AdmissionBatch, Ledger
from runbus.store.views import boards, feeds
from support.hub import drifted_counters

# Rows reach SQLite inside JSON, and these would change if it took them for anything but text.
TEXTS = [
    "007",
    "7",
    "1e3",
    "null",
    "[1]",
    '{"a":1}',
    '"a"',
    "a\\",
    "\\u0000",
    "a\u2028b",
    "𠀀😀",
    "\x01\t\x7f",
]
ALL = 2**53
each_seed = pytest.mark.parametrize("seed", range(5))


def converse(store, run, seed, count=120):
    """Random mail, in batches. Returns the drafts."""
    chance, agents = random.Random(seed), [store.agent(run=run) for _ in range(3)]
    names, sent, drafts = [each.name for each in agents], {}, []

    def text():
        return chance.choice(TEXTS)

    def draft():
        rankable = [name for name, kind in sent.items() if kind in RANKABLE]
        bodies = {
            "note": {"text": text()},
            "cost": {"consumed": text(), "produced": text()},
            "finding": {"claim": text(), "provenance": "computed", "refs": [text()], "confidence": 5e-324},
            "handoff": {"path": text(), "status": "ready"},
            "question": {"text": text()},
        }
        if sent:
            bodies["answer"] = {"re": chance.choice(list(sent)), "text": text()}
        if rankable:
            score = chance.choice([0, 1, 0.25, 0.5, 2**-30])
            bodies["rank"] = {"re": chance.choice(rankable[:6]), "score": score, "basis": text()}
        kind = chance.choice([*bodies, *["rank"] * bool(rankable)])
        return Draft(kind, bodies[kind], names, subject=text())

    while len(drafts) < count:
        batch = AdmissionBatch(store.tx, run, Ledger())
        for caller in chance.choices(agents, k=10):
            drafts.append(each := draft())
            batch.expect([submission := from_draft(caller.name, run, new_key(), each)])
            sent[batch.send(caller, submission, None).id] = each.type
        batch.write()
    return drafts


def log(db, run):
    return [messages.view(row) for row in listings.oldest(db, THE_OWNER, 0, -1, run=run)]


def check_boards(db, run, answers_stand=True):
    mail = log(db, run)

    def of(kind):
        return [each for each in mail if each.type == kind]

    def card(message):
        latest = {each.agent: each for each in of("rank") if each.body["re"] == message.id}
        ranks = sorted(latest.values(), key=lambda each: -each.position)
        score = fmean(each.body["score"] for each in ranks) if ranks else None
        return boards.Card(message, score, len(ranks), ranks)

    answered = {each.body["re"] for each in of("answer") if answers_stand}
    for name, shown in {
        "findings": of("finding"),
        "questions": [each for each in of("question") if each.id not in answered],
        "handoffs": {(each.agent, each.body["path"]): each for each in of("handoff")}.values(),
        "costs": of("cost"),
    }.items():
        cards = sorted(map(card, shown), key=lambda each: -each.message.position)
        if name == "findings":
            cards.sort(key=lambda each: 1 if each.score is None else -each.score)
        assert cards and boards.board(db, THE_OWNER, run, name, 0, -1) == boards.Board(len(cards), cards)
    pairs = {(each.sender, each.recipient): each.messages for each in boards.pairs(db, run, -1)}
    assert pairs == Counter((each.agent, name) for each in mail for name in each.to)


def check_threads(db, run):
    mail = log(db, run)
    for until in (ALL, *(each.position for each in mail[::17])):
        turns = {}
        for each in (each for each in mail if each.position <= until):
            turns[each.id] = turns.get(each.body.get("re"), [])
            turns[each.id].append(each)
        expected = {(all_[-1].position, all_[0].id, len(all_) - 1) for all_ in turns.values()}
        found, before = [], ALL
        while page := feeds.threads(db, THE_OWNER, run, until, before, 7):
            found += [(each.position, each.first.message.id, each.replies) for each in page]
            before = page[-1].position
        assert found == sorted(expected, reverse=True)


def imported(store, tmp_path, run, **extra):
    path = tmp_path / "messages.jsonl"
    lines = (
        envelope.line(it.run, it.agent, it.seq, it.ts, it.type, encode_body(extra | it.body))
        for it in log(store.tx, run)
    )
    path.write_text("".join(lines), "utf-8")
    with TemporaryFile() as rows:
        return importing.store(store.tx, importing.check(path, rows, Limits(), True, None), None).id


@each_seed
def test_text_survives_a_batch_and_the_digests_agree_with_it(store, seed):
    drafts = converse(store, store.run, seed)
    converse(store, runs.create(store.tx, THE_OWNER, NewRun("other")).id, seed + 1)
    stored = [
        (it.subject, {k: v for k, v in it.body.items() if k != "id"}) for it in log(store.tx, store.run)
    ]
    assert json.dumps(stored, sort_keys=True) == json.dumps(
        [(each.subject, each.body) for each in drafts], sort_keys=True
    )
    check_boards(store.tx, store.run)
    check_threads(store.tx, store.run)


@each_seed
def test_an_import_keeps_extra_fields_and_has_digests_of_its_own(store, tmp_path, seed):
    converse(store, store.run, seed)
    extra = {"big": 10**40 + 1, "path": 1.5e300, "score": {"re": TEXTS}, 'a\\"': [-0.0, None, True]}
    run = imported(store, tmp_path, store.run, **extra)
    assert [encode_body(each.body) for each in log(store.tx, run)] == [
        encode_body(extra | each.body) for each in log(store.tx, store.run)
    ]
    for each in (run, store.run):
        check_boards(store.tx, each)
        check_threads(store.tx, each)


@each_seed
def test_migration_works_out_the_digests_of_older_mail(store, tmp_path, seed):
    converse(store, store.run, seed)
    run = imported(store, tmp_path, store.run)
    store.tx.connection.execute("COMMIT")
    with closing(Transaction(tmp_path / "old", Limits())) as old:
        old.connection.executescript((files("runbus.store.migrations") / "0001_initial.sql").read_text())
        old.connection.execute("ATTACH ? AS new", [str(tmp_path / "db")])
        first = ", ".join(row["name"] for row in old.connection.execute("PRAGMA main.table_info(message)"))
        for copied in (
            "identity (name, kind) SELECT name, kind FROM new.identity"
            " WHERE name NOT IN ('operator', 'runbus')",
            "run (id, name, state, created) SELECT id, name, state, created FROM new.run",
            f"message SELECT {first} FROM new.message",
            "delivery (message, run, recipient, state, since)"
            " SELECT message, run, recipient, state, since FROM new.delivery",
        ):
            old.connection.execute(f"INSERT INTO main.{copied}")
        old.connection.execute("PRAGMA user_version = 1")
    statedir.migrate(tmp_path / "old")
    with closing(Transaction(tmp_path / "old", Limits())) as db:
        assert drifted_counters(db.connection) == []
        for each in (run, store.run):
            check_boards(db, each)
            check_threads(db, each)


@each_seed
def test_archival_leaves_nothing_of_its_run_and_all_of_another(store, tmp_path, seed):
    tx, kept = store.tx, runs.create(store.tx, THE_OWNER, NewRun("kept")).id
    for turn, run in enumerate([store.run, kept] * 2):
        converse(store, run, seed + turn, 60)
    gone = [store.run, imported(store, tmp_path, store.run, big=10**40, words=TEXTS)]
    tx.connection.execute("UPDATE delivery SET state = 'cancelled'")
    for run in gone:
        archives.begin(tx, THE_OWNER, run, tmp_path / run)
        while archives.delete_some(tx, run)["step"] != "done":
            pass
    tables = tx.connection.execute(
        "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE c.name = 'run'"
    ).fetchall()
    holding = [
        t
        for (t,) in tables
        if tx.connection.execute(f"SELECT 1 FROM {t} WHERE run IN (?, ?)", gone).fetchone()
    ]
    assert holding == ["archive"]
    tx.connection.execute("CREATE VIRTUAL TABLE temp.entry USING fts5vocab (main, search, instance)")
    indexed = {position for (position,) in tx.connection.execute("SELECT doc FROM entry")}
    assert indexed == {each.position for each in log(tx, kept)}
    check_boards(tx, kept, answers_stand=False)  # all mail was withdrawn above
    check_threads(tx, kept)


def test_an_agent_does_not_find_imported_mail_that_bears_its_name(store, tmp_path):
    writer = store.agent()
    store.send(writer, Draft("note", {"text": "lantern"}, ["operator"]))
    imported(store, tmp_path, store.run)
    assert [each.run_id for each in search.find(store.tx, writer, store.run, "lantern", ALL, 20)] == [
        store.run
    ]


def test_migration_keeps_a_rekey_invite_leading_to_general(tmp_path):
    with closing(Transaction(tmp_path / "old", Limits())) as old:
        old.connection.executescript(
            (files("runbus.store.migrations") / "0001_initial.sql").read_text()
            + """INSERT INTO run (id, name, state, created) VALUES ('run-1', 'general', 'open', '');
                 INSERT INTO invite (id, hash, agent, made_by, expires)
                     VALUES ('plain', 1, NULL, 'operator', ''), ('rekey', 2, 'someone', 'operator', '');
                 PRAGMA user_version = 1"""
        )
    statedir.migrate(tmp_path / "old")
    with closing(Transaction(tmp_path / "old", Limits())) as db:
        assert dict(db.connection.execute("SELECT id, run FROM invite")) == {"plain": None, "rekey": "run-1"}
