-- Times are ISO 8601 text in UTC, so they sort as they compare.
-- Triggers keep every counter and write every event, so neither can drift from the rows.

-- Until a public URL is chosen, it follows the address that the hub listens on.
CREATE TABLE hub (
    instance TEXT NOT NULL,
    public_url TEXT,
    url_chosen INTEGER NOT NULL DEFAULT 0,
    port INTEGER,
    federation INTEGER NOT NULL DEFAULT 0,
    allow_http INTEGER NOT NULL DEFAULT 0,
    probes INTEGER NOT NULL DEFAULT 0,
    indexed INTEGER NOT NULL DEFAULT 0,
    runs INTEGER NOT NULL DEFAULT 0,
    messages INTEGER NOT NULL DEFAULT 0,
    deliveries INTEGER NOT NULL DEFAULT 0,
    unresolved INTEGER NOT NULL DEFAULT 0
);
INSERT INTO hub (instance) VALUES (lower(hex(randomblob(6))));

-- Every name ever issued. Rows are never deleted. A remote sender's name is an alias for its `address`.
CREATE TABLE identity (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    address TEXT,
    purpose TEXT,
    model TEXT,
    project TEXT,
    machine TEXT,
    seen TEXT,
    unresolved INTEGER NOT NULL DEFAULT 0,
    rejects INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX identity_kind ON identity (kind);
INSERT INTO identity (name, kind) VALUES ('operator', 'operator');

-- Only a console session has a `parent`: the token that asked for its link, or '@owner'. It ends with that token.
CREATE TABLE credential (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL REFERENCES identity,
    hash BLOB NOT NULL UNIQUE,
    scopes TEXT NOT NULL,
    created TEXT NOT NULL,
    revoked TEXT,
    parent TEXT
);
CREATE INDEX credential_name ON credential (name);
CREATE INDEX credential_parent ON credential (parent);

-- No run means `general`. With an agent, the invite re-keys that name.
CREATE TABLE invite (
    id TEXT PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    run TEXT,
    agent TEXT,
    made_by TEXT NOT NULL,
    credential TEXT,
    expires TEXT NOT NULL,
    used_by TEXT
);

CREATE TABLE node (
    name TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    state TEXT NOT NULL,
    detail TEXT,
    fingerprint TEXT,
    host TEXT,
    python TEXT
);
INSERT INTO node (name, route, state) VALUES ('local', '{"target":null}', 'connecting');

-- `roster` rises with every change to who may send and receive, which tells a run actor to reload.
-- `source` is the digest of an imported file. A run is `archived` while its rows are being deleted.
CREATE TABLE run (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    created TEXT NOT NULL,
    source TEXT UNIQUE,
    wake INTEGER NOT NULL DEFAULT 0,
    budget INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0,
    roster INTEGER NOT NULL DEFAULT 0,
    messages INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX run_name ON run (name);
CREATE UNIQUE INDEX run_open_name ON run (name) WHERE state = 'open';

-- `direct` says that it has an adapter. `session` is the runtime session that a joined agent is bound to.
CREATE TABLE member (
    run TEXT NOT NULL REFERENCES run,
    name TEXT NOT NULL REFERENCES identity,
    label TEXT,
    role TEXT NOT NULL DEFAULT 'agent',
    state TEXT NOT NULL,
    detail TEXT,
    may_wake INTEGER NOT NULL DEFAULT 0,
    direct INTEGER NOT NULL DEFAULT 0,
    presence TEXT,
    session TEXT,
    PRIMARY KEY (run, name)
);
CREATE INDEX member_name ON member (name);
CREATE INDEX member_label ON member (label);
CREATE INDEX member_state ON member (state);

-- `started` is the last attempt that the node confirmed. No credential means the owner's grant.
CREATE TABLE launch (
    name TEXT PRIMARY KEY REFERENCES identity,
    run TEXT NOT NULL REFERENCES run,
    node TEXT NOT NULL,
    instance TEXT NOT NULL,
    record TEXT NOT NULL,
    attempt INTEGER NOT NULL DEFAULT 1,
    started INTEGER NOT NULL DEFAULT 0,
    exit_code INTEGER,
    granted_by TEXT NOT NULL,
    credential TEXT,
    expires TEXT NOT NULL,
    waiting TEXT,
    reject_waiting INTEGER NOT NULL DEFAULT 0,
    write_off TEXT
);
CREATE INDEX launch_run ON launch (run);
CREATE INDEX launch_node ON launch (node);
CREATE INDEX launch_credential ON launch (credential);

-- `uid` is the random part of its URI. `thread` is the id of the thread's first message, and NULL on that message itself.
CREATE TABLE message (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES run,
    sender TEXT NOT NULL,
    seq INTEGER NOT NULL,
    ts TEXT NOT NULL,
    type TEXT NOT NULL,
    body TEXT NOT NULL,
    audience TEXT NOT NULL,
    subject TEXT,
    reply_to TEXT,
    thread INTEGER,
    uid TEXT NOT NULL UNIQUE,
    UNIQUE (sender, run, seq)
);
CREATE INDEX message_run ON message (run);
CREATE INDEX message_thread ON message (thread) WHERE thread IS NOT NULL;
CREATE INDEX message_type ON message (run, type) WHERE type != 'note';

-- Holds the messages up to hub.indexed, by their ids.
CREATE VIRTUAL TABLE search USING fts5 (
    who, words, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
);

-- `cancelling` is set while the node has yet to decide on a cancel. `wake` is NULL for inbox delivery.
-- `session` is the joined agent's session that claimed it. `resolved` means that it blocks nothing.
CREATE TABLE delivery (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL REFERENCES message,
    run TEXT NOT NULL,
    recipient TEXT NOT NULL,
    state TEXT NOT NULL,
    since TEXT NOT NULL,
    detail TEXT,
    cancelling INTEGER NOT NULL DEFAULT 0,
    wake TEXT,
    session TEXT,
    write_off TEXT,
    resolved INTEGER GENERATED ALWAYS AS
        (state = 'tool-read' OR state = 'session-included' OR state = 'delivered'
            OR state = 'failed' OR state = 'cancelled' OR write_off IS NOT NULL),
    UNIQUE (message, recipient)
);
CREATE INDEX delivery_run ON delivery (run);
CREATE INDEX delivery_open ON delivery (run) WHERE NOT resolved;
CREATE INDEX delivery_pending ON delivery (recipient, state, message) WHERE NOT resolved;
CREATE INDEX delivery_cancelling ON delivery (recipient) WHERE cancelling;
CREATE INDEX delivery_held ON delivery (run) WHERE wake = 'held' AND NOT resolved;
CREATE INDEX delivery_granted ON delivery (recipient) WHERE wake = 'granted' AND NOT resolved;

CREATE TABLE tally (
    run TEXT NOT NULL,
    state TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, state)
) WITHOUT ROWID;

CREATE TABLE rejection (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL REFERENCES launch,
    item TEXT NOT NULL,
    key TEXT,
    digest TEXT NOT NULL,
    code TEXT NOT NULL,
    message TEXT NOT NULL,
    ts TEXT NOT NULL,
    UNIQUE (agent, digest)
);

-- The first verdict on each request key: a message, a rejection, or the agent that it made.
CREATE TABLE request (
    sender TEXT NOT NULL,
    key BLOB NOT NULL,
    content BLOB NOT NULL,
    message INTEGER,
    rejection INTEGER,
    agent TEXT,
    PRIMARY KEY (sender, key)
) WITHOUT ROWID;

CREATE TABLE event (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    ts TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%f+00:00')),
    kind TEXT NOT NULL,
    run TEXT,
    subject TEXT,
    state TEXT,
    message INTEGER,
    delivery INTEGER
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    ts TEXT NOT NULL,
    operator TEXT NOT NULL,
    credential TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    detail TEXT
);

-- One row for each run that was or is being archived. `manifest` is the SHA-256 of its export's manifest.
CREATE TABLE archive (
    run TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    output TEXT NOT NULL,
    step TEXT NOT NULL,
    manifest TEXT,
    messages INTEGER NOT NULL,
    started TEXT NOT NULL
);
CREATE INDEX archive_name ON archive (name);
CREATE INDEX archive_output ON archive (output);

-- A spool in a node's retained archive. `copy` is where it was pulled to, which freed it there.
CREATE TABLE shelved (
    agent TEXT PRIMARY KEY,
    run TEXT NOT NULL,
    node TEXT NOT NULL,
    instance TEXT NOT NULL,
    location TEXT NOT NULL,
    digest TEXT NOT NULL,
    copy TEXT
);
CREATE INDEX shelved_run ON shelved (run);
CREATE INDEX shelved_node ON shelved (node, copy);

-- A removed peer keeps its row, untrusted, because its retained mail still counts against its share.
CREATE TABLE peer (
    origin TEXT PRIMARY KEY,
    authority TEXT NOT NULL,
    added TEXT NOT NULL,
    trusted INTEGER NOT NULL DEFAULT 0,
    detail TEXT,
    messages INTEGER NOT NULL DEFAULT 0,
    unresolved INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX peer_authority ON peer (authority);

-- One row for each `queued` delivery. `doubt` counts its attempts that may have arrived.
CREATE TABLE outbound (
    delivery INTEGER PRIMARY KEY,
    peer TEXT NOT NULL,
    credential TEXT,
    doubt INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX outbound_peer ON outbound (peer);

-- One row for each message from a peer. `uri` is the peer's id for it.
CREATE TABLE received (
    message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    peer TEXT NOT NULL,
    uri TEXT
);
CREATE INDEX received_uri ON received (uri);

CREATE TRIGGER received_added AFTER INSERT ON received BEGIN
    UPDATE peer SET messages = messages + 1, unresolved = unresolved + 1 WHERE origin = new.peer;
END;

CREATE TRIGGER received_deleted AFTER DELETE ON received BEGIN
    UPDATE peer SET messages = messages - 1 WHERE origin = old.peer;
END;

CREATE TRIGGER run_deleted AFTER DELETE ON run BEGIN
    UPDATE hub SET runs = runs - 1;
    INSERT INTO event (kind, subject, state) VALUES ('run', old.name, 'archived');
END;

CREATE TRIGGER message_deleted AFTER DELETE ON message BEGIN
    UPDATE hub SET messages = messages - 1;
END;

-- Only resolved deliveries are ever deleted.
CREATE TRIGGER delivery_deleted AFTER DELETE ON delivery BEGIN
    UPDATE hub SET deliveries = deliveries - 1;
END;

CREATE TRIGGER run_added AFTER INSERT ON run BEGIN
    UPDATE hub SET runs = runs + 1;
    INSERT INTO event (kind, run, subject, state) VALUES ('run', new.id, new.name, new.state);
END;

CREATE TRIGGER run_moved AFTER UPDATE OF state, budget, paused ON run
WHEN (new.state, new.budget > 0, new.paused) != (old.state, old.budget > 0, old.paused) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('run', new.id, new.name, new.state);
END;

CREATE TRIGGER node_moved AFTER UPDATE OF state ON node WHEN new.state != old.state BEGIN
    INSERT INTO event (kind, subject, state) VALUES ('node', new.name, new.state);
END;

CREATE TRIGGER member_added AFTER INSERT ON member BEGIN
    UPDATE run SET roster = roster + 1 WHERE id = new.run;
    INSERT INTO event (kind, run, subject, state) VALUES ('agent', new.run, new.name, new.state);
END;

CREATE TRIGGER member_changed AFTER UPDATE ON member
WHEN (new.label, new.role, new.state, new.direct) IS NOT (old.label, old.role, old.state, old.direct) BEGIN
    UPDATE run SET roster = roster + 1 WHERE id = new.run;
    INSERT INTO event (kind, run, subject, state) VALUES ('agent', new.run, new.name, new.state);
END;

CREATE TRIGGER presence_changed AFTER UPDATE OF presence ON member
WHEN new.presence IS NOT old.presence AND new.presence IS NOT NULL BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('presence', new.run, new.name, new.presence);
END;

CREATE TRIGGER grant_changed AFTER UPDATE OF credential, expires, reject_waiting ON launch BEGIN
    UPDATE run SET roster = roster + 1 WHERE id = new.run;
END;

CREATE TRIGGER credential_revoked AFTER UPDATE OF revoked ON credential BEGIN
    UPDATE run SET roster = roster + 1 WHERE id IN (SELECT run FROM launch WHERE credential = new.id);
END;

CREATE TRIGGER message_added AFTER INSERT ON message BEGIN
    UPDATE hub SET messages = messages + 1;
    UPDATE run SET messages = messages + 1 WHERE id = new.run;
    INSERT INTO event (ts, kind, run, message)
        SELECT new.ts, 'message', id, new.id FROM run WHERE id = new.run AND state = 'open';
END;

CREATE TRIGGER delivery_added AFTER INSERT ON delivery BEGIN
    UPDATE hub SET deliveries = deliveries + 1, unresolved = unresolved + (NOT new.resolved);
    UPDATE identity SET unresolved = unresolved + (NOT new.resolved) WHERE name = new.recipient;
    INSERT INTO tally VALUES (new.run, new.state, 1) ON CONFLICT (run, state) DO UPDATE SET count = count + 1;
    INSERT INTO event (ts, kind, run, state, message, delivery)
        VALUES (new.since, 'receipt', new.run, new.state, new.message, new.id);
END;

CREATE TRIGGER delivery_moved AFTER UPDATE OF state ON delivery WHEN new.state != old.state BEGIN
    UPDATE tally SET count = count - 1 WHERE run = old.run AND state = old.state;
    INSERT INTO tally VALUES (new.run, new.state, 1) ON CONFLICT (run, state) DO UPDATE SET count = count + 1;
    INSERT INTO event (ts, kind, run, state, message, delivery)
        VALUES (new.since, 'receipt', new.run, new.state, new.message, new.id);
END;

CREATE TRIGGER delivery_resolved AFTER UPDATE OF state, write_off ON delivery
WHEN new.resolved AND NOT old.resolved BEGIN
    UPDATE hub SET unresolved = unresolved - 1;
    UPDATE identity SET unresolved = unresolved - 1 WHERE name = new.recipient;
    UPDATE peer SET unresolved = unresolved - 1
        WHERE origin = (SELECT peer FROM received WHERE message = new.message);
    DELETE FROM outbound WHERE delivery = new.id;
END;

CREATE TRIGGER rejection_added AFTER INSERT ON rejection BEGIN
    UPDATE identity SET rejects = rejects + 1 WHERE name = new.agent;
    INSERT INTO event (ts, kind, run, subject, state)
        SELECT new.ts, 'rejection', run, name, new.code FROM launch WHERE name = new.agent;
END;

CREATE TRIGGER rejection_deleted AFTER DELETE ON rejection BEGIN
    UPDATE identity SET rejects = rejects - 1 WHERE name = old.agent;
END;
