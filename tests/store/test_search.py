"""Whatever a person types is a valid query."""

import tracemalloc
from contextlib import closing
from dataclasses import replace
from importlib.resources import files
from unicodedata import normalize

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runbus.rules.authority import THE_OWNER
from runbus.rules.body import encode_body
from runbus.rules.draft import Draft
from runbus.rules.limits import Limits
from runbus.rules.requests import NewRun
from runbus.rules.text.search import MAX_QUERY, Hits
from runbus.store.db import statedir
from runbus.store.db.sql import Transaction
from runbus.store.mail import search
from runbus.store.retention import archives
from runbus.store.runs import runs
from runbus.store.sending.insert_buffer import ADD_MESSAGES, MessageRow
from support.hub import note

SYNTAX = [
    *"\"“”'*^:(){}+-,\\ \n",
    " AND ",
    " OR ",
    " NOT ",
    "NEAR(",
    "who:",
    "words:",
    "secret",
    "a",
    "日本",
    "½",
]
LETTERS = st.characters(codec="utf-8", exclude_characters="\0")
TYPED = st.lists(st.sampled_from(SYNTAX) | st.text(LETTERS, max_size=5), max_size=12).map("".join)
one_store = settings(
    deadline=None, max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def writer(store):
    return store.agent()


def found(store, caller, query):
    search.catch_up(store.tx)
    return [each.id for each in search.find(store.tx, caller, caller.run, query, 2**53, 20)]


@pytest.fixture
def outsider(store, writer):
    store.send(writer, note("a secret 日本 who words and or not near", "operator"))
    return store.agent()


@one_store
@given(query=TYPED | st.text(max_size=MAX_QUERY))
def test_any_text_is_a_query_and_none_reaches_other_peoples_mail(store, outsider, query):
    assert found(store, outsider, query) == []


@one_store
@given(text=TYPED)
def test_a_message_is_found_by_its_own_text(store, writer, text):
    sent = store.send(writer, note(f"word {text}", writer.name))
    assert found(store, writer, f"word {text}")[:1] == [sent.id]


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        ("CONNECTION cafe", True),
        ("connections", True),
        ("conn*", True),
        ("connecti*", True),
        ("runn*", True),
        ('"was reset"', True),
        ("“reset was”", False),
        ("reset OR missing", False),
        ("src/net.py:42", True),
        ("接続", True),
        ("続接", False),
        ("outage", True),
        ("provenance", False),
        ("a " * (MAX_QUERY // 2), True),
        ("*", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_word_must_be_in_the_subject_or_body(store, writer, query, matches):
    body = {
        "claim": "A connection was reset while running in the café: 接続エラー",
        "provenance": "computed",
        "refs": ["src/net.py:42"],
    }
    sent = store.send(writer, Draft("finding", body, ["operator"], subject="Outage"))
    assert found(store, THE_OWNER, query) == [sent.id] * matches


HASH = "871d0dc5b1a94c3e8f2d7a6b0c9e4f1a2b3c4d5e"
FOUND = [
    ("871d0dc", f"fixed in {HASH}."),
    (HASH, "fixed in 871d0dc"),
    ("871d0dc", "v1.2-14-g871d0dc5"),
    ("550e8400-e29b", "550e8400-e29b-41d4-a716-446655440000"),
    ("NullPointer", "threw NullPointerException"),
    ("java.lang.NullPointer", "java.lang.NullPointerException: x"),
    ("pointer", "NullPointerException"),
    ("nullpointerexception", "NullPointerException"),
    ("nullpoint*", "NullPointerException"),
    ("GitHub", "on github"),
    ("server", "HTTPServer"),
    ("url", "two URLs"),
    ("sha", "sha256"),
    ("encoder", "Base64Encoder"),
    ("userAuth*", "getUserAuthToken"),
    ("user_id", "get_user_id()"),
    ("net.py", "src/net.py:42"),
    ("FAILED", "\x1b[1;31mFAILED\x1b[0m test"),
    ("FAILED", r"'\x1b[31mFAILED'"),
    ("timeout", "\x1b[01;31m\x1b[Ktime\x1b[m\x1b[Kout"),
    ("로그인", "로그인을 못해요"),
    ("로그인", normalize("NFD", "로그인을")),
    ("データ", normalize("NFD", "データベース")),
    ("データ", "ﾃﾞｰﾀﾍﾞｰｽ"),
    ("ﾃﾞｰﾀ", "データベース"),
    ("\u0643\u062a\u0627\u0628", "\u06a9\u062a\u0627\u0628"),  # an Arabic keyboard's kaf
    ("123", "\u06f1\u06f2\u06f3"),
    ("api", "ＡＰＩの接続"),
    ("ສະບາຍ", "ສະບາຍດີ"),
    ("किताब", "यह किताब है"),
    ("STRASSE", "Straße"),
    ("lodz", "Łódź"),
    ("ΟΔΟΣ", "οδός"),
    ("еще", "ЕЩЁ"),
    ("كتب", "كَتَبَ"),
    ("warning", "⚠️Warning"),
    ("database", "data\u00adbase"),
    ("login*", "logins"),
    ("running*", "running"),
    ('"connection res"*', "connection reset"),
    ("failing", "it fails"),
    ("retry", "retried"),
    ("run", "running"),
    ("stopped", "stop"),
    ("caches", "caching"),
    ("connect", "connections"),
]
NOT_FOUND = [
    ("login*", "the log"),
    ("userAuth*", "use it"),
    ("running*", "run"),
    ("log", "login"),
    ("not", "a note"),
    ("871d0dd", HASH),
    ("94", HASH),
    ("NullPointer", "isNull or PointerType"),
    ("テータ", "データ"),
    ("कातिब", "किताब"),
]


@pytest.mark.parametrize(("query", "text"), FOUND + NOT_FOUND, ids=lambda value: ascii(value)[:24])
def test_words_are_found_however_they_are_written_and_a_prefix_is_a_prefix(store, writer, query, text):
    sent = store.send(writer, note(text, "operator"))
    assert found(store, writer, query) == [sent.id] * ((query, text) in FOUND)


def test_an_excerpt_shows_the_hit():
    for query, text in FOUND:
        hits, pieces = Hits(query).of(None, {"text": f"{'é xsha ' * 60}{text}{' y' * 200}"})
        alone = "".join(Hits(query).of(None, {"text": text})[1])
        assert alone in "".join(pieces) and len("".join(pieces)) == 166, query
        assert hits and pieces[1] == hits[0], query


def test_hits_are_whole_words_as_the_message_spells_them():
    found = Hits("use pars* cafe").of("Café", {"text": "Because parsers used it"})
    assert found == (["Café", "parsers", "used"], ["Because ", "parsers", " ", "used", " it"])
    assert Hits("cafe").of("Café", {"text": "Open."}) == (["Café"], ["", "Café", ""])


def test_mail_that_an_older_format_indexed_is_indexed_anew_in_steps_and_forgotten_whole(tmp_path):
    with closing(Transaction(tmp_path / "old", Limits())) as old:
        old.connection.executescript(
            (files("runbus.store.migrations") / "0001_initial.sql").read_text()
            + """INSERT INTO run (id, name, state, created) VALUES ('run-1', 'general', 'open', '');
                 UPDATE hub SET indexed = 1500;
                 WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1500)
                 INSERT INTO message (run, sender, seq, ts, type, body, audience, uid)
                     SELECT 'run-1', 'a', i, '', 'note', '{"text":"NullPointers"}', '[[],[]]', i FROM n;
                 INSERT INTO search (rowid, words) SELECT id, 'NullPointers' FROM message;
                 PRAGMA user_version = 1"""
        )
    statedir.migrate(tmp_path / "old")
    with closing(Transaction(tmp_path / "old", Limits())) as tx:
        tx.connection.executescript(
            "CREATE VIRTUAL TABLE temp.term USING fts5vocab (main, search, row); BEGIN"
        )
        assert [search.catch_up_some(tx), search.catch_up_some(tx)] == [True, False]
        assert dict(tx.connection.execute("SELECT term, doc FROM term"))["pointers"] == 1500
        search.remove(tx, "run-1", 1, 1500)
        assert tx.connection.execute("SELECT term FROM term").fetchall() == []


def test_an_agent_that_has_moved_finds_only_the_mail_of_its_new_run(store, writer):
    store.send(writer, note("lantern", "operator"))
    run = runs.create(store.tx, THE_OWNER, NewRun("next")).id
    store.tx.connection.execute(
        "INSERT INTO member (run, name, state) VALUES (?, ?, 'ready')", [run, writer.name]
    )
    assert len(found(store, writer, "lantern")) == 1
    assert found(store, replace(writer, run=run), "lantern") == []


def test_indexing_and_forgetting_hold_only_a_few_large_bodies_at_once(store, tmp_path):
    tx, body = store.tx, encode_body({"text": "😀 " + "x" * 8000})
    rows = [MessageRow(n, store.run, "a", n, tx.now, "note", body, str(n), None) for n in range(1, 2049)]
    tx.change_all(ADD_MESSAGES, rows)
    archives.begin(tx, THE_OWNER, store.run, tmp_path)
    tracemalloc.start()
    try:
        while archives.delete_some(tx, store.run)["step"] != "done":
            pass
        assert tracemalloc.get_traced_memory()[1] < 16e6
    finally:
        tracemalloc.stop()
    assert tx.connection.execute("SELECT rowid FROM search WHERE search MATCH 'x*'").fetchall() == []
