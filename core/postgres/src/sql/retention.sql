-- How many of a pool's newest keys outlast its retention.
CREATE OR REPLACE FUNCTION winddown.keys_kept(of_pool integer) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(max(keys_kept), 0) FROM winddown.recent_replicas(of_pool));
END $$;

-- The running total of a pool's completions. Only the difference between two totals has a meaning.
CREATE OR REPLACE FUNCTION winddown.completions(of_pool integer) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT total FROM winddown.completed WHERE pool_id = of_pool ORDER BY completed_at DESC LIMIT 1
    ), 0);
END $$;

-- Forgets old keys, commits and replicas, a bounded number at a time.
CREATE OR REPLACE PROCEDURE winddown.sweep(INOUT pool winddown.pools)
LANGUAGE plpgsql AS $$
DECLARE
    moment constant timestamptz := clock_timestamp();
    -- More than one request can complete, so that sweeping keeps up with any load.
    most constant integer := least(20000, 2 * winddown.local('most_rows'));
    kept constant bigint := winddown.keys_kept(pool.id);
    cutoff timestamptz;
    removed integer;
    forgotten timestamptz;
BEGIN
    -- Time alone ends a lapsed replica's say.
    CALL winddown.choose_settings(pool);
    cutoff := moment - pool.retention;
    IF kept > 0 THEN
        -- It stops at the first key that must stay, so it reads no more than will be deleted.
        cutoff := least(cutoff, (
            SELECT completed_at - interval '1 microsecond' FROM (
                SELECT completed_at, total FROM winddown.completed
                WHERE pool_id = pool.id AND completed_at <= cutoff ORDER BY completed_at LIMIT most
            ) oldest
            WHERE total > (SELECT winddown.completions(pool.id)) - kept LIMIT 1));
    END IF;
    DELETE FROM winddown.completed WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM winddown.completed
        WHERE pool_id = pool.id AND completed_at <= cutoff
        ORDER BY completed_at LIMIT most
    ));
    GET DIAGNOSTICS removed = ROW_COUNT;
    IF greatest(removed, winddown.sweep_commits(pool.id, most)) < most THEN
        pool.swept_at := moment;
        -- One that lapsed may only be frozen, and still be owed its last response.
        WITH gone AS (
            DELETE FROM winddown.replicas
            WHERE pool_id = pool.id AND state <> 'live' AND seen_at <= moment - CASE state
                WHEN 'closed' THEN pool.retention ELSE greatest(pool.retention, '1 day') END
            RETURNING origin, state, joined_at
        ), unleased AS (
            DELETE FROM winddown.leases WHERE origin = ANY (ARRAY(SELECT origin FROM gone))
        ), unconfirmed AS (
            DELETE FROM winddown.confirmations WHERE origin = ANY (ARRAY(SELECT origin FROM gone))
        )
        SELECT max(joined_at) INTO forgotten FROM gone WHERE state = 'lapsed';
        IF forgotten IS NOT NULL THEN
            UPDATE winddown.marks SET forgotten_to = greatest(forgotten_to, forgotten) WHERE pool_id = pool.id;
        END IF;
        -- A replica that had more to say of these has been forgotten by now.
        DELETE FROM winddown.rewritten WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM winddown.rewritten
            WHERE pool_id = pool.id AND rewritten_at <= moment - greatest(pool.retention, '1 day')
            ORDER BY rewritten_at LIMIT most));
    END IF;
END $$;

