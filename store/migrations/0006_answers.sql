-- Inserting a withdrawn answer here puts its question back on the board, unless another answer stands.
-- An answer stands while it has a copy that is not cancelled, and the asker's copy is not cancelled.
CREATE VIEW withdrawal AS SELECT id, run, json_extract(body, '$.re') AS re FROM message WHERE type = 'answer';

CREATE TRIGGER answer_withdrawn INSTEAD OF INSERT ON withdrawal BEGIN
    INSERT OR IGNORE INTO card (run, type, key, message)
    SELECT asked.run, asked.type, new.re, asked.id FROM message asked
    WHERE asked.sender = substr(new.re, 1, length(rtrim(new.re, '0123456789')) - 1) AND asked.run = new.run
        AND asked.seq = CAST(substr(new.re, length(rtrim(new.re, '0123456789')) + 1) AS INTEGER)
        AND asked.type = 'question'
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
