-- `unmet` counts a task's prerequisites that are not done, and `readied` orders the moments at which tasks became
-- ready. `landing` finishes it if it lands. `former` owned it before, and `saved` is that agent's unlanded work.
-- `given_up` says that `former` released it itself. `untold` is set until its maker is told that its owner ended.
CREATE TABLE task (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES run,
    position INTEGER NOT NULL,
    title TEXT NOT NULL,
    text TEXT,
    maker TEXT NOT NULL,
    meant_for TEXT,
    state TEXT NOT NULL,
    unmet INTEGER NOT NULL,
    readied INTEGER,
    owner TEXT,
    result TEXT,
    landing INTEGER,
    former TEXT,
    saved TEXT,
    given_up INTEGER NOT NULL DEFAULT 0,
    untold INTEGER NOT NULL DEFAULT 0,
    added TEXT NOT NULL,
    changed TEXT NOT NULL
);
CREATE INDEX task_run ON task (run);
CREATE INDEX task_state ON task (run, state);
CREATE INDEX task_ready ON task (run, meant_for) WHERE state = 'ready';
CREATE INDEX task_readied ON task (run, meant_for, readied) WHERE state = 'ready';
CREATE INDEX task_owner ON task (owner) WHERE state = 'claimed';
CREATE INDEX task_meant ON task (meant_for) WHERE meant_for IS NOT NULL;
CREATE INDEX task_landing ON task (landing) WHERE landing IS NOT NULL;
CREATE INDEX task_untold ON task (untold) WHERE untold;

CREATE TABLE prerequisite (
    task INTEGER NOT NULL,
    needs INTEGER NOT NULL,
    run TEXT NOT NULL REFERENCES run,
    PRIMARY KEY (task, needs)
) WITHOUT ROWID;
CREATE INDEX prerequisite_needs ON prerequisite (run, needs);

-- An agent's latest wake for a task. `task` is NULL once the agent has claimed one, or is no longer waited for.
-- `turn` is its `last_turn` at the wake, and `newest` the highest `readied` then. If it claims nothing, `newest`
-- becomes `passed`, and only tasks that became ready later wake it. At `due`, another agent is woken.
CREATE TABLE offer (
    run TEXT NOT NULL REFERENCES run,
    agent TEXT NOT NULL,
    task INTEGER,
    turn TEXT,
    newest INTEGER NOT NULL,
    passed INTEGER NOT NULL DEFAULT 0,
    due TEXT,
    PRIMARY KEY (run, agent)
) WITHOUT ROWID;

CREATE TRIGGER task_added AFTER INSERT ON task BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('task', new.run, 't' || new.id, new.state);
    UPDATE task SET readied = last_insert_rowid() WHERE id = new.id AND new.state = 'ready';
END;

CREATE TRIGGER task_changed AFTER UPDATE OF state, meant_for ON task
WHEN (new.state, new.meant_for) IS NOT (old.state, old.meant_for) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('task', new.run, 't' || new.id, new.state);
    UPDATE task SET readied = last_insert_rowid() WHERE id = new.id AND new.state = 'ready';
END;

-- An agent that has ended for good owns no task, and none is kept for it.
CREATE TRIGGER claims_end_with_agent AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('stopped', 'lost', 'left') BEGIN
    UPDATE task SET meant_for = NULL WHERE meant_for = new.name AND +run = new.run AND +state != 'done';
    UPDATE task SET state = 'ready', owner = NULL, result = NULL, landing = NULL, former = new.name, saved = NULL,
        given_up = 0, untold = 1, changed = strftime('%Y-%m-%dT%H:%M:%f+00:00')
    WHERE owner = new.name AND state = 'claimed' AND +run = new.run;
END;
