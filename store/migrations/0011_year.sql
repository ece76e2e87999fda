-- Whether the agent runs an older tool: by its node's word or, if it joined, by its last call.
ALTER TABLE identity ADD COLUMN older_tool INTEGER NOT NULL DEFAULT 0;

-- The run whose archive takes this entry. It is NULL for one that stays on the hub.
ALTER TABLE audit ADD COLUMN run TEXT;
UPDATE audit SET run = (
    SELECT id FROM run WHERE id NOT IN (SELECT run FROM archive) AND id = CASE
        WHEN audit.action GLOB 'agent.*' THEN (SELECT run FROM launch WHERE name = audit.target)
        WHEN audit.action GLOB 'run.*' THEN audit.target
    END
);
CREATE INDEX audit_run ON audit (run) WHERE run IS NOT NULL;
