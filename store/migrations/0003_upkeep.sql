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
-- The command that resumes that finish.
ALTER TABLE run ADD COLUMN resume TEXT;

-- Every start of the controller, with the hub's clock at that moment. A node's mark names one of them.
CREATE TABLE start (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    clock INTEGER NOT NULL
);

-- `stamp` is the highest that the spool has reported. `refilled` is the last message before its latest refill.
ALTER TABLE launch ADD COLUMN stamp INTEGER NOT NULL DEFAULT 0;
ALTER TABLE launch ADD COLUMN refilled INTEGER;

-- The unresolved deliveries to each recipient in each run.
CREATE TABLE backlog (
    run TEXT NOT NULL,
    recipient TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, recipient)
) WITHOUT ROWID;

CREATE TRIGGER backlog_grown AFTER INSERT ON delivery WHEN NOT new.resolved BEGIN
    INSERT INTO backlog VALUES (new.run, new.recipient, 1) ON CONFLICT (run, recipient) DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER backlog_shrunk AFTER UPDATE OF state, write_off ON delivery
WHEN new.resolved AND NOT old.resolved BEGIN
    UPDATE backlog SET count = count - 1 WHERE run = new.run AND recipient = new.recipient;
END;

INSERT INTO backlog SELECT run, recipient, count(*) FROM delivery WHERE NOT resolved GROUP BY 1, 2;

-- A refusal at a full inbox is for one item only: the same key and bytes may come again, under another name.
-- `seen` means that the agent's tool has shown it. One that an operator has `cleared` counts for no limit.
CREATE TABLE new_rejection (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL REFERENCES launch,
    item TEXT NOT NULL,
    key TEXT,
    digest TEXT NOT NULL,
    code TEXT NOT NULL,
    message TEXT NOT NULL,
    ts TEXT NOT NULL,
    seen INTEGER NOT NULL DEFAULT 0,
    cleared INTEGER NOT NULL DEFAULT 0,
    UNIQUE (agent, digest, item)
);
INSERT INTO new_rejection SELECT *, 0, 0 FROM rejection;
DROP TRIGGER rejection_deleted;
DROP TABLE rejection;
ALTER TABLE new_rejection RENAME TO rejection;
CREATE INDEX rejection_kept ON rejection (agent) WHERE NOT cleared;
DELETE FROM request WHERE rejection IN (SELECT id FROM rejection WHERE code = 'recipient-full');

CREATE TRIGGER rejection_added AFTER INSERT ON rejection BEGIN
    UPDATE identity SET rejects = rejects + 1 WHERE name = new.agent;
    INSERT INTO event (ts, kind, run, subject, state)
        SELECT new.ts, 'rejection', run, name, new.code FROM launch WHERE name = new.agent;
END;

CREATE TRIGGER rejection_cleared AFTER UPDATE OF cleared ON rejection WHEN new.cleared AND NOT old.cleared BEGIN
    UPDATE identity SET rejects = rejects - 1 WHERE name = new.agent;
END;

CREATE TRIGGER rejection_deleted AFTER DELETE ON rejection WHEN NOT old.cleared BEGIN
    UPDATE identity SET rejects = rejects - 1 WHERE name = old.agent;
END;

-- The MiB free on a node's disk, while that is short.
ALTER TABLE node ADD COLUMN low_space INTEGER;

-- Events about mail go with their run. The others have no limit of their own, so old ones make way for new.
CREATE INDEX event_state ON event (id) WHERE kind != 'message' AND kind != 'receipt';

CREATE TRIGGER events_trimmed AFTER INSERT ON event WHEN new.kind != 'message' AND new.kind != 'receipt' BEGIN
    DELETE FROM event WHERE id IN
        (SELECT id FROM event INDEXED BY event_state WHERE kind != 'message' AND kind != 'receipt' AND id <= new.id - 100000);
END;

-- A run's waking can be switched, which is an event too.
CREATE TRIGGER waking_switched AFTER UPDATE OF wake ON run WHEN new.wake != old.wake BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('run', new.id, new.name, new.state);
END;

-- Holds the messages up to hub.indexed, by their ids. `parts` has their identifiers, taken apart.
DROP TABLE search;
CREATE VIRTUAL TABLE search USING fts5 (
    who, words, parts, content = '', columnsize = 0,
    tokenize = "unicode61 remove_diacritics 0 categories 'L* N* M* Co'"
);
UPDATE hub SET indexed = 0;

-- Where the latest attempt began, as its node put it.
ALTER TABLE launch ADD COLUMN origin TEXT;

-- What needs a human, or did. `kind`, `subject`, `run` and `agent` identify it; `cause` is its wording at the start.
CREATE TABLE concern (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    run TEXT,
    agent TEXT,
    cause TEXT NOT NULL,
    started TEXT NOT NULL,
    ended TEXT
);
CREATE INDEX concern_ended ON concern (ended);
