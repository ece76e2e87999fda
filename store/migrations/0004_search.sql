-- Holds the messages up to hub.indexed, by their ids. `parts` has their identifiers, taken apart.
DROP TABLE search;
CREATE VIRTUAL TABLE search USING fts5 (
    who, words, parts, content = '', columnsize = 0,
    tokenize = "unicode61 remove_diacritics 0 categories 'L* N* M* Co'"
);
UPDATE hub SET indexed = 0;
