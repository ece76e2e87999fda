-- == Snapshots ==

-- The snapshots that this hub wrote. `name` is random, and is in the snapshot's manifest too.
-- `result` describes the snapshot as JSON, and is NULL until the folder is known to be whole.
CREATE TABLE snapshot (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    path TEXT NOT NULL,
    scheduled INTEGER NOT NULL,
    result TEXT
);

-- What went wrong with the latest snapshot by hand, and with the latest on the schedule.
CREATE TABLE snapshotfault (
    scheduled INTEGER PRIMARY KEY,
    cause TEXT NOT NULL
);
