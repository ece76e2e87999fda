-- == Adoption ==

-- `seq_floor` lies above every `seq` that a later state of this hub can have issued. `name_tag` ends new names.
ALTER TABLE hub ADD COLUMN seq_floor INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hub ADD COLUMN name_tag TEXT NOT NULL DEFAULT '';

-- Set from a restore, or from the start of an adoption, until that is complete. The node gets nothing meanwhile.
ALTER TABLE node ADD COLUMN to_adopt INTEGER NOT NULL DEFAULT 0;

-- The hash of the copy that its node holds, if the message was rebuilt from its sender's record and so differs.
ALTER TABLE delivery ADD COLUMN held_hash TEXT;

-- What an adoption could not recover. `subject` identifies it, so that a later one can take it off the list.
-- `hash` is that of the spool's file, which archival must let pass. `noted` is when it was first found.
CREATE TABLE gap (
    id INTEGER PRIMARY KEY,
    node TEXT NOT NULL,
    run TEXT,
    subject TEXT NOT NULL UNIQUE,
    text TEXT NOT NULL,
    hash TEXT,
    noted TEXT NOT NULL
);
CREATE INDEX gap_run ON gap (run);
CREATE INDEX gap_node ON gap (node);
