-- When an operator put the concern out of sight. It stays so until it ends.
ALTER TABLE concern ADD COLUMN dismissed TEXT;

-- Where notifications go. `address` is secret: JSON of an Apprise URL or of a command's arguments.
-- `name` is the service's or the program's. `failure` says why the latest try failed, or is NULL.
CREATE TABLE target (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    words INTEGER NOT NULL,
    created TEXT NOT NULL,
    sent TEXT,
    failure TEXT
);

-- The concerns that each target has yet to be told of.
CREATE TABLE notification (
    concern INTEGER NOT NULL REFERENCES concern ON DELETE CASCADE,
    target INTEGER NOT NULL REFERENCES target ON DELETE CASCADE,
    PRIMARY KEY (concern, target)
) WITHOUT ROWID;
CREATE INDEX notification_target ON notification (target);
