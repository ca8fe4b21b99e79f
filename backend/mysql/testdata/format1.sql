-- dsync's tables, format 1. A claim counts while its session's row exists, and
-- a queue's claims commit in the order of their seq. Times are in Unix ms.
--
-- To run, a user needs SELECT, INSERT, UPDATE and DELETE on the tables.

CREATE TABLE IF NOT EXISTS dsync_sessions (
    id       BIGINT PRIMARY KEY,
    expires  BIGINT NOT NULL,
    renewals BIGINT NOT NULL
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS dsync_claims (
    queue        VARBINARY(577)  NOT NULL, -- <namespace>/<key>
    seq          BIGINT          AUTO_INCREMENT PRIMARY KEY,
    session      BIGINT          NOT NULL,
    id           BIGINT          NOT NULL,
    weight       BIGINT          NOT NULL,
    weight_limit BIGINT          NOT NULL,
    owner        VARBINARY(256)  NOT NULL,
    value        VARBINARY(4096) NOT NULL,
    candidate    BOOLEAN         NOT NULL,
    since        BIGINT          NOT NULL,
    KEY (queue),
    UNIQUE (session, id)
) ENGINE = InnoDB;
-- Joining a queue locks the row that its name hashes to. Rows that always exist
-- need no clean-up, and cannot deadlock as locking a missing one does.
CREATE TABLE IF NOT EXISTS dsync_stripes (stripe INTEGER PRIMARY KEY) ENGINE = InnoDB;
INSERT IGNORE INTO dsync_stripes
    WITH RECURSIVE counter (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counter WHERE n < 255)
    SELECT n FROM counter;
CREATE TABLE IF NOT EXISTS dsync_cells (
    name    VARBINARY(641) PRIMARY KEY, -- <namespace>/<name>
    value   VARBINARY(128) NOT NULL,
    expires BIGINT         NOT NULL,
    KEY (expires)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS dsync_format (version INTEGER PRIMARY KEY) ENGINE = InnoDB;
INSERT IGNORE INTO dsync_format VALUES (1);
