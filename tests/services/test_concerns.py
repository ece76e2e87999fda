"""Concerns are rows with an id, a start and an end, which nobody has to read to keep current."""

import os
import sqlite3
from datetime import datetime, timedelta

from runbus.rules.requests import NewLaunch
from runbus.rules.wakes import Binding
from support.hub import note
from support.party import Party
from support.waiting import until


def rows(hub, kind):
    with hub.database() as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute("SELECT * FROM concern WHERE kind = ? ORDER BY id", [kind])]


def ended(hub, kind):
    return [bool(row["ended"]) for row in rows(hub, kind)]


def shown(hub, kind):
    return [each for each in hub.client.http.call("GET", "/v1/overview")["concerns"] if each["kind"] == kind]


def surveyed(hub):
    """Wait until the rows have caught up with all that was committed before."""
    run = Party(hub).run
    for paused in (True, False):
        hub.client.change_wakes(run, paused=paused)
        until(lambda: (False in ended(hub, "wakes")) == paused)  # noqa: B023


def test_one_thing_that_stays_wrong_is_one_row_through_new_counts_and_a_restart(hub):
    hub.restart("[limits]\nunresolved_per_recipient = 5")
    party = Party(hub)
    for _ in range(4):
        hub.client.send(note("t", "operator"), party.run)
    (first,) = until(lambda: rows(hub, "capacity"))
    last = hub.client.send(note("t", "operator"), party.run)
    hub.restart()
    surveyed(hub)
    (now,) = shown(hub, "capacity")
    assert rows(hub, "capacity") == [first] and "4 of 5" in first["cause"]
    assert (now["id"], now["started"]) == (first["id"], first["started"]) and "5 of 5" in now["cause"]

    hub.client.read(last.id, party.run)
    hub.client.read("operator-1", party.run)
    until(lambda: ended(hub, "capacity") == [True])
    hub.client.send(note("t", "operator"), party.run)
    until(lambda: ended(hub, "capacity") == [True, False])


def test_an_approval_that_is_out_of_sight_neither_ends_nor_starts_again(hub):
    member = Party(hub).join()
    member.bind(Binding("s1", "approval"))
    (first,) = until(lambda: rows(hub, "approval"))
    with hub.database() as db, db:
        db.execute("UPDATE identity SET seen = '2000-01-01T00:00:00+00:00'")
    surveyed(hub)
    assert (shown(hub, "approval"), rows(hub, "approval")) == ([], [first])
    member.bind(Binding("s1", "busy"))
    until(lambda: ended(hub, "approval") == [True])


def test_the_clock_alone_starts_and_ends_concerns(hub, run):
    agent = hub.puppet(run, grant_seconds=4)
    until(lambda: "ended" in [row["subject"] for row in rows(hub, "grant")])
    *expiring, expired = rows(hub, "grant")
    assert expired["started"] >= hub.client.agent(agent.name).grant.expires
    assert [row["ended"] for row in expiring] in ([], [expired["started"]])

    hub.client.regrant(agent.name)
    hub.reaches(run, hub.client.send(note("t", agent.name), run), "node-stored")
    since = datetime.fromisoformat(expired["started"]) - timedelta(seconds=25)
    with hub.database() as db, db:
        db.execute("UPDATE delivery SET state = 'uncertain', since = ?", [since.isoformat()])
    surveyed(hub)
    (uncertain,) = until(lambda: rows(hub, "uncertain"))
    assert datetime.fromisoformat(uncertain["started"]) >= since + timedelta(seconds=29.9)


def test_old_ended_rows_make_way_and_a_runs_rows_go_with_its_archival(hub, run, tmp_path):
    with hub.database() as db, db:
        old = "INSERT INTO concern (kind, subject, cause, started, ended) VALUES ('node', ?, '', '', ?)"
        db.executemany(old, [(f"n{age}", str(1999 - age)) for age in range(1000)])
    failed = hub.client.launch(run, NewLaunch("local", ["false"], headless=True)).name
    until(lambda: rows(hub, "agent"))
    hub.client.stop_agent(failed)
    until(lambda: all(ended(hub, "agent")))
    kept = {row["subject"] for row in rows(hub, "node")}
    assert "n0" in kept and "n999" not in kept

    hub.runbus("run", "finish", run, "--archive", tmp_path / "out", "--confirm", "--json").ok  # noqa: B018
    assert rows(hub, "agent") == []


def test_a_hub_that_cannot_write_still_shows_its_concerns(hub):
    party = Party(hub)
    hub.client.change_wakes(party.run, paused=True)
    (first,) = until(lambda: rows(hub, "wakes"))
    os.remove(hub.state / "runbus.db")
    assert [each["id"] for each in shown(hub, "wakes")] == [first["id"]]
