-- Stands for a key or a lane in an index, whose entries must be short.
CREATE OR REPLACE FUNCTION winddown.digest(pool_id integer, key bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT int4send(pool_id) || CASE WHEN length(key) <= 64 THEN key ELSE 'h'::bytea || sha256(key) END
$$;

-- Tells one item from another. Replicas take it of an item's canonical JSON, which is jsonb's text.
CREATE OR REPLACE FUNCTION winddown.fingerprint(payload bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$ SELECT substring(sha256(payload) FOR 16) $$;

-- Whether a checkpoint begins with `STEPS_MARK`.
CREATE OR REPLACE FUNCTION winddown.has_steps(checkpoint bytea) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT substring(checkpoint FOR 16) = decode(E'\\000winddown steps\n', 'escape') $$;

-- An item that is held for a replay counts, though it keeps its state until it starts.
CREATE OR REPLACE FUNCTION winddown.in_backlog(state winddown.item_state, holder bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT state = 'waiting' OR holder IS NOT NULL $$;

-- The backlog, less what is running or held for a replay. It reads only items that are held.
CREATE OR REPLACE FUNCTION winddown.count_waiting(pool winddown.pools) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pool.backlog - (
        SELECT count(*) FILTER (WHERE is_running OR state <> 'waiting') FROM winddown.items
        WHERE holder = ANY (ARRAY(SELECT origin FROM winddown.live_replicas(pool.id))));
END $$;

-- A number that lasts until the transaction ends, for routines far below the one that knows it.
CREATE OR REPLACE FUNCTION winddown.local(name text) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT nullif(current_setting('winddown.' || name, true), '')::bigint $$;

CREATE OR REPLACE FUNCTION winddown.set_local(name text, value bigint) RETURNS text
LANGUAGE sql AS $$ SELECT set_config('winddown.' || name, coalesce(value::text, ''), true) $$;

-- Has this transaction's commit wait for the disk, as every setting but `off` does already.
-- If its wait for a standby is cancelled, a warning is the only sign, so that must be sent.
CREATE OR REPLACE FUNCTION winddown.flush_commit() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('client_min_messages', 'warning', true),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END;
END $$;

-- Begins the transaction of a replica's call. It waits for no lock for longer than its caller
-- would, since a cancel may never arrive. Nor does it wait until `statement_timeout`, which the
-- caller takes to mean that the call was too large.
CREATE OR REPLACE PROCEDURE winddown.begin_call(patience_ms integer)
LANGUAGE plpgsql AS $$
BEGIN
    -- Each statement must see what the last holder of the lock wrote.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF patience_ms IS NOT NULL THEN
        PERFORM set_config('lock_timeout', ceil(least(patience_ms,
            nullif(extract(epoch FROM current_setting('statement_timeout')::interval), 0) * 500,
            nullif(extract(epoch FROM current_setting('lock_timeout')::interval), 0) * 1000))::text, true);
    END IF;
END $$;

-- A queue's size swings faster than its statistics, and a plan made while it was empty must
-- still serve when it is full. So this holds the planner to indexes, until the commit.
CREATE OR REPLACE FUNCTION winddown.hold_to_indexes() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true),
            set_config('enable_bitmapscan', 'off', true),
            set_config('enable_hashjoin', 'off', true),
            set_config('enable_mergejoin', 'off', true),
            set_config('jit', 'off', true);
END $$;

CREATE OR REPLACE FUNCTION winddown.lock_pool(pool_id integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM winddown.hold_to_indexes(), winddown.flush_commit(), pg_advisory_xact_lock(x'77696e64'::integer, pool_id);
END $$;

-- Commits in two steps, so that the pool's lock is not held while the disk or a standby is waited for.
-- The log is in order, so the second step's wait covers the first, and all that the first has read.
CREATE OR REPLACE PROCEDURE winddown.commit_and_confirm(replica bigint)
LANGUAGE plpgsql AS $$
DECLARE
    patience constant text := current_setting('lock_timeout');
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    COMMIT;
    BEGIN
        PERFORM set_config('lock_timeout', patience, true), winddown.flush_commit();
        -- Locking a row is a write that leaves nothing to vacuum. A repeat waits here, and gives up.
        INSERT INTO winddown.confirmations VALUES (replica)
        ON CONFLICT (origin) DO UPDATE SET origin = replica WHERE false;
    EXCEPTION WHEN insufficient_privilege THEN
        -- That code would tell the replica that nothing was committed.
        RAISE transaction_resolution_unknown USING MESSAGE = SQLERRM;
    END;
    COMMIT;
END $$;

CREATE OR REPLACE PROCEDURE winddown.save_pool(pool winddown.pools)
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE winddown.pools p
    SET backlog = pool.backlog, next_place = pool.next_place, set_aside = pool.set_aside,
        swept_at = pool.swept_at
    WHERE p.ctid = (SELECT at FROM winddown.find_pool(pool.id)) AND p IS DISTINCT FROM pool;
END $$;

