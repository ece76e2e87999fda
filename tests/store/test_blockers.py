"""The list of what keeps a run from closing."""

from runbus.rules.authority import THE_OWNER
from runbus.store.runs import runs
from support.hub import note, refused


def test_a_long_list_is_cut_short_and_leaves_no_read_open(store):
    for _ in range(25):
        store.send(THE_OWNER, note("t", "operator"))
    refusal = refused(store.tx.run, lambda tx: runs.close(tx, THE_OWNER, store.run))
    store.tx.connection.execute("COMMIT")
    (busy, *_) = store.tx.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    assert not busy
    assert refusal.message.count("delivery cancel") == 20 and refusal.message.endswith("and more")
