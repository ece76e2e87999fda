-- One row for each node of a template. `launch` holds the names of its variables, and no values.
CREATE TABLE template (
    run TEXT NOT NULL REFERENCES run,
    name TEXT NOT NULL,
    node TEXT NOT NULL,
    launch TEXT NOT NULL,
    resolved TEXT NOT NULL,
    PRIMARY KEY (run, name, node)
);
-- The nodes that may hold values of a run's templates. A row stays, even after archival, until they are removed.
CREATE TABLE holder (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL,
    node TEXT NOT NULL,
    UNIQUE (run_id, node)
);
ALTER TABLE run ADD COLUMN max_spawns INTEGER NOT NULL DEFAULT 0;

ALTER TABLE launch ADD COLUMN template TEXT AS (json_extract(record, '$.template'));
ALTER TABLE launch ADD COLUMN spawned_by TEXT AS (CASE WHEN template IS NOT NULL THEN json_extract(record, '$.lead') END);
-- `parent_told`: its parent knows of its latest end. `orphaned`: its grant ended with an agent above it.
ALTER TABLE launch ADD COLUMN parent_told INTEGER NOT NULL DEFAULT 0;
ALTER TABLE launch ADD COLUMN orphaned INTEGER NOT NULL DEFAULT 0;
