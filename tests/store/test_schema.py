"""The migrations, the models and the statements must agree."""

import pkgutil
import re
import sqlite3
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from itertools import product

import pytest
from peewee import Select, Value

import runbus.store
from runbus.rules.authority import THE_OWNER
from runbus.store.db import models
from runbus.store.db.sql import Statement
from runbus.store.retention import run_tables
from runbus.store.runs import runs
from support.hub import note

# These grow with the hub's use.
HISTORY = {"message", "delivery", "event", "audit", "request", "rejection", "identity", "member", "launch"}


def within(name, value):
    """Yield the path and text of each statement in a value, however deep it lies."""
    if isinstance(value, Statement):
        yield name, value.text
    elif isinstance(value, dict | list | tuple):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from within(f"{name}[{key!r}]", each)
    elif type(value).__module__.startswith("runbus.store."):
        yield from within(name, vars(value))


def statements():
    for module in pkgutil.walk_packages(runbus.store.__path__, "runbus.store."):
        for name, value in vars(import_module(module.name)).items():
            yield from within(f"{module.name.rpartition('.')[2]}.{name}", value)


def plan(connection, text):
    return [row["detail"] for row in connection.execute(f"EXPLAIN QUERY PLAN {text}", defaultdict(int))]


def scans(connection, text):
    """The history that a statement walks through, with no key to narrow it."""
    if re.search(r'^SELECT [^ ]+ FROM [^ ]+ AS "t1" ORDER BY "t1"."id" DESC LIMIT 1$', text):
        return []  # it stops at the first row
    tables = {alias: table for table, alias in re.findall(r'"(\w+)" AS "(t\d+)"', text)}
    walks = [step for step in plan(connection, text) if step.startswith("SCAN") or "AUTOMATIC" in step]
    return [step for step in walks if tables.get(step.split()[1], step.split()[1]) in HISTORY]


def test_a_model_has_the_columns_of_its_table_and_no_other():
    assert list(models.Tally._meta.columns) == ["run", "state", "count"]
    assert not hasattr(models.Tally, "cuont") and not hasattr(models, "Taly")


def test_no_statement_scans_history(store):
    # With foreign keys on, a plan also lists scans that run only after a key was violated.
    store.tx.connection.executescript("PRAGMA foreign_keys = 0")
    every = [*statements(), *within("undeclared", run_tables.undeclared(store.tx))]
    found = {name: scans(store.tx.connection, text) for name, text in every}
    assert {"admission._LAST_SEQ", "archives._DELETE_CHUNK[0]", "run_tables._DECLARED[0]['delete']"} <= {
        *found
    }
    assert scans(store.tx.connection, 'SELECT * FROM "message" AS "t1" WHERE "t1"."type" = :type')
    assert {name: steps for name, steps in found.items() if steps} == {}


def is_compiled_again(connection, text):
    """Whether a second run calls the authorizer, which only compiling does."""
    calls = []
    connection.set_authorizer(lambda *_: calls.append(1) or sqlite3.SQLITE_OK)
    for _ in range(2):
        calls.clear()
        with suppress(sqlite3.Error):  # the values make no sense, but that shows only after compiling
            connection.execute(text, defaultdict(lambda: "1")).fetchall()
    return bool(calls)


def test_no_statement_is_compiled_again_for_the_state_that_it_is_given(store):
    connection = store.tx.connection
    assert is_compiled_again(connection, "SELECT id FROM delivery WHERE state = :state")
    # Some builds of SQLite also compile again for other slots, such as a LIMIT, so those are made constants.
    texts = {
        name: re.sub(r"(?<!\w):(?!state\b)\w+", "'1'", text)
        for name, text in statements()
        if ":state" in text
    }
    assert "messages._PENDING" in texts
    assert [name for name, text in texts.items() if is_compiled_again(connection, text)] == []


def test_only_listings_walk_all_of_an_agents_mail(store):
    whole = re.compile("INDEX (message_sender|delivery_recipient) ")
    walkers = {name for name, text in statements() if any(map(whole.search, plan(store.tx.connection, text)))}
    assert walkers == {
        f"listings.{kind}[(('{who}',), {backwards})]"
        for kind, who, backwards in product(("_PAGES", "_EDGES"), ("sender", "recipient"), (False, True))
    } | {"archives._RECEIVED"}


def test_no_listing_is_sorted_whole(store):
    listings = {name: text for name, text in statements() if name.startswith(("listings.", "boards._CARDS"))}
    assert len(listings) == 33
    assert [name for name, text in listings.items() if "B-TREE" in str(plan(store.tx.connection, text))] == []


@pytest.mark.parametrize(
    "constant", ["it's", 'a "b"', "'\"", "back\\slash\n", "{0} ? :name", "é", 7, -0.5, None]
)
def test_a_statements_constant_comes_back_unchanged(store, constant):
    statement = Statement(Select(columns=[Value(constant), Value("next")]).bind(models.Hub._meta.database))
    assert tuple(store.tx.one(statement)) == (constant, "next")


def test_acknowledged_means_on_disk(store):
    settings = [
        store.tx.connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("journal_mode", "synchronous")
    ]
    assert settings == ["wal", 2]  # FULL


def test_a_refusal_in_mid_read_leaves_no_cursor_open(store):
    for _ in range(30):
        store.send(THE_OWNER, note("t", "operator"))
    refusal = store.tx.attempt(lambda tx: runs.close(tx, THE_OWNER, store.run))
    store.tx.connection.execute("COMMIT")
    busy, pages, copied = store.tx.connection.execute("PRAGMA wal_checkpoint").fetchone()
    assert (refusal.code, busy, copied) == ("run-busy", 0, pages)
