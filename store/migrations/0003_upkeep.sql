-- Continuity between hub and nodes, results of keyed writes, and bounds on what grows.

-- What a keyed write answered, for a repeat of it. `key` and `content` are hashes; `answer` is JSON.
CREATE TABLE result (
    id INTEGER PRIMARY KEY,
    caller TEXT NOT NULL,
    key BLOB NOT NULL,
    content BLOB NOT NULL,
    answer BLOB NOT NULL,
    ts TEXT NOT NULL,
    UNIQUE (caller, key)
);
CREATE INDEX result_caller ON result (caller);
CREATE INDEX result_age ON result (ts);

-- When the run's finish began, unless it failed, and the newest delivery that its plan covered.
ALTER TABLE run ADD COLUMN finishing TEXT;
ALTER TABLE run ADD COLUMN planned INTEGER;

-- Every start of the controller, with the hub's clock at that moment. A node's mark names one of them.
CREATE TABLE start (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    clock INTEGER NOT NULL
);

-- `stamp` is the highest that the spool has reported. `refilled` is the last message before its latest refill.
ALTER TABLE launch ADD COLUMN stamp INTEGER NOT NULL DEFAULT 0;
ALTER TABLE launch ADD COLUMN refilled INTEGER;
