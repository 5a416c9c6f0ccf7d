-- Every request rewrites the rows of its pool and its replica. While a transaction stays open
-- elsewhere, their old versions stay too, and a plain look-up reads them all. These read the index
-- backwards, which as a rule meets the newest first. With `=` the planner would drop the order.

CREATE OR REPLACE FUNCTION winddown.find_pool(wanted integer) RETURNS TABLE (at tid, pool winddown.pools)
LANGUAGE sql STABLE AS $$
    SELECT ctid, p FROM winddown.pools p WHERE id BETWEEN wanted AND wanted ORDER BY id DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION winddown.find_marks(wanted integer) RETURNS TABLE (at tid, marks winddown.marks)
LANGUAGE sql STABLE AS $$
    SELECT ctid, m FROM winddown.marks m WHERE pool_id BETWEEN wanted AND wanted ORDER BY pool_id DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION winddown.find_replica(wanted bigint) RETURNS TABLE (at tid, me winddown.replicas)
LANGUAGE sql STABLE AS $$
    SELECT ctid, r FROM winddown.replicas r WHERE origin BETWEEN wanted AND wanted ORDER BY origin DESC LIMIT 1
$$;

-- The walk carries no whole rows, since a plan is set up column by column at each call.
CREATE OR REPLACE FUNCTION winddown.live_replicas(of_pool integer) RETURNS SETOF winddown.replicas
LANGUAGE sql STABLE AS $$
    SELECT * FROM winddown.replicas WHERE ctid = ANY (ARRAY(
        WITH RECURSIVE live (at, origin) AS (
            (SELECT ctid, origin FROM winddown.replicas WHERE state = 'live' AND pool_id BETWEEN of_pool AND of_pool
            ORDER BY pool_id DESC, origin DESC LIMIT 1)
            UNION ALL
            SELECT next.* FROM live, LATERAL (
                SELECT ctid, origin FROM winddown.replicas
                WHERE state = 'live' AND pool_id >= of_pool AND (pool_id, origin) < (of_pool, live.origin)
                ORDER BY pool_id DESC, origin DESC LIMIT 1
            ) next
        )
        SELECT at FROM live))
$$;
