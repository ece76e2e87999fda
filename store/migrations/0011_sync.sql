-- Its commits as JSON, [{"id", "subject"}, ...], or NULL. The first is the one that was sent.
ALTER TABLE message ADD COLUMN commits TEXT;
CREATE INDEX message_commits ON message (run) WHERE commits IS NOT NULL;

-- A commit that an agent has supplied or was sent, and may build on. The run's repository holds it before
-- this row is written. `commits` is what a message will show, and is NULL until the agent has supplied it.
CREATE TABLE holding (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    agent TEXT NOT NULL,
    hash TEXT NOT NULL,
    commits TEXT,
    UNIQUE (run, agent, hash)
);
CREATE INDEX holding_latest ON holding (run, agent, id);
