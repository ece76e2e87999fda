-- Whether the agent runs an older tool: by its node's word or, if it joined, by its last call.
ALTER TABLE identity ADD COLUMN older_tool INTEGER NOT NULL DEFAULT 0;
