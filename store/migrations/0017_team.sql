-- The entry of a team file that the holder of a label was launched from, as JSON. It names variables only.
CREATE TABLE entry (
    run TEXT NOT NULL REFERENCES run,
    label TEXT NOT NULL,
    options TEXT NOT NULL,
    PRIMARY KEY (run, label)
);
