-- Creates the schema of winddown-postgres, or brings it up to date under live replicas.
--
-- 1. Whatever changes a pool's items holds that pool's lock, so such changes never interleave.
-- 2. The procedure that takes the lock also commits, so the lock never waits for a client.
-- 3. A free waiting item has a `turn`, unless its lane holds it back. Whatever may clear a lane
--    calls `advance_lanes`.
-- 4. Users' text is kept as UTF-8 in `bytea`, since `text` cannot hold NUL. A key or a lane
--    starts with `t` if it is text, and with `i` if it is an integer in decimal.
-- 5. The last release's replicas call these routines, and so do its routines that were waiting for
--    the migration. So a new parameter goes last, with a default.
-- 6. A migration alters neither `pools` nor `inbox`, which `enqueue` locks before `replicas`, and
--    `exchange` after. What it adds gets the grants that were there, in `end.sql`.
-- 7. Every call whose answer is acted on writes something, since only then does its commit wait
--    for a synchronous standby. What it has read may be another request's, which is still waiting.

-- Of those that race, each must see what the last one did.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

DO $schema$
DECLARE
    latest constant integer := 2;
    patience constant interval := '5 seconds';
    -- A try must end before anyone who waits behind it is taken to be in a deadlock.
    try_ms constant integer := least(1000, setting::integer) FROM pg_settings WHERE name = 'deadlock_timeout';
    usual_timeout constant text := current_setting('lock_timeout');
    installed integer := 0;
    give_up_at timestamptz;
    paused_at timestamptz;
    old_tables oid[];
    old_routines oid[];
    old_grants jsonb; -- of each routine, by name
    missing_grant text;
BEGIN

IF current_setting('server_version_num')::integer < 140000 THEN
    RAISE 'winddown needs PostgreSQL 14 or later, and this server has %', current_setting('server_version');
END IF;
PERFORM pg_advisory_xact_lock(x'77696e64'::integer, -1);
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'winddown' AND tablename = 'version') THEN
    SELECT max(version) INTO installed FROM winddown.version;
END IF;

IF installed > latest THEN
    RAISE 'the winddown schema has version %, and this script knows up to %', installed, latest;
ELSIF installed = latest THEN
    RETURN;
ELSIF installed = 0 THEN
    -- `IF NOT EXISTS` would need the right to create schemas, even if this one is there.
    IF to_regnamespace('winddown') IS NULL THEN CREATE SCHEMA winddown; END IF;
ELSIF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = 'winddown.items'::regclass), 'USAGE') THEN
    -- It could still take the locks, and would pause the replicas for nothing.
    RAISE insufficient_privilege USING MESSAGE = format('role %s does not own the tables', current_user);
ELSE
    -- This holds up no replica, and waits long enough for autovacuum to give way.
    PERFORM set_config('lock_timeout', (extract(epoch FROM patience) * 1000)::integer::text, true);
    LOCK winddown.replicas, winddown.items, winddown.completed IN SHARE UPDATE EXCLUSIVE MODE;
    give_up_at := clock_timestamp() + patience;
    LOOP
        paused_at := clock_timestamp();
        BEGIN
            -- Every request begins with this table, so none is half done once it is locked.
            PERFORM set_config('lock_timeout', greatest(1, try_ms * 2 / 5)::text, true);
            LOCK winddown.replicas;
            PERFORM set_config('lock_timeout', greatest(1, try_ms / 10)::text, true);
            LOCK winddown.items, winddown.completed;
            -- It changes nothing. `LOCK` would take the view's tables too.
            ALTER VIEW winddown.all_items ALTER pool DROP DEFAULT;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > give_up_at THEN
                RAISE lock_not_available USING MESSAGE = format(
                    'an open transaction kept the tables in use for %s s, so end it and try again; '
                    'they are in use by server process %s', extract(epoch FROM patience)::integer, (
                        SELECT string_agg(DISTINCT pid::text, ', ') FROM pg_locks
                        WHERE pid <> pg_backend_pid() AND granted
                            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                            AND relation IN (SELECT oid FROM pg_class WHERE relnamespace = 'winddown'::regnamespace)));
            END IF;
        END;
        PERFORM pg_sleep(try_ms / 4000.0);
    END LOOP;
    PERFORM set_config('lock_timeout', usual_timeout, true);
    old_tables := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = 'winddown'::regnamespace);
    old_routines := ARRAY(SELECT oid FROM pg_proc WHERE pronamespace = 'winddown'::regnamespace);
    SELECT jsonb_object_agg(proname, coalesce(proacl, acldefault('f', proowner))::text) INTO old_grants
    FROM pg_proc WHERE oid = ANY (old_routines);
END IF;

