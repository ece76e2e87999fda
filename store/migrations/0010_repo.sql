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
