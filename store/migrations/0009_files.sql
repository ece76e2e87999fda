-- The bytes of all blobs.
ALTER TABLE hub ADD COLUMN total_file_bytes INTEGER NOT NULL DEFAULT 0;

-- Its files as JSON, [[name, size, sha256], ...], or NULL. Showing a message thus takes no further query.
ALTER TABLE message ADD COLUMN attachments TEXT;

-- The bytes of a file, kept once as files/<sha256> in the state folder. That file is durable before its row.
CREATE TABLE blob (
    sha256 TEXT PRIMARY KEY,
    size INTEGER NOT NULL
) WITHOUT ROWID;

-- One row for each file of a message, numbered from 0.
CREATE TABLE attachment (
    message INTEGER NOT NULL REFERENCES message,
    number INTEGER NOT NULL,
    run TEXT NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL REFERENCES blob,
    PRIMARY KEY (message, number)
) WITHOUT ROWID;
CREATE INDEX attachment_run ON attachment (run);
CREATE INDEX attachment_blob ON attachment (sha256, run);

-- A blob that a sender is supplying, which has room set aside. Once `complete`, the row is the proof that
-- the sender holds the blob, and keeps the blob until a send names it or the row is abandoned.
CREATE TABLE upload (
    sender TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    complete INTEGER NOT NULL,
    touched TEXT NOT NULL,
    PRIMARY KEY (sender, sha256)
) WITHOUT ROWID;
CREATE INDEX upload_blob ON upload (sha256);
CREATE INDEX upload_touched ON upload (touched);
CREATE INDEX upload_open ON upload (size) WHERE NOT complete;

CREATE TRIGGER blob_added AFTER INSERT ON blob BEGIN
    UPDATE hub SET total_file_bytes = total_file_bytes + new.size;
END;

CREATE TRIGGER blob_deleted AFTER DELETE ON blob BEGIN
    UPDATE hub SET total_file_bytes = total_file_bytes - old.size;
END;

-- The bytes of the blobs that a run's messages carry, each counted once.
ALTER TABLE run ADD COLUMN file_bytes INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER attachment_added BEFORE INSERT ON attachment
WHEN NOT EXISTS (SELECT 1 FROM attachment WHERE sha256 = new.sha256 AND run = new.run) BEGIN
    UPDATE run SET file_bytes = file_bytes + new.size WHERE id = new.run;
END;

CREATE TRIGGER attachment_deleted AFTER DELETE ON attachment
WHEN NOT EXISTS (SELECT 1 FROM attachment WHERE sha256 = old.sha256 AND run = old.run) BEGIN
    UPDATE run SET file_bytes = file_bytes - old.size WHERE id = old.run;
END;

-- The deliveries whose files are slow to reach their node.
CREATE INDEX delivery_explained ON delivery (detail) WHERE state = 'host-stored' AND detail IS NOT NULL;
