-- == Devices ==

-- A console session that a device remembers has that device's name. `used` is kept for those alone.
ALTER TABLE credential ADD COLUMN device TEXT;
ALTER TABLE credential ADD COLUMN used TEXT;

-- == Withdrawn answers ==

-- Inserting a withdrawn answer here puts its question back on the board, unless another answer stands.
-- An answer stands while it has a copy that is not cancelled, and the asker's copy is not cancelled.
-- A stop, a leave and a finish cancel all unread mail. They withdraw nothing, and nobody is left to answer to.
CREATE VIEW withdrawal AS SELECT id, run, json_extract(body, '$.re') AS re FROM message WHERE type = 'answer';

CREATE TRIGGER answer_withdrawn INSTEAD OF INSERT ON withdrawal BEGIN
    INSERT OR IGNORE INTO card (run, type, key, message)
    SELECT asked.run, asked.type, new.re, asked.id FROM message asked
    WHERE asked.sender = substr(new.re, 1, length(rtrim(new.re, '0123456789')) - 1) AND asked.run = new.run
        AND asked.seq = CAST(substr(new.re, length(rtrim(new.re, '0123456789')) + 1) AS INTEGER)
        AND asked.type = 'question'
        AND EXISTS (SELECT 1 FROM run WHERE id = asked.run AND state = 'open' AND finishing IS NULL)
        AND NOT EXISTS (
            SELECT 1 FROM member
            WHERE run = asked.run AND name = asked.sender AND state IN ('stopping', 'stopped', 'lost', 'left')
        )
        AND NOT EXISTS (
            SELECT 1 FROM message answer INDEXED BY message_type
            WHERE answer.run = asked.run AND answer.type = 'answer' AND answer.type != 'note'
                AND answer.id > asked.id AND json_extract(answer.body, '$.re') = new.re
                AND EXISTS (SELECT 1 FROM delivery WHERE message = answer.id AND state != 'cancelled')
                AND NOT EXISTS (
                    SELECT 1 FROM delivery
                    WHERE message = answer.id AND recipient = asked.sender AND state = 'cancelled'
                )
        );
END;

CREATE TRIGGER delivery_cancelled AFTER UPDATE OF state ON delivery WHEN new.state = 'cancelled' BEGIN
    INSERT INTO withdrawal SELECT * FROM withdrawal WHERE id = new.message;
END;

INSERT INTO withdrawal SELECT * FROM withdrawal WHERE id IN (SELECT message FROM delivery WHERE state = 'cancelled');

-- == Totals for the console ==

-- How many of a run's tasks are in each state.
CREATE TABLE tasktally (
    run TEXT NOT NULL,
    state TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, state)
) WITHOUT ROWID;
INSERT INTO tasktally SELECT run, state, count(*) FROM task GROUP BY run, state;

CREATE TRIGGER task_counted AFTER INSERT ON task BEGIN
    INSERT INTO tasktally VALUES (new.run, new.state, 1) ON CONFLICT (run, state) DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER task_recounted AFTER UPDATE OF state ON task WHEN new.state != old.state BEGIN
    UPDATE tasktally SET count = count - 1 WHERE run = old.run AND state = old.state;
    INSERT INTO tasktally VALUES (new.run, new.state, 1) ON CONFLICT (run, state) DO UPDATE SET count = count + 1;
END;

-- An agent's model calls in one period of `step` seconds. `number` is its start in Unix time, divided by `step`.
-- A run keeps its latest 72 periods of each step. `store/views/timeline.py` has the same steps.
CREATE TABLE period (
    run TEXT NOT NULL,
    step INTEGER NOT NULL,
    number INTEGER NOT NULL,
    agent TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    calls INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (run, step, number, agent)
) WITHOUT ROWID;

CREATE TRIGGER period_added AFTER INSERT ON period BEGIN
    DELETE FROM period WHERE run = new.run AND step = new.step AND number <= new.number - 72;
END;

CREATE TRIGGER modelcall_timed AFTER INSERT ON modelcall BEGIN
    INSERT INTO period
    SELECT new.run, column1, strftime('%s', new.at) / column1, new.agent,
        new.input + new.output + new.cache_read + new.cache_write, coalesce(new.cost, 0), 1, new.cost IS NULL
    FROM (VALUES (60), (600), (3600), (21600), (86400)) WHERE true
    ON CONFLICT (run, step, number, agent) DO UPDATE SET
        tokens = tokens + excluded.tokens,
        cost = cost + excluded.cost,
        calls = calls + 1,
        unpriced_calls = unpriced_calls + excluded.unpriced_calls;
END;

INSERT INTO period
SELECT run, column1, strftime('%s', at) / column1, agent,
    sum(input + output + cache_read + cache_write), total(cost), count(*), sum(cost IS NULL)
FROM modelcall, (VALUES (60), (600), (3600), (21600), (86400)) GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3;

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

-- == Adoption ==

-- `seq_floor` lies above every `seq` that a later state of this hub can have issued. `name_tag` ends new names.
ALTER TABLE hub ADD COLUMN seq_floor INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hub ADD COLUMN name_tag TEXT NOT NULL DEFAULT '';

-- Set from a restore, or from the start of an adoption, until that is complete. The node gets nothing meanwhile.
ALTER TABLE node ADD COLUMN to_adopt INTEGER NOT NULL DEFAULT 0;

-- The hash of the copy that its node holds, if the message was rebuilt from its sender's record and so differs.
ALTER TABLE delivery ADD COLUMN held_hash TEXT;

-- What an adoption could not recover. `subject` identifies it, so that a later one can take it off the list.
-- `hash` is that of the spool's file, which archival must let pass. `noted` is when it was first found.
CREATE TABLE gap (
    id INTEGER PRIMARY KEY,
    node TEXT NOT NULL,
    run TEXT,
    subject TEXT NOT NULL UNIQUE,
    text TEXT NOT NULL,
    hash TEXT,
    noted TEXT NOT NULL
);
CREATE INDEX gap_run ON gap (run);
CREATE INDEX gap_node ON gap (node);

-- == Automatic archival ==

-- When the run closed. It is NULL for an open run, and for an imported one, which was never open.
ALTER TABLE run ADD COLUMN closed TEXT;
UPDATE run SET closed = (SELECT max(ts) FROM audit WHERE action = 'run.close' AND target = run.id);

-- Why automatic archival last failed to archive this run, to pull from this node, or to use its folder.
ALTER TABLE run ADD COLUMN archive_failure TEXT;
ALTER TABLE node ADD COLUMN archive_failure TEXT;
ALTER TABLE hub ADD COLUMN archive_failure TEXT;

-- == Older tools, and archived audit entries ==

-- Whether the agent runs an older tool: by its node's word or, if it joined, by its last call.
ALTER TABLE identity ADD COLUMN older_tool INTEGER NOT NULL DEFAULT 0;

-- The run whose archive takes this entry. It is NULL for one that stays on the hub.
ALTER TABLE audit ADD COLUMN run TEXT;
UPDATE audit SET run = (
    SELECT id FROM run WHERE id NOT IN (SELECT run FROM archive) AND id = CASE
        WHEN audit.action GLOB 'agent.*' THEN (SELECT run FROM launch WHERE name = audit.target)
        WHEN audit.action GLOB 'run.*' THEN audit.target
    END
);
CREATE INDEX audit_run ON audit (run) WHERE run IS NOT NULL;

-- == Engines ==

-- The id of the latest attempt's Slurm job or container.
ALTER TABLE launch ADD COLUMN job TEXT;
