-- Deletes a claim, and announces it if it was a candidate's or if a claim behind it may wait.
--
-- Commits that notify take turns, so a release that nobody waits for stays quiet. The
-- subqueries still see the deleted row. They read at most 256 claims, and assume that a
-- longer queue has a waiter.
WITH gone AS (DELETE FROM dsync_claims WHERE {claim} RETURNING queue, seq, weight, weight_limit, candidate)
SELECT
    CASE WHEN candidate OR (
        SELECT behind.weight > least(behind.weight_limit, gone.weight_limit) - gone.weight OR (
            SELECT count(*) = 256 OR sum(weight) > min(weight_limit)
            FROM (SELECT weight, weight_limit FROM dsync_claims c WHERE c.queue = gone.queue ORDER BY c.seq DESC LIMIT 256) tail)
        FROM (SELECT weight, weight_limit FROM dsync_claims c WHERE c.queue = gone.queue AND c.seq > gone.seq ORDER BY c.seq LIMIT 1) behind)
    THEN pg_notify('dsync', seq::text || CASE WHEN candidate THEN 'c' ELSE '' END) END,
    -- A resignation waits for the disk, or a crash could show observers a former leader.
    CASE WHEN candidate THEN set_config('synchronous_commit', NULL, true) END
FROM gone
