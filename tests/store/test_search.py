"""Whatever a person types is a valid query."""

import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runbus.rules.authority import THE_OWNER
from runbus.rules.body import encode_body
from runbus.rules.draft import Draft
from runbus.rules.requests import NewRun
from runbus.rules.words import MAX_QUERY
from runbus.store import archives, runs, search
from runbus.store.intake import ADD_MESSAGES, MessageRow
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
