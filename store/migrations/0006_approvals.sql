-- What runtimes ask of a human. `prompt` is the adapter's id for it, and `cut` says that its text is not whole.
-- `taken` is the runtime's word that it took some operator's answer. `why` explains the state `ended`,
-- or names the interrupt that closes it.
CREATE TABLE approval (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL REFERENCES run,
    agent TEXT NOT NULL,
    prompt TEXT NOT NULL,
    tool TEXT NOT NULL,
    detail TEXT NOT NULL,
    questions TEXT NOT NULL,
    cut INTEGER NOT NULL,
    asked TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'open',
    settled TEXT,
    taken INTEGER NOT NULL DEFAULT 0,
    why TEXT,
    UNIQUE (agent, prompt)
);
CREATE INDEX approval_run ON approval (run);
CREATE INDEX approval_agent ON approval (agent, position);
CREATE INDEX approval_settled ON approval (agent, settled);
CREATE INDEX approval_open ON approval (position) WHERE state = 'open';

-- Operators' answers. Each is stored as `unknown` before it is sent, so a crash leaves the truth behind.
CREATE TABLE decision (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES run,
    approval TEXT NOT NULL REFERENCES approval (id) ON DELETE CASCADE,
    operator TEXT NOT NULL,
    ts TEXT NOT NULL,
    verdict TEXT NOT NULL,
    reason TEXT,
    answers TEXT NOT NULL,
    outcome TEXT NOT NULL DEFAULT 'unknown'
);
CREATE INDEX decision_run ON decision (run);
CREATE INDEX decision_approval ON decision (approval);

CREATE TRIGGER approval_added AFTER INSERT ON approval BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('approval', new.run, new.id, new.state);
END;

CREATE TRIGGER approval_changed AFTER UPDATE OF state ON approval WHEN new.state != old.state BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('approval', new.run, new.id, new.state);
END;

-- A request ends with the process that asked.
CREATE TRIGGER approvals_end_with_agent AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('exited', 'stopping', 'stopped', 'lost') BEGIN
    UPDATE approval SET state = 'ended', why = new.state, settled = strftime('%Y-%m-%dT%H:%M:%f+00:00')
    WHERE agent = new.name AND settled IS NULL;
END;

CREATE TRIGGER approvals_end_with_attempt AFTER UPDATE OF attempt ON launch WHEN new.attempt != old.attempt BEGIN
    UPDATE approval SET state = 'ended', why = 'restarted', settled = strftime('%Y-%m-%dT%H:%M:%f+00:00')
    WHERE agent = new.name AND settled IS NULL;
END;
