-- The keys of an agent's latest turn and prompt reports, so that one that is repeated counts once.
CREATE TABLE report (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    run TEXT NOT NULL REFERENCES run,
    number INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
CREATE INDEX report_order ON report (run, agent, number);

-- Restarts. `replaced` is an attempt that the next start ends first, and `exited` when the hub learned of an exit.
-- `tries` holds the times of the latest automatic restarts, as JSON. `go_on` is set while a resumed agent has yet
-- to be told to go on, and says who wants that: `hub` or `operator`.
ALTER TABLE launch ADD COLUMN restart TEXT AS (json_extract(record, '$.restart'));
ALTER TABLE launch ADD COLUMN replaced INTEGER;
ALTER TABLE launch ADD COLUMN exited TEXT;
ALTER TABLE launch ADD COLUMN tries TEXT NOT NULL DEFAULT '[]';
ALTER TABLE launch ADD COLUMN go_on TEXT;
