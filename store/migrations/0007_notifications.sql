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

-- `asks` marks the deliveries of questions, so that unread ones are found without a walk through other mail.
ALTER TABLE delivery ADD COLUMN asks INTEGER NOT NULL DEFAULT 0;
UPDATE delivery SET asks = 1 WHERE NOT resolved AND message IN (SELECT id FROM message WHERE type = 'question');
CREATE INDEX delivery_asking ON delivery (recipient, state, asks, message) WHERE asks = 1 AND NOT resolved;
