-- Fences, format 1: the greatest token that each resource has seen. A token
-- never falls. To run, a user needs SELECT, INSERT and UPDATE on the table.
CREATE TABLE IF NOT EXISTS dsync_fences (
    resource BYTEA PRIMARY KEY,
    token    BIGINT NOT NULL
);
