"""Export and archival cover every table that holds a run's rows."""

import json

from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import Draft
from runbus.rules.requests import NewRun
from runbus.store.db import audit
from runbus.store.mail import deliveries
from runbus.store.retention import archives, bundles, export, run_tables
from runbus.store.runs import runs, tasks

TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
SEARCH_INDEX = {"search", "search_data", "search_idx", "search_config"}  # `search.remove` clears it


def contents(store):
    """The rows of every table that is not hub-wide."""
    sql = store.tx.connection.execute
    names = {name for (name,) in sql(TABLES)} - run_tables.HUB_WIDE - SEARCH_INDEX
    return {name: {tuple(row) for row in sql(f'SELECT * FROM "{name}"')} for name in names}


def fill(store, run):
    """Give the run rows in its tables, with no delivery left unresolved."""
    agent, sql = store.agent(run=run), store.tx.connection.execute
    finding = store.send(agent, Draft("finding", {"claim": "c", "provenance": "computed"}, ["operator"]))
    rank = store.send(agent, Draft("rank", {"re": finding.id, "score": 1, "basis": "b"}, ["operator"]))
    question = store.send(THE_OWNER, Draft("question", {"text": "?"}, [agent.name]), run=run)
    deliveries.move(store.tx, [sent.deliveries[0].id for sent in (finding, rank, question)], "tool-read")
    sql("INSERT INTO concern (kind, subject, run, cause, started) VALUES ('wakes', '', ?, '', '')", [run])
    sql("INSERT OR IGNORE INTO target VALUES (1, 'command', '', '', 0, '', NULL, NULL)")
    sql("INSERT INTO notification SELECT max(id), 1 FROM concern")
    sql("INSERT INTO report VALUES (?, 'key', ?, 1)", [agent.name, run])
    sql("INSERT INTO holding (run, agent, hash) VALUES (?, ?, 'hash')", [run, agent.name])
    tasks.add(store.tx, THE_OWNER, run, "Title", None, [], None)
    sql("INSERT INTO period VALUES (?, 60, 1, ?, 1, 0, 1, 1)", [run, agent.name])
    sql("INSERT OR IGNORE INTO blob VALUES ('hash', 1)")
    sql("INSERT INTO attachment SELECT max(id), 0, ?, 'name', 1, 'hash' FROM message", [run])
    sql("INSERT INTO received SELECT max(id), 'https://peer.example', NULL FROM message")
    sql(
        "INSERT INTO invite (id, hash, run, made_by, expires) VALUES (:run, :run, :run, '', '')", {"run": run}
    )
    sql(
        "INSERT INTO rejection (agent, item, digest, code, message, ts) VALUES (?, '', '', '', '', '')",
        [agent.name],
    )


def archive(store, run, output):
    archives.begin(store.tx, THE_OWNER, run, output)
    while archives.delete_some(store.tx, run)["step"] != "done":
        pass


def test_every_table_belongs_to_runs_or_is_declared_hub_wide(store):
    listed = [table.name for table in run_tables.every(store.tx)]
    assert sorted(listed) == sorted(contents(store)), "give it a `run` column, or name it in run_tables.py"
    assert {name for (name,) in store.tx.connection.execute(TABLES)} >= run_tables.HUB_WIDE


def test_archival_deletes_every_row_of_its_run_and_no_other(store, tmp_path):
    fill(store, store.run)
    before = contents(store)
    run = runs.create(store.tx, THE_OWNER, NewRun("other")).id
    fill(store, run)
    unfilled = {name for name, rows in contents(store).items() if rows == before[name]}
    assert unfilled - {table.name for table in run_tables.undeclared(store.tx)} == {"outbound"}

    archive(store, run, tmp_path)
    left = {name: rows ^ before[name] for name, rows in contents(store).items() if rows != before[name]}
    # All that stays is the event and the audit entry about the archival, and the operator's two request keys.
    assert {name: len(rows) for name, rows in left.items()} == {"audit": 1, "event": 1, "request": 2}


def test_a_new_table_with_a_run_column_is_exported_and_deleted(store, tmp_path):
    other, sql = runs.create(store.tx, THE_OWNER, NewRun("other")).id, store.tx.connection.execute
    fill(store, store.run)
    sql("CREATE TABLE chore (id INTEGER PRIMARY KEY, run TEXT REFERENCES run, cause REFERENCES message)")
    sql("CREATE TABLE chore_step (run TEXT, chore REFERENCES chore, PRIMARY KEY (run, chore)) WITHOUT ROWID")
    sql("INSERT INTO chore VALUES (1, ?, 1), (2, ?, NULL)", [store.run, other])
    sql("INSERT INTO chore_step SELECT run, id FROM chore")

    (folder := tmp_path / "export").mkdir()
    export.fill(store.tx, store.run, folder, skip_damaged=True)
    assert {"chore.jsonl", "chore_step.jsonl"} <= set(bundles.verify(folder).files)
    assert json.loads((folder / "chore.jsonl").read_text()) == {"id": 1, "run": store.run, "cause": 1}

    archive(store, store.run, folder)
    assert (contents(store)["chore"], contents(store)["chore_step"]) == ({(2, other, None)}, {(other, 2)})


def test_a_runs_audit_entries_are_in_its_archive_or_on_the_hub_and_none_is_lost(store, tmp_path):
    def on_hub():
        return {each.id: each.action for each in audit.page(store.tx, 0, 100)}

    fill(store, store.run)
    other = runs.create(store.tx, THE_OWNER, NewRun("other")).id
    audit.record(store.tx, THE_OWNER, "node.add", store.run)  # a node may have any name
    archives.begin(store.tx, THE_OWNER, store.run, tmp_path)
    export.fill(store.tx, store.run, tmp_path, skip_damaged=True)
    audit.record(store.tx, THE_OWNER, "run.copy", store.run)  # too late for the export
    before = on_hub()
    archive(store, store.run, tmp_path)

    lines = map(json.loads, (tmp_path / "audit.jsonl").read_text().splitlines())
    moved = {each["id"]: each["action"] for each in lines}
    assert {"run.create", "agent.launch", "task.add"} <= set(moved.values()) and moved | on_hub() == before
    assert list(on_hub().values()) == ["run.create", "node.add", "run.archive", "run.copy"]
    assert audit.page(store.tx, 0, 1)[0].target == other
