-- The keys of an agent's latest turn and prompt reports, so that one that is repeated counts once.
CREATE TABLE report (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    run TEXT NOT NULL REFERENCES run,
    number INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
CREATE INDEX report_order ON report (run, agent, number);
