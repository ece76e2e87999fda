"""The list of what keeps a run from closing."""

from runbus.rules.authority import THE_OWNER
from runbus.rules.limits import Limits
from runbus.store.agents import launches
from runbus.store.roster import members
from runbus.store.runs import blockers, runs
from runbus.store.views import concerns
from support.hub import note, refused


def test_a_long_list_is_cut_short_and_leaves_no_read_open(store):
    for _ in range(25):
        store.send(THE_OWNER, note("t", "operator"))
    refusal = refused(store.tx.run, lambda tx: runs.close(tx, THE_OWNER, store.run))
    store.tx.connection.execute("COMMIT")
    (busy, *_) = store.tx.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    assert not busy
    assert refusal.message.count("delivery cancel") == 20 and refusal.message.endswith("and more")


def test_trouble_in_parking_or_stopping_is_named_so_and_a_retry_comes_before_a_write_off(store):
    name, tx = store.agent().name, store.tx
    launches.park(tx, THE_OWNER, name)
    members.explain(tx, store.run, name, "Slurm cannot be asked.")
    assert "is being parked. Slurm cannot" in str(concerns.every(tx, Limits()))

    launches.begin_stop(tx, THE_OWNER, name, False)
    members.explain(tx, store.run, name, "Slurm cannot be asked.")
    why = blockers.to_stopping({**members.find(tx, name), "node_state": "connected"})
    assert why.index("tries again by itself") < why.index("unsaved work") < why.index("write-off")
