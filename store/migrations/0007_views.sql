-- == Totals for the console ==

-- How many of a run's tasks are in each state.
CREATE TABLE tasktally (
    run TEXT NOT NULL,
    state TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, state)
) WITHOUT ROWID;
INSERT INTO tasktally SELECT run, state, count(*) FROM task GROUP BY run, state;

CREATE TRIGGER task_counted AFTER INSERT ON task BEGIN
    INSERT INTO tasktally VALUES (new.run, new.state, 1) ON CONFLICT (run, state) DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER task_recounted AFTER UPDATE OF state ON task WHEN new.state != old.state BEGIN
    UPDATE tasktally SET count = count - 1 WHERE run = old.run AND state = old.state;
    INSERT INTO tasktally VALUES (new.run, new.state, 1) ON CONFLICT (run, state) DO UPDATE SET count = count + 1;
END;

-- An agent's model calls in one period of `step` seconds. `number` is its start in Unix time, divided by `step`.
-- A run keeps its latest 72 periods of each step. `store/views/timeline.py` has the same steps.
CREATE TABLE period (
    run TEXT NOT NULL,
    step INTEGER NOT NULL,
    number INTEGER NOT NULL,
    agent TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    calls INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (run, step, number, agent)
) WITHOUT ROWID;

CREATE TRIGGER period_added AFTER INSERT ON period BEGIN
    DELETE FROM period WHERE run = new.run AND step = new.step AND number <= new.number - 72;
END;

CREATE TRIGGER modelcall_timed AFTER INSERT ON modelcall BEGIN
    INSERT INTO period
    SELECT new.run, column1, strftime('%s', new.at) / column1, new.agent,
        new.input + new.output + new.cache_read + new.cache_write, coalesce(new.cost, 0), 1, new.cost IS NULL
    FROM (VALUES (60), (600), (3600), (21600), (86400)) WHERE true
    ON CONFLICT (run, step, number, agent) DO UPDATE SET
        tokens = tokens + excluded.tokens,
        cost = cost + excluded.cost,
        calls = calls + 1,
        unpriced_calls = unpriced_calls + excluded.unpriced_calls;
END;

INSERT INTO period
SELECT run, column1, strftime('%s', at) / column1, agent,
    sum(input + output + cache_read + cache_write), total(cost), count(*), sum(cost IS NULL)
FROM modelcall, (VALUES (60), (600), (3600), (21600), (86400)) GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3;
