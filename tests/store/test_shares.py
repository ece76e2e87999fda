"""One run cannot starve the others, and a warning says who holds the mail."""

import sqlite3
from contextlib import closing
from importlib.resources import files

import pytest

from runbus.rules.authority import THE_OWNER
from runbus.rules.limits import Limits
from runbus.rules.link.outbox import from_draft
from runbus.rules.requests import NewRun
from runbus.services.health import warnings
from runbus.store.db import statedir
from runbus.store.mail import deliveries
from runbus.store.runs import runs
from runbus.store.sending.admission import AdmissionBatch, Ledger
from support.hub import drifted_counters, note, refused

HUB_WIDE = ["messages", "deliveries", "unresolved"]


def another_run(store, name="quiet"):
    return runs.create(store.tx, THE_OWNER, NewRun(name)).id


def flood(store, sender, to, count):
    """In one batch. Returns the refusals."""
    batch = AdmissionBatch(store.tx, sender.run, Ledger())
    sends = [from_draft(sender.name, sender.run, f"{to}-{key}", note("t", to)) for key in range(count)]
    verdicts = batch.send_many(sender, sends)
    batch.write()
    return [each for each in verdicts if isinstance(each, Exception)]


def test_an_operators_inbox_is_full_only_in_the_run_that_filled_it(store):
    store.tx.limits = Limits(unresolved_per_recipient=5)
    chatty, quiet = store.agent(), store.agent(run=another_run(store))
    assert [each.code for each in flood(store, chatty, "operator", 6)] == ["recipient-full"]
    assert store.send(quiet, note("result", "operator")).id == f"{quiet.name}-1"
    (warning,) = warnings(store.tx, store.tx.limits)
    assert "operator in work" in warning and "`runbus read --all --run work`" in warning

    deliveries.cancel(store.tx, THE_OWNER, 1)
    assert store.send(chatty, note("t", "operator")).id == f"{chatty.name}-6"


@pytest.mark.parametrize("limit", HUB_WIDE)
def test_the_last_tenth_is_kept_for_operators_and_runs_below_their_share(store, limit):
    store.tx.limits = Limits(**{limit: 20})
    chatty, quiet = store.agent(), store.agent(run=another_run(store))
    refusals = flood(store, chatty, "operator", 20)
    assert [each.code for each in refusals] == ["capacity"] * 2
    assert f"`{limit}` under [limits]" in refusals[0].message and "work holds 18" in refusals[0].message
    assert refused(store.send, chatty, note("t", "operator")).code == "capacity"

    store.send(quiet, note("result", "operator"))
    store.send(THE_OWNER, note("stop that", chatty.name))
    assert "is reached" in refused(store.send, quiet, note("t", "operator")).message


@pytest.mark.parametrize("limit", HUB_WIDE)
def test_a_run_takes_from_the_last_tenth_only_up_to_its_share(store, limit):
    store.tx.limits = Limits(**{limit: 40})
    first, second = store.agent(), store.agent(run=another_run(store))
    assert flood(store, first, "operator", 18) == []
    assert len(flood(store, second, "operator", 22)) == 2
    assert flood(store, first, first.name, 2) == []


def test_the_only_open_run_may_use_all_of_a_limit(store):
    store.tx.limits = Limits(messages=20)
    runs.close(store.tx, THE_OWNER, another_run(store))
    assert flood(store, store.agent(), "operator", 20) == []


def test_a_hub_wide_warning_names_those_who_hold_most(store):
    store.tx.limits = Limits(unresolved=10, messages=10)
    another_run(store)
    sender, absent = store.agent(), store.agent("builder")
    flood(store, sender, "operator", 2)
    flood(store, sender, "builder", 6)
    messages, unresolved = warnings(store.tx, store.tx.limits)
    assert "work holds 8" in messages and "`runbus run finish work --archive " in messages
    assert f"6 for builder in work ({absent.name}), 2 for operator in work" in unresolved
    assert f"`runbus agent stop {absent.name}`" in unresolved


def test_events_about_states_are_kept_only_among_the_latest(store):
    store.send(THE_OWNER, note("t", store.agent().name))
    run = store.tx.connection.execute
    run("UPDATE sqlite_sequence SET seq = seq + 100000 WHERE name = 'event'")
    run("UPDATE node SET state = 'unreachable'")
    assert [kind for (kind,) in run("SELECT kind FROM event ORDER BY id")] == ["message", "receipt", "node"]


def test_the_write_ahead_log_shrinks_after_a_large_commit(store, tmp_path):
    run = store.tx.connection.execute
    run("CREATE TABLE large AS SELECT zeroblob(70000000)")
    run("COMMIT")
    run("UPDATE hub SET probes = 1")
    assert (tmp_path / "db-wal").stat().st_size <= 64 * 2**20


def test_an_upgrade_counts_waiting_mail_and_frees_the_keys_that_met_a_full_inbox(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old")) as db:
        for name in ("0001_initial.sql", "0002_digests.sql"):
            db.executescript((files("runbus.store.migrations") / name).read_text())
        db.executescript(
            """PRAGMA user_version = 2;
            INSERT INTO identity (name, kind) VALUES ('ada', 'launched');
            INSERT INTO run (id, name, state, created) VALUES ('r', 'work', 'open', '');
            INSERT INTO launch (name, run, node, instance, record, granted_by, expires)
                VALUES ('ada', 'r', 'local', '', '', '', '');
            INSERT INTO message VALUES (1, 'r', 'ada', 1, '', 'note', '{}', '', NULL, NULL, NULL, 'u');
            INSERT INTO delivery (message, run, recipient, state, since)
                VALUES (1, 'r', 'operator', 'host-stored', '');
            INSERT INTO rejection VALUES
                (1, 'ada', 'a', 'a', 'a', 'recipient-full', '', ''),
                (2, 'ada', 'b', 'b', 'b', 'invalid', '', '');
            INSERT INTO request (sender, key, content, rejection)
                VALUES ('ada', 'a', '', 1), ('ada', 'b', '', 2);"""
        )
    statedir.migrate(tmp_path / "old")
    with closing(sqlite3.connect(tmp_path / "old")) as db:
        assert db.execute("SELECT * FROM backlog").fetchall() == [("r", "operator", 1)]
        assert db.execute("SELECT rejection FROM request").fetchall() == [(2,)]
        assert db.execute("SELECT id FROM rejection ORDER BY id").fetchall() == [(1,), (2,)]
        assert drifted_counters(db) == []
