-- Takes a pool's lock, and brings up to date what time or an outage has changed.
CREATE OR REPLACE PROCEDURE winddown.open_pool(pool_id integer, INOUT pool winddown.pools)
LANGUAGE plpgsql AS $$
DECLARE
    seen record;
BEGIN
    PERFORM winddown.lock_pool(pool_id);
    SELECT p.pool, (SELECT marks FROM winddown.find_marks(pool_id)), winddown.history()
    INTO seen FROM winddown.find_pool(pool_id) p;
    pool := seen.pool;
    IF (seen.marks).history = seen.history THEN
        CALL winddown.load_marks(seen.marks);
    ELSE
        CALL winddown.begin_history(pool);
    END IF;
    CALL winddown.end_leases(pool);
END $$;

-- Makes a replica known, and its pool too. Joining twice changes nothing.
--
-- One that the database has lost gives the time when it first `joined`. Either a sweep forgot it, or
-- the database has gone back to before then, and it has its writes to make again.
CREATE OR REPLACE PROCEDURE winddown.join(
    replica bigint, replica_name text, first_term bigint, pool_name text,
    durable boolean, idempotent boolean, holds_lanes boolean,
    lease_seconds double precision, retention_seconds double precision, most_items bigint,
    fewest_keys bigint DEFAULT 0, keyed boolean DEFAULT true, compares boolean DEFAULT false,
    laned boolean DEFAULT false, made_for integer DEFAULT 1, patience_ms integer DEFAULT NULL,
    answered bigint DEFAULT 0, settling boolean DEFAULT false,
    INOUT joined timestamptz DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    pool winddown.pools;
    is_forgotten boolean;
    is_back boolean;
BEGIN
    CALL winddown.begin_call(patience_ms);
    PERFORM winddown.require_whole_schema();
    INSERT INTO winddown.pools (name, holds_lanes_in_doubt, retention, backlog_limit, swept_at)
    SELECT pool_name, holds_lanes, '0', most_items, clock_timestamp()
    WHERE NOT EXISTS (SELECT FROM winddown.pools WHERE name = pool_name)
    ON CONFLICT (name) DO NOTHING;
    SELECT * INTO pool FROM winddown.pools WHERE name = pool_name;
    CALL winddown.open_pool(pool.id, pool);

    is_forgotten := (SELECT forgotten_to >= joined FROM winddown.marks WHERE pool_id = pool.id) IS TRUE;
    is_back := joined IS NOT NULL AND NOT is_forgotten;
    INSERT INTO winddown.replicas AS r (origin, pool_id, name, is_durable, is_idempotent, lease, term,
        holds_lanes_in_doubt, retention, backlog_limit, keys_kept, has_keys, compares_items,
        has_lanes, settles, version, joined_at, sequence, history, was_forgotten)
    VALUES (replica, pool.id, replica_name, durable, idempotent,
        lease_seconds * interval '1 second', first_term + is_forgotten::integer,
        holds_lanes, retention_seconds * interval '1 second', most_items, fewest_keys, keyed, compares,
        laned, settling, made_for, coalesce(joined, clock_timestamp()),
        CASE WHEN is_forgotten THEN answered ELSE 0 END,
        CASE WHEN is_back THEN '' WHEN made_for > 1 THEN winddown.history() END, is_forgotten)
    ON CONFLICT (origin) DO UPDATE SET seen_at = clock_timestamp()
    RETURNING r.joined_at INTO joined;
    IF is_back THEN
        UPDATE winddown.marks SET is_comparing = true WHERE pool_id = pool.id;
    END IF;
    CALL winddown.choose_settings(pool);
    CALL winddown.save_pool(pool);
    COMMIT;
END $$;

-- Opens the pool of a replica.
CREATE OR REPLACE PROCEDURE winddown.enter(replica bigint, INOUT pool winddown.pools, INOUT me winddown.replicas)
LANGUAGE plpgsql AS $$
DECLARE
    pool_id integer;
BEGIN
    PERFORM winddown.hold_to_indexes();
    SELECT (f.me).pool_id INTO pool_id FROM winddown.find_replica(replica) f;
    IF FOUND THEN
        CALL winddown.open_pool(pool_id, pool);
        SELECT * INTO me FROM winddown.replicas WHERE ctid = (SELECT at FROM winddown.find_replica(replica));
    END IF;
    IF NOT FOUND THEN
        RAISE SQLSTATE 'WD001' USING MESSAGE = 'this replica has not joined, or has been forgotten';
    END IF;
END $$;

-- Closing twice changes nothing.
CREATE OR REPLACE PROCEDURE winddown.close(
    replica bigint, sealed_with text,
    OUT waiting bigint, OUT failed bigint, OUT in_doubt bigint, OUT unreadable bigint,
    patience_ms integer DEFAULT NULL, answered bigint DEFAULT 0)
LANGUAGE plpgsql AS $$
DECLARE
    pool winddown.pools;
    me winddown.replicas;
BEGIN
    CALL winddown.begin_call(patience_ms);
    CALL winddown.enter(replica, pool, me);
    CALL winddown.compare_histories(me, answered);
    CALL winddown.let_go(pool, replica, format('it was running in %s when that replica stopped', me.name));
    UPDATE winddown.replicas
    SET state = 'closed', is_idle = false, seen_at = clock_timestamp(), ledger = sealed_with,
        answers = '', resumed = '{}', offered_origins = '{}', offered_numbers = '{}'
    WHERE origin = replica;
    CALL winddown.choose_settings(pool);
    CALL winddown.notify_idle(pool, replica);
    CALL winddown.save_pool(pool);
    waiting := winddown.count_waiting(pool);
    COMMIT;

    -- These may be many, so they are counted without the lock, and only if there is time.
    CALL winddown.begin_call(patience_ms);
    BEGIN
        waiting := waiting + (SELECT count(*) FROM winddown.inbox i WHERE i.pool = pool.name);
        SELECT count(*) FILTER (WHERE state = 'failed'), count(*) FILTER (WHERE state = 'in_doubt'),
            count(*) FILTER (WHERE state = 'unreadable')
        INTO failed, in_doubt, unreadable
        FROM winddown.items WHERE pool_id = pool.id AND state <> 'waiting';
    EXCEPTION WHEN query_canceled OR lock_not_available THEN
        waiting := NULL;
    END;
    COMMIT;
END $$;

