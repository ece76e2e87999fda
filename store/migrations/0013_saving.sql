-- The saves of an agent's checkout. `asked` counts requests, and `tried` is the last that was served.
-- `digest` names the work that the controller's refs hold, and `onto` the commit of the run's branch against
-- which `files`, a JSON array of its unlanded paths, was found; `changed` counts them, listed or not.
-- `trouble` says what is not saved. With `retry`, the save is repeated unasked.
CREATE TABLE save (
    agent TEXT PRIMARY KEY,
    run TEXT NOT NULL REFERENCES run,
    asked INTEGER NOT NULL DEFAULT 0,
    tried INTEGER NOT NULL DEFAULT 0,
    saved TEXT,
    digest TEXT,
    onto TEXT,
    changed INTEGER NOT NULL DEFAULT 0,
    under_way TEXT,
    trouble TEXT,
    retry INTEGER NOT NULL DEFAULT 0,
    removed INTEGER NOT NULL DEFAULT 0,
    files TEXT NOT NULL DEFAULT '[]'
);
CREATE INDEX save_run ON save (run);
CREATE INDEX save_behind ON save (agent) WHERE asked > tried OR trouble IS NOT NULL;

-- The files that two agents have been told they both changed, as a JSON array, and how often they were told.
CREATE TABLE overlap (
    run TEXT NOT NULL REFERENCES run,
    first TEXT NOT NULL,
    second TEXT NOT NULL,
    notices INTEGER NOT NULL,
    files TEXT NOT NULL,
    PRIMARY KEY (run, first, second)
);

CREATE TRIGGER save_added AFTER INSERT ON launch WHEN json_extract(NEW.record, '$.repository') IS NOT NULL
BEGIN
    INSERT INTO save (agent, run) VALUES (NEW.name, NEW.run);
END;

CREATE TRIGGER save_asked AFTER UPDATE OF last_turn, state ON member
WHEN NEW.last_turn IS NOT OLD.last_turn OR (NEW.state != OLD.state AND NEW.state IN ('exited', 'stopped'))
BEGIN
    UPDATE save SET asked = asked + 1 WHERE agent = NEW.name AND NOT removed;
END;
