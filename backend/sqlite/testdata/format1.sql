-- dsync's tables, format 1. A claim counts while its session's row exists, and
-- a queue's claims commit in the order of their seq. Times are in Unix ms.

CREATE TABLE IF NOT EXISTS dsync_sessions (
    id       INTEGER PRIMARY KEY,
    expires  INTEGER NOT NULL,
    renewals INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS dsync_claims (
    queue        BLOB    NOT NULL, -- <namespace>/<key>
    seq          INTEGER PRIMARY KEY AUTOINCREMENT, -- a plain rowid would be reused
    session      INTEGER NOT NULL,
    id           INTEGER NOT NULL,
    weight       INTEGER NOT NULL,
    weight_limit INTEGER NOT NULL,
    owner        BLOB    NOT NULL,
    value        BLOB    NOT NULL,
    candidate    INTEGER NOT NULL,
    since        INTEGER NOT NULL,
    UNIQUE (session, id)
);
CREATE INDEX IF NOT EXISTS dsync_claims_queue ON dsync_claims (queue);
CREATE TABLE IF NOT EXISTS dsync_cells (
    name    BLOB    PRIMARY KEY, -- <namespace>/<name>
    value   BLOB    NOT NULL,
    expires INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS dsync_cells_expires ON dsync_cells (expires);
CREATE TABLE IF NOT EXISTS dsync_format (version INTEGER PRIMARY KEY);
INSERT OR IGNORE INTO dsync_format VALUES (1);
