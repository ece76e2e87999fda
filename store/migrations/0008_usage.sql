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
