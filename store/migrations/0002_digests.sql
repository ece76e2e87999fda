-- Indexes and running totals, so that no view of a run or an agent walks through history.

CREATE INDEX message_sender ON message (sender);
CREATE INDEX message_sender_type ON message (sender, type) WHERE type != 'note';
CREATE INDEX message_kind ON message (type) WHERE type != 'note';
CREATE INDEX delivery_recipient ON delivery (recipient, message);
CREATE INDEX event_run ON event (run);

CREATE TABLE pair (
    run TEXT NOT NULL,
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, sender, recipient)
) WITHOUT ROWID;

CREATE TRIGGER pair_counted AFTER INSERT ON delivery BEGIN
    INSERT INTO pair VALUES (new.run, (SELECT sender FROM message WHERE id = new.message), new.recipient, 1)
        ON CONFLICT (run, sender, recipient) DO UPDATE SET count = count + 1;
END;

INSERT INTO pair SELECT delivery.run, sender, recipient, count(*)
    FROM delivery JOIN message ON message.id = delivery.message GROUP BY 1, 2, 3;

-- One row for each thread, a lone message included. `root` and `last` are its first and last messages.
CREATE TABLE thread (
    run TEXT NOT NULL,
    last INTEGER NOT NULL,
    root INTEGER NOT NULL,
    replies INTEGER NOT NULL,
    PRIMARY KEY (run, last)
) WITHOUT ROWID;

CREATE TRIGGER thread_begun AFTER INSERT ON message WHEN new.thread IS NULL BEGIN
    INSERT INTO thread VALUES (new.run, new.id, new.id, 0);
END;

CREATE TRIGGER thread_continued AFTER INSERT ON message WHEN new.thread IS NOT NULL BEGIN
    UPDATE thread SET last = new.id, replies = replies + 1 WHERE run = new.run
        AND last = coalesce((SELECT max(id) FROM message WHERE thread = new.thread AND id < new.id), new.thread);
END;

INSERT INTO thread SELECT run, max(id), coalesce(thread, id), count(thread) FROM message GROUP BY 3;

-- A ring of 60 rows: the messages admitted in `minute`, which is a time cut off after its minutes.
CREATE TABLE traffic (
    slot INTEGER PRIMARY KEY,
    minute TEXT NOT NULL,
    count INTEGER NOT NULL
);

CREATE TRIGGER traffic_counted AFTER INSERT ON message
WHEN (SELECT state FROM run WHERE id = new.run) = 'open' BEGIN
    INSERT INTO traffic VALUES (0 + substr(new.ts, 15, 2), substr(new.ts, 1, 16), 1) ON CONFLICT (slot)
        DO UPDATE SET count = 1 + count * (minute = excluded.minute), minute = excluded.minute;
END;

INSERT OR REPLACE INTO traffic SELECT 0 + substr(ts, 15, 2), substr(ts, 1, 16), count(*)
    FROM event WHERE kind = 'message' GROUP BY 2 ORDER BY 2;

-- What a run's boards show: findings, costs, unanswered questions, and the last handoff of each sender and path.
-- `key` is the message's id or, for a handoff, its sender and path. `score` orders the findings.
CREATE TABLE card (
    run TEXT NOT NULL,
    type TEXT NOT NULL,
    key TEXT NOT NULL,
    message INTEGER NOT NULL,
    score REAL,
    PRIMARY KEY (run, type, key)
) WITHOUT ROWID;
CREATE INDEX card_order ON card (run, type, score, message);

-- Each ranker's latest rank of the message `re`.
CREATE TABLE vote (
    run TEXT NOT NULL,
    re TEXT NOT NULL,
    ranker TEXT NOT NULL,
    score REAL NOT NULL,
    message INTEGER NOT NULL,
    PRIMARY KEY (run, re, ranker)
) WITHOUT ROWID;

CREATE TABLE board (
    run TEXT NOT NULL,
    type TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, type)
) WITHOUT ROWID;

CREATE TRIGGER card_added AFTER INSERT ON card BEGIN
    INSERT INTO board VALUES (new.run, new.type, 1) ON CONFLICT (run, type) DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER card_deleted AFTER DELETE ON card BEGIN
    UPDATE board SET count = count - 1 WHERE run = old.run AND type = old.type;
END;

-- Inserting a message here puts it on the boards. Old and new messages take the same way.
CREATE VIEW posting AS SELECT id, run, sender, seq, type, body FROM message;

CREATE TRIGGER card_posted INSTEAD OF INSERT ON posting
WHEN new.type IN ('finding', 'question', 'handoff', 'cost') BEGIN
    INSERT INTO card (run, type, key, message) VALUES (
        new.run,
        new.type,
        new.sender || CASE new.type WHEN 'handoff' THEN ' ' || json_extract(new.body, '$.path') ELSE '-' || new.seq END,
        new.id
    ) ON CONFLICT (run, type, key) DO UPDATE SET message = excluded.message;
END;

CREATE TRIGGER answer_posted INSTEAD OF INSERT ON posting WHEN new.type = 'answer' BEGIN
    DELETE FROM card WHERE run = new.run AND type = 'question' AND key = json_extract(new.body, '$.re');
END;

CREATE TRIGGER rank_posted INSTEAD OF INSERT ON posting WHEN new.type = 'rank' BEGIN
    INSERT INTO vote VALUES (new.run, json_extract(new.body, '$.re'), new.sender, json_extract(new.body, '$.score'), new.id)
        ON CONFLICT (run, re, ranker) DO UPDATE SET score = excluded.score, message = excluded.message;
    UPDATE card SET score = (SELECT avg(score) FROM vote WHERE vote.run = card.run AND re = card.key)
        WHERE run = new.run AND type = 'finding' AND key = json_extract(new.body, '$.re');
END;

CREATE TRIGGER message_posted AFTER INSERT ON message WHEN new.type != 'note' BEGIN
    INSERT INTO posting VALUES (new.id, new.run, new.sender, new.seq, new.type, new.body);
END;

INSERT INTO posting SELECT * FROM posting WHERE type != 'note' ORDER BY id;

-- A re-key invite with no run meant `general`. Now it follows its agent.
UPDATE invite SET run = (SELECT id FROM run WHERE name = 'general' AND state = 'open')
    WHERE agent IS NOT NULL AND run IS NULL;
