ALTER TABLE launch ADD COLUMN takes_tasks INTEGER AS (coalesce(json_extract(record, '$.takes_tasks'), 0));

-- `parking` is `asked` from an operator's request, and `done` once the node has ended the processes.
-- `turn_at_parking` is `last_turn` as it was at the request.
ALTER TABLE member ADD COLUMN parking TEXT;
ALTER TABLE member ADD COLUMN turn_at_parking TEXT;

CREATE TRIGGER parking_changed AFTER UPDATE OF parking ON member WHEN new.parking IS NOT old.parking BEGIN
    UPDATE hub SET conditions = conditions + 1;
    INSERT INTO event (kind, run, subject, state)
    SELECT 'agent', new.run, new.name, CASE new.parking WHEN 'asked' THEN 'parking' ELSE 'parked' END
    WHERE new.parking = 'asked' OR (new.parking = 'done' AND new.state = 'exited');
END;

CREATE TRIGGER parking_ended AFTER UPDATE OF state ON member
WHEN new.parking IS NOT NULL AND new.state IN ('stopping', 'lost') BEGIN
    UPDATE member SET parking = NULL, turn_at_parking = NULL WHERE run = new.run AND name = new.name;
END;

-- An exit that parking has caused is announced as `parked`.
DROP TRIGGER member_changed;
CREATE TRIGGER member_changed AFTER UPDATE ON member
WHEN (new.label, new.role, new.state, new.direct) IS NOT (old.label, old.role, old.state, old.direct) BEGIN
    UPDATE run SET roster = roster + 1 WHERE id = new.run;
    INSERT INTO event (kind, run, subject, state) VALUES (
        'agent', new.run, new.name,
        CASE WHEN new.state = 'exited' AND new.parking = 'done' THEN 'parked' ELSE new.state END
    );
END;
