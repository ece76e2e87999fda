from contextlib import closing

import pytest

from runbus.rules.authority import THE_OWNER, Caller
from runbus.rules.draft import new_key
from runbus.rules.limits import Limits
from runbus.rules.link.launches import Resolved
from runbus.rules.link.outbox import from_draft
from runbus.rules.requests import NewLaunch, NewRun
from runbus.store.agents import launches
from runbus.store.db import statedir
from runbus.store.db.sql import Transaction
from runbus.store.runs import runs
from runbus.store.sending.admission import AdmissionBatch, Ledger
from support.hub import drifted_counters


class Store:
    """A real database with one run, written to without the actors."""

    def __init__(self, tx):
        self.tx = tx
        self.run = runs.create(tx, THE_OWNER, NewRun("work")).id

    def agent(self, label=None, run=None):
        request, run = NewLaunch("local", ["true"], label), run or self.run
        name = launches.create(
            self.tx, THE_OWNER, run, new_key(), request, Resolved("/bin/true", "/", "/bin")
        )
        return Caller(name, "launched", run=run)

    def send(self, caller, draft, key=None, run=None):
        run = run or caller.run or self.run
        batch = AdmissionBatch(self.tx, run, Ledger())
        sent = batch.send(caller, from_draft(caller.name, run, key or new_key(), draft), None)
        batch.write()
        return sent


@pytest.fixture
def store(tmp_path):
    statedir.migrate(tmp_path / "db")
    with closing(Transaction(tmp_path / "db", Limits())) as tx:
        tx.connection.execute("BEGIN")
        yield Store(tx)
        assert drifted_counters(tx.connection) == []
