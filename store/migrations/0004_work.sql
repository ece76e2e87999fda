-- What the bus carries besides mail: turns, approvals, usage, files, code, teams and tasks.

-- == Reports and restarts ==

-- The keys of an agent's latest turn and prompt reports, so that one that is repeated counts once.
CREATE TABLE report (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    run TEXT NOT NULL REFERENCES run,
    number INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
CREATE INDEX report_order ON report (run, agent, number);

-- Restarts. `replaced` is an attempt that the next start ends first, and `exited` when the hub learned of an exit.
-- `tries` holds the times of the latest automatic restarts, as JSON. `go_on` is set while a resumed agent has yet
-- to be told to go on, and says who wants that: `hub` or `operator`.
ALTER TABLE launch ADD COLUMN restart TEXT AS (json_extract(record, '$.restart'));
ALTER TABLE launch ADD COLUMN replaced INTEGER;
ALTER TABLE launch ADD COLUMN exited TEXT;
ALTER TABLE launch ADD COLUMN tries TEXT NOT NULL DEFAULT '[]';
ALTER TABLE launch ADD COLUMN go_on TEXT;

-- == Turns and notices ==

-- Agents' turns, the questions that they have yet to answer, and the hub's own name as a sender.

-- An operator or a label that had this name gets another.
INSERT OR IGNORE INTO identity (name, kind) SELECT 'runbus.operator', kind FROM identity WHERE name = 'runbus';
UPDATE credential SET name = 'runbus.operator' WHERE name = 'runbus';
UPDATE member SET label = 'runbus.agent' WHERE label = 'runbus';
INSERT INTO identity (name, kind) VALUES ('runbus', 'hub') ON CONFLICT (name) DO UPDATE SET kind = 'hub';

-- `turn_began` is set while a turn runs. `last_turn` is the last that ended, as JSON, and `error` the last that
-- failed, until one completes. `halted` also holds the wakes that were granted before, until it is continued.
ALTER TABLE member ADD COLUMN turn_began TEXT;
ALTER TABLE member ADD COLUMN last_turn TEXT;
ALTER TABLE member ADD COLUMN error TEXT;
ALTER TABLE member ADD COLUMN halted INTEGER NOT NULL DEFAULT 0;
-- Set for an agent whose bridge may be too old to report turns, until it reports one.
ALTER TABLE member ADD COLUMN old_bridge INTEGER NOT NULL DEFAULT 0;
UPDATE member SET old_bridge = 1;
-- When its open questions are to be reviewed, after a turn or an exit.
ALTER TABLE member ADD COLUMN review_at TEXT;
CREATE INDEX member_review ON member (review_at) WHERE review_at IS NOT NULL;

-- What the send's result said against this recipient.
ALTER TABLE delivery ADD COLUMN warning TEXT;

-- It rises with every change that can alter a launched agent's warning, which tells a run actor to read again.
ALTER TABLE hub ADD COLUMN conditions INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER condition_changed AFTER UPDATE OF state, direct, presence, error, turn_began ON member BEGIN
    UPDATE hub SET conditions = conditions + 1;
END;

CREATE TRIGGER node_condition_changed AFTER UPDATE OF state ON node WHEN new.state != old.state BEGIN
    UPDATE hub SET conditions = conditions + 1;
END;

-- A question to an agent, until it is seen to be answered. `heard` counts the agent's mail to the asker before
-- it, so any more is an answer. `passed` says that a turn has ended since it was taken in. `told` is the cause
-- that a notice gave, and `said` counts the asker's mail to the agent at that time.
CREATE TABLE question (
    run TEXT NOT NULL,
    agent TEXT NOT NULL,
    message INTEGER NOT NULL,
    asker TEXT NOT NULL,
    heard INTEGER NOT NULL,
    passed INTEGER NOT NULL DEFAULT 0,
    told TEXT,
    said INTEGER,
    PRIMARY KEY (run, agent, message)
) WITHOUT ROWID;

CREATE TRIGGER question_asked AFTER INSERT ON message WHEN new.type = 'question' BEGIN
    INSERT INTO question (run, agent, message, asker, heard)
    SELECT new.run, member.name, new.id, new.sender,
        coalesce((SELECT count FROM pair WHERE run = new.run AND sender = member.name AND recipient = new.sender), 0)
    FROM json_each(new.audience, '$[0]') AS asked CROSS JOIN member
    WHERE member.run = new.run AND member.name = asked.value AND member.name != new.sender
        AND (SELECT kind FROM identity WHERE name = new.sender) != 'remote';
END;

-- No turn outlasts its process.
CREATE TRIGGER turn_cut_short AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('exited', 'stopped', 'lost', 'left') BEGIN
    UPDATE member SET turn_began = NULL, review_at = (
        SELECT strftime('%Y-%m-%dT%H:%M:%f+00:00') FROM question WHERE run = new.run AND agent = new.name
    ) WHERE run = new.run AND name = new.name;
END;

CREATE TRIGGER turn_restarted AFTER UPDATE OF attempt ON launch WHEN new.attempt != old.attempt BEGIN
    UPDATE member SET turn_began = NULL, review_at = NULL WHERE run = new.run AND name = new.name;
END;

CREATE TRIGGER error_changed AFTER UPDATE OF error ON member WHEN (new.error IS NULL) != (old.error IS NULL) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES (
        'presence', new.run, new.name, CASE WHEN new.error IS NULL THEN coalesce(new.presence, 'running') ELSE 'error' END
    );
END;

-- A runtime whose turn has failed calls itself idle.
DROP TRIGGER presence_changed;
CREATE TRIGGER presence_changed AFTER UPDATE OF presence ON member
WHEN new.presence IS NOT old.presence AND new.presence IS NOT NULL
    AND (new.error IS NULL OR 'approval' IN (old.presence, new.presence)) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES (
        'presence', new.run, new.name,
        CASE WHEN new.error IS NULL OR new.presence = 'approval' THEN new.presence ELSE 'error' END
    );
END;

-- == Approvals ==

-- What runtimes ask of a human. `prompt` is the adapter's id for it, and `cut` says that its text is not whole.
-- `taken` is the runtime's word that it took some operator's answer. `why` explains the state `ended`,
-- or names the interrupt that closes it.
CREATE TABLE approval (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL REFERENCES run,
    agent TEXT NOT NULL,
    prompt TEXT NOT NULL,
    tool TEXT NOT NULL,
    detail TEXT NOT NULL,
    questions TEXT NOT NULL,
    cut INTEGER NOT NULL,
    asked TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'open',
    settled TEXT,
    taken INTEGER NOT NULL DEFAULT 0,
    why TEXT,
    UNIQUE (agent, prompt)
);
CREATE INDEX approval_run ON approval (run);
CREATE INDEX approval_agent ON approval (agent, position);
CREATE INDEX approval_settled ON approval (agent, settled);
CREATE INDEX approval_open ON approval (position) WHERE state = 'open';

-- Operators' answers. Each is stored as `unknown` before it is sent, so a crash leaves the truth behind.
CREATE TABLE decision (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES run,
    approval TEXT NOT NULL REFERENCES approval (id) ON DELETE CASCADE,
    operator TEXT NOT NULL,
    ts TEXT NOT NULL,
    verdict TEXT NOT NULL,
    reason TEXT,
    answers TEXT NOT NULL,
    outcome TEXT NOT NULL DEFAULT 'unknown'
);
CREATE INDEX decision_run ON decision (run);
CREATE INDEX decision_approval ON decision (approval);

CREATE TRIGGER approval_added AFTER INSERT ON approval BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('approval', new.run, new.id, new.state);
END;

CREATE TRIGGER approval_changed AFTER UPDATE OF state ON approval WHEN new.state != old.state BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('approval', new.run, new.id, new.state);
END;

-- A request ends with the process that asked.
CREATE TRIGGER approvals_end_with_agent AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('exited', 'stopping', 'stopped', 'lost') BEGIN
    UPDATE approval SET state = 'ended', why = new.state, settled = strftime('%Y-%m-%dT%H:%M:%f+00:00')
    WHERE agent = new.name AND settled IS NULL;
END;

CREATE TRIGGER approvals_end_with_attempt AFTER UPDATE OF attempt ON launch WHEN new.attempt != old.attempt BEGIN
    UPDATE approval SET state = 'ended', why = 'restarted', settled = strftime('%Y-%m-%dT%H:%M:%f+00:00')
    WHERE agent = new.name AND settled IS NULL;
END;

-- == Notifications ==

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

-- == Usage and caps ==

-- `tokens` and `cost` add up the run's model calls. Costs are estimates in USD, and NULL where no price is known.
ALTER TABLE run ADD COLUMN tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE run ADD COLUMN cost REAL;
ALTER TABLE run ADD COLUMN max_tokens INTEGER;
ALTER TABLE run ADD COLUMN max_cost REAL;
ALTER TABLE run ADD COLUMN capped INTEGER AS (coalesce(tokens >= max_tokens OR cost >= max_cost, 0));

-- An agent's latest model calls. `number` counts them, and `key` is a hash of the adapter's name for the call.
CREATE TABLE modelcall (
    run TEXT NOT NULL REFERENCES run,
    agent TEXT NOT NULL,
    number INTEGER NOT NULL,
    node TEXT,
    key TEXT NOT NULL,
    at TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost REAL,
    PRIMARY KEY (run, agent, number)
);
CREATE INDEX modelcall_key ON modelcall (key);
CREATE INDEX modelcall_at ON modelcall (run, at);

-- The totals of all calls, also of those that are no longer kept.
CREATE TABLE usage (
    run TEXT NOT NULL REFERENCES run,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost REAL,
    calls INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (run, agent, model)
) WITHOUT ROWID;

CREATE TRIGGER modelcall_added AFTER INSERT ON modelcall BEGIN
    INSERT INTO usage VALUES (
        new.run, new.agent, new.model, new.input, new.output, new.cache_read, new.cache_write, new.cost, 1,
        new.cost IS NULL
    ) ON CONFLICT (run, agent, model) DO UPDATE SET
        input = input + new.input,
        output = output + new.output,
        cache_read = cache_read + new.cache_read,
        cache_write = cache_write + new.cache_write,
        cost = coalesce(round(cost + new.cost, 9), cost, new.cost),
        calls = calls + 1,
        unpriced_calls = unpriced_calls + (new.cost IS NULL);
    UPDATE run SET
        tokens = tokens + new.input + new.output + new.cache_read + new.cache_write,
        cost = coalesce(round(cost + new.cost, 9), cost, new.cost)
    WHERE id = new.run;
END;

CREATE TRIGGER cap_moved AFTER UPDATE OF tokens, max_tokens, max_cost ON run
WHEN (new.capped, new.max_tokens, new.max_cost) IS NOT (old.capped, old.max_tokens, old.max_cost) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('run', new.id, new.name, new.state);
END;

-- When the turn began that a cap interrupts. It is '' if the agent could not be told to go on afterwards.
ALTER TABLE member ADD COLUMN cap_turn TEXT;
CREATE INDEX member_cap_turn ON member (cap_turn) WHERE cap_turn IS NOT NULL;

CREATE TRIGGER cap_turn_over AFTER UPDATE OF turn_began, state ON member
WHEN new.cap_turn IS NOT NULL AND (new.turn_began != new.cap_turn OR new.state IN ('stopped', 'lost', 'left')) BEGIN
    UPDATE member SET cap_turn = NULL WHERE run = new.run AND name = new.name;
END;

-- == Files ==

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

-- == Repositories ==

-- A run's git repository, which lies at code/<run>.git in the state folder and is durable before this row.
-- `id` is the first commit of its history. `copied` is a JSON array of paths; their content is in no row.
CREATE TABLE repository (
    run TEXT PRIMARY KEY REFERENCES run,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    base TEXT NOT NULL,
    check_command TEXT,
    check_seconds INTEGER NOT NULL,
    setup TEXT,
    copied TEXT NOT NULL
) WITHOUT ROWID;

-- == Commits in mail ==

-- Its commits as JSON, [{"id", "subject"}, ...], or NULL. The first is the one that was sent.
ALTER TABLE message ADD COLUMN commits TEXT;
CREATE INDEX message_commits ON message (run) WHERE commits IS NOT NULL;

-- A commit that an agent has supplied or was sent, and may build on. The run's repository holds it before
-- this row is written. `commits` is what a message will show, and is NULL until the agent has supplied it.
CREATE TABLE holding (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    agent TEXT NOT NULL,
    hash TEXT NOT NULL,
    commits TEXT,
    UNIQUE (run, agent, hash)
);
CREATE INDEX holding_latest ON holding (run, agent, id);

-- == Landings ==

-- Requests to merge the commit `tip` into a run's branch. `merged` is what the branch is to become, from `onto`.
-- The state `moving` is stored before the branch moves, and `landed` after it has.
-- `seen` says that the asker's tool has shown the outcome. If it has not by `notice_due`, a notice is sent.
CREATE TABLE landing (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES run,
    asker TEXT NOT NULL,
    kind TEXT NOT NULL,
    tip TEXT NOT NULL,
    unchecked INTEGER NOT NULL,
    asked TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    onto TEXT,
    merged TEXT,
    checked INTEGER NOT NULL DEFAULT 0,
    files TEXT NOT NULL DEFAULT '[]',
    output TEXT,
    why TEXT,
    ended TEXT,
    seen INTEGER NOT NULL DEFAULT 0,
    notice_due TEXT
);
CREATE INDEX landing_run ON landing (run);
CREATE INDEX landing_tip ON landing (asker, tip);
CREATE INDEX landing_open ON landing (run, id) WHERE ended IS NULL;
CREATE INDEX landing_notice ON landing (notice_due) WHERE notice_due IS NOT NULL;

CREATE TRIGGER landing_added AFTER INSERT ON landing BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('landing', new.run, new.id, new.state);
END;

CREATE TRIGGER landing_changed AFTER UPDATE OF state ON landing WHEN new.state != old.state BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('landing', new.run, new.id, new.state);
END;

-- A stop ends an agent's check, and its node forgets its environment.
CREATE TRIGGER landings_end_with_agent AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('stopping', 'stopped', 'lost', 'left') BEGIN
    UPDATE landing SET state = 'cancelled', ended = strftime('%Y-%m-%dT%H:%M:%f+00:00'),
        why = CASE new.state WHEN 'left' THEN 'Its agent left the run.' WHEN 'lost' THEN 'Its agent was lost.'
            ELSE 'Its agent was stopped.' END
    WHERE run = new.run AND ended IS NULL AND asker = new.name AND state != 'moving';
END;

-- == Saved work ==

-- The saves of an agent's checkout. `asked` counts requests, and `tried` is the last that was served.
-- `digest` names the work that the controller's refs hold, and `onto` the commit of the run's branch against
-- which `files`, a JSON array of its unlanded paths, was found; `changed` counts them, listed or not.
-- `trouble` says what is not saved. With `retry`, the save is repeated unasked.
CREATE TABLE save (
    agent TEXT PRIMARY KEY,
    run TEXT NOT NULL REFERENCES run,
    asked INTEGER NOT NULL DEFAULT 0,
    tried INTEGER NOT NULL DEFAULT 0,
    saved TEXT,
    digest TEXT,
    onto TEXT,
    changed INTEGER NOT NULL DEFAULT 0,
    under_way TEXT,
    trouble TEXT,
    retry INTEGER NOT NULL DEFAULT 0,
    removed INTEGER NOT NULL DEFAULT 0,
    files TEXT NOT NULL DEFAULT '[]'
);
CREATE INDEX save_run ON save (run);
CREATE INDEX save_behind ON save (agent) WHERE asked > tried OR trouble IS NOT NULL;

-- The files that two agents have been told they both changed, as a JSON array, and how often they were told.
CREATE TABLE overlap (
    run TEXT NOT NULL REFERENCES run,
    first TEXT NOT NULL,
    second TEXT NOT NULL,
    notices INTEGER NOT NULL,
    files TEXT NOT NULL,
    PRIMARY KEY (run, first, second)
);

CREATE TRIGGER save_added AFTER INSERT ON launch WHEN json_extract(NEW.record, '$.repository') IS NOT NULL
BEGIN
    INSERT INTO save (agent, run) VALUES (NEW.name, NEW.run);
END;

CREATE TRIGGER save_asked AFTER UPDATE OF last_turn, state ON member
WHEN NEW.last_turn IS NOT OLD.last_turn OR (NEW.state != OLD.state AND NEW.state IN ('exited', 'stopped'))
BEGIN
    UPDATE save SET asked = asked + 1 WHERE agent = NEW.name AND NOT removed;
END;

-- == Parking ==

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

-- == Templates and spawns ==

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

-- == Tasks ==

-- `unmet` counts a task's prerequisites that are not done, and `readied` orders the moments at which tasks became
-- ready. `landing` finishes it if it lands. `former` owned it before, and `saved` is that agent's unlanded work.
-- `given_up` says that `former` released it itself. `untold` is set until its maker is told that its owner ended.
CREATE TABLE task (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES run,
    position INTEGER NOT NULL,
    title TEXT NOT NULL,
    text TEXT,
    maker TEXT NOT NULL,
    meant_for TEXT,
    state TEXT NOT NULL,
    unmet INTEGER NOT NULL,
    readied INTEGER,
    owner TEXT,
    result TEXT,
    landing INTEGER,
    former TEXT,
    saved TEXT,
    given_up INTEGER NOT NULL DEFAULT 0,
    untold INTEGER NOT NULL DEFAULT 0,
    added TEXT NOT NULL,
    changed TEXT NOT NULL
);
CREATE INDEX task_run ON task (run);
CREATE INDEX task_state ON task (run, state);
CREATE INDEX task_ready ON task (run, meant_for) WHERE state = 'ready';
CREATE INDEX task_readied ON task (run, meant_for, readied) WHERE state = 'ready';
CREATE INDEX task_owner ON task (owner) WHERE state = 'claimed';
CREATE INDEX task_meant ON task (meant_for) WHERE meant_for IS NOT NULL;
CREATE INDEX task_landing ON task (landing) WHERE landing IS NOT NULL;
CREATE INDEX task_untold ON task (untold) WHERE untold;

CREATE TABLE prerequisite (
    task INTEGER NOT NULL,
    needs INTEGER NOT NULL,
    run TEXT NOT NULL REFERENCES run,
    PRIMARY KEY (task, needs)
) WITHOUT ROWID;
CREATE INDEX prerequisite_needs ON prerequisite (run, needs);

-- An agent's latest wake for a task. `task` is NULL once the agent has claimed one, or is no longer waited for.
-- `turn` is its `last_turn` at the wake, and `newest` the highest `readied` then. If it claims nothing, `newest`
-- becomes `passed`, and only tasks that became ready later wake it. At `due`, another agent is woken.
CREATE TABLE offer (
    run TEXT NOT NULL REFERENCES run,
    agent TEXT NOT NULL,
    task INTEGER,
    turn TEXT,
    newest INTEGER NOT NULL,
    passed INTEGER NOT NULL DEFAULT 0,
    due TEXT,
    PRIMARY KEY (run, agent)
) WITHOUT ROWID;

CREATE TRIGGER task_added AFTER INSERT ON task BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('task', new.run, 't' || new.id, new.state);
    UPDATE task SET readied = last_insert_rowid() WHERE id = new.id AND new.state = 'ready';
END;

CREATE TRIGGER task_changed AFTER UPDATE OF state, meant_for ON task
WHEN (new.state, new.meant_for) IS NOT (old.state, old.meant_for) BEGIN
    INSERT INTO event (kind, run, subject, state) VALUES ('task', new.run, 't' || new.id, new.state);
    UPDATE task SET readied = last_insert_rowid() WHERE id = new.id AND new.state = 'ready';
END;

-- An agent that has ended for good owns no task, and none is kept for it.
CREATE TRIGGER claims_end_with_agent AFTER UPDATE OF state ON member
WHEN new.state != old.state AND new.state IN ('stopped', 'lost', 'left') BEGIN
    UPDATE task SET meant_for = NULL WHERE meant_for = new.name AND +run = new.run AND +state != 'done';
    UPDATE task SET state = 'ready', owner = NULL, result = NULL, landing = NULL, former = new.name, saved = NULL,
        given_up = 0, untold = 1, changed = strftime('%Y-%m-%dT%H:%M:%f+00:00')
    WHERE owner = new.name AND state = 'claimed' AND +run = new.run;
END;

-- == Team files ==

-- The entry of a team file that the holder of a label was launched from, as JSON. It names variables only.
CREATE TABLE entry (
    run TEXT NOT NULL REFERENCES run,
    label TEXT NOT NULL,
    options TEXT NOT NULL,
    PRIMARY KEY (run, label)
);
