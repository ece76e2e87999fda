-- Requests to merge the commit `tip` into a run's branch. `merged` is what the branch is to become, from `onto`.
-- The state `moving` is stored before the branch moves, and `landed` after it has.
-- `seen` says that the asker's tool has shown the outcome. If it has not by `notice_due`, a notice is sent.
CREATE TABLE landing (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES run,
    asker TEXT NOT NULL,
    kind TEXT NOT NULL,
    tip TEXT NOT NULL,
    unchecked INTEGER NOT NULL,
    asked TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    onto TEXT,
    merged TEXT,
    checked INTEGER NOT NULL DEFAULT 0,
    files TEXT NOT NULL DEFAULT '[]',
    output TEXT,
    why TEXT,
    ended TEXT,
    seen INTEGER NOT NULL DEFAULT 0,
    notice_due TEXT
);
CREATE INDEX landing_run ON landing (run);
CREATE INDEX landing_tip ON landing (asker, tip);
CREATE INDEX landing_open ON landing (run, id) WHERE ended IS NULL;
CREATE INDEX landing_notice ON landing (notice_due) WHERE notice_due IS NOT NULL;

CREATE TRIGGER landing_added AFTER INSERT ON landing BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('landing', new.run, new.id, new.state);
END;

CREATE TRIGGER landing_changed AFTER UPDATE OF state ON landing WHEN new.state != old.state BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('landing', new.run, new.id, new.state);
END;

-- A stop ends an agent's check, and its node forgets its environment.
CREATE TRIGGER landings_end_with_agent AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('stopping', 'stopped', 'lost', 'left') BEGIN
    UPDATE landing SET state = 'cancelled', ended = strftime('%Y-%m-%dT%H:%M:%f+00:00'),
        why = CASE new.state WHEN 'left' THEN 'Its agent left the run.' WHEN 'lost' THEN 'Its agent was lost.'
            ELSE 'Its agent was stopped.' END
    WHERE run = new.run AND ended IS NULL AND asker = new.name AND state != 'moving';
END;
