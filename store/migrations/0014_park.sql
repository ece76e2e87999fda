ALTER TABLE launch ADD COLUMN takes_tasks INTEGER AS (coalesce(json_extract(record, '$.takes_tasks'), 0));

-- `parking` is `asked` from an operator's request, and `done` once the node has ended the processes.
-- `turn_at_parking` is `last_turn` as it was at the request.
ALTER TABLE member ADD COLUMN parking TEXT;
ALTER TABLE member ADD COLUMN turn_at_parking TEXT;
