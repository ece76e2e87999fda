-- Agents' turns, the questions that they have yet to answer, and the hub's own name as a sender.

-- An operator or a label that had this name gets another.
INSERT OR IGNORE INTO identity (name, kind) SELECT 'runbus.operator', kind FROM identity WHERE name = 'runbus';
UPDATE credential SET name = 'runbus.operator' WHERE name = 'runbus';
UPDATE member SET label = 'runbus.agent' WHERE label = 'runbus';
INSERT INTO identity (name, kind) VALUES ('runbus', 'hub') ON CONFLICT (name) DO UPDATE SET kind = 'hub';

-- `turn_began` is set while a turn runs. `last_turn` is the last that ended, as JSON, and `error` the last that
-- failed, until one completes. `halted` also holds the wakes that were granted before, until it is continued.
ALTER TABLE member ADD COLUMN turn_began TEXT;
ALTER TABLE member ADD COLUMN last_turn TEXT;
ALTER TABLE member ADD COLUMN error TEXT;
ALTER TABLE member ADD COLUMN halted INTEGER NOT NULL DEFAULT 0;
-- Set for an agent whose bridge may be too old to report turns, until it reports one.
ALTER TABLE member ADD COLUMN old_bridge INTEGER NOT NULL DEFAULT 0;
UPDATE member SET old_bridge = 1;
-- When its open questions are to be reviewed, after a turn or an exit.
ALTER TABLE member ADD COLUMN review_at TEXT;
CREATE INDEX member_review ON member (review_at) WHERE review_at IS NOT NULL;

-- What the send's result said against this recipient.
ALTER TABLE delivery ADD COLUMN warning TEXT;

-- It rises with every change that can alter a launched agent's warning, which tells a run actor to read again.
ALTER TABLE hub ADD COLUMN conditions INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER condition_changed AFTER UPDATE OF state, direct, presence, error, turn_began ON member BEGIN
    UPDATE hub SET conditions = conditions + 1;
END;

CREATE TRIGGER node_condition_changed AFTER UPDATE OF state ON node WHEN new.state != old.state BEGIN
    UPDATE hub SET conditions = conditions + 1;
END;

-- A question to an agent, until it is seen to be answered. `heard` counts the agent's mail to the asker before
-- it, so any more is an answer. `passed` says that a turn has ended since it was taken in. `told` is the cause
-- that a notice gave, and `said` counts the asker's mail to the agent at that time.
CREATE TABLE question (
    run TEXT NOT NULL,
    agent TEXT NOT NULL,
    message INTEGER NOT NULL,
    asker TEXT NOT NULL,
    heard INTEGER NOT NULL,
    passed INTEGER NOT NULL DEFAULT 0,
    told TEXT,
    said INTEGER,
    PRIMARY KEY (run, agent, message)
) WITHOUT ROWID;

CREATE TRIGGER question_asked AFTER INSERT ON message WHEN new.type = 'question' BEGIN
    INSERT INTO question (run, agent, message, asker, heard)
    SELECT new.run, member.name, new.id, new.sender,
        coalesce((SELECT count FROM pair WHERE run = new.run AND sender = member.name AND recipient = new.sender), 0)
    FROM json_each(new.audience, '$[0]') AS asked CROSS JOIN member
    WHERE member.run = new.run AND member.name = asked.value AND member.name != new.sender
        AND (SELECT kind FROM identity WHERE name = new.sender) != 'remote';
END;

-- No turn outlasts its process.
CREATE TRIGGER turn_cut_short AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('exited', 'stopped', 'lost', 'left') BEGIN
    UPDATE member SET turn_began = NULL, review_at = (
        SELECT strftime('%Y-%m-%dT%H:%M:%f+00:00') FROM question WHERE run = new.run AND agent = new.name
    ) WHERE run = new.run AND name = new.name;
END;

CREATE TRIGGER turn_restarted AFTER UPDATE OF attempt ON launch WHEN new.attempt != old.attempt BEGIN
    UPDATE member SET turn_began = NULL, review_at = NULL WHERE run = new.run AND name = new.name;
END;

CREATE TRIGGER error_changed AFTER UPDATE OF error ON member WHEN (new.error IS NULL) != (old.error IS NULL) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES (
        'presence', new.run, new.name, CASE WHEN new.error IS NULL THEN coalesce(new.presence, 'running') ELSE 'error' END
    );
END;

-- A runtime whose turn has failed calls itself idle.
DROP TRIGGER presence_changed;
CREATE TRIGGER presence_changed AFTER UPDATE OF presence ON member
WHEN new.presence IS NOT old.presence AND new.presence IS NOT NULL
    AND (new.error IS NULL OR 'approval' IN (old.presence, new.presence)) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES (
        'presence', new.run, new.name,
        CASE WHEN new.error IS NULL OR new.presence = 'approval' THEN new.presence ELSE 'error' END
    );
END;
