-- Applies one request of a replica, and commits. `taken` has indexes into the watched items.
-- If `letters` is NULL it has only admitted enqueued items that go first, and is to be called again.
CREATE OR REPLACE PROCEDURE winddown.exchange(
    replica bigint, request bigint, wanted integer,
    kinds text[], ends integer[], origins bigint[], numbers bigint[], terms bigint[],
    retry_counts integer[], keeps boolean[], delays double precision[],
    keys bytea[], lanes bytea[], payloads bytea[], checkpoints bytea[], causes bytea[],
    OUT current_term bigint, OUT letters text, OUT has_more boolean,
    OUT offered_origin bigint[], OUT offered_number bigint[], OUT offered_key bytea[],
    OUT offered_lane bytea[], OUT offered_payload bytea[], OUT offered_checkpoint bytea[],
    OUT offered_retries integer[], OUT offered_crashes integer[], OUT offered_sent_here boolean[],
    fingerprints bytea[] DEFAULT NULL, is_closing boolean DEFAULT false,
    watched_origins bigint[] DEFAULT '{}', watched_numbers bigint[] DEFAULT '{}',
    answered bigint DEFAULT 0, patience_ms integer DEFAULT NULL,
    most_rows integer DEFAULT NULL, most_bytes integer DEFAULT NULL, asked bytea[] DEFAULT '{}',
    INOUT offered_needs_lane boolean[] DEFAULT NULL, INOUT resumed_from bytea[] DEFAULT NULL,
    INOUT ready_in double precision DEFAULT NULL, INOUT taken bigint[] DEFAULT NULL,
    INOUT is_comparing boolean DEFAULT NULL,
    INOUT offered_doubt bytea[] DEFAULT NULL, INOUT offered_is_restored boolean[] DEFAULT NULL,
    INOUT offered_is_told boolean[] DEFAULT NULL, INOUT answered_at timestamptz DEFAULT NULL,
    INOUT found_state text[] DEFAULT NULL, INOUT found_origin bigint[] DEFAULT NULL,
    INOUT found_number bigint[] DEFAULT NULL, INOUT found_cause bytea[] DEFAULT NULL,
    INOUT found_contents bytea[] DEFAULT NULL,
    -- What the replica would need to write these items again.
    INOUT placed_at bigint DEFAULT NULL, INOUT offered_place bigint[] DEFAULT NULL,
    INOUT offered_times_held integer[] DEFAULT NULL, INOUT offered_state text[] DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    pool winddown.pools;
    me winddown.replicas;
    is_new boolean;
    entered_at timestamptz;
BEGIN
    CALL winddown.begin_call(patience_ms);
    CALL winddown.enter(replica, pool, me);
    entered_at := clock_timestamp();
    PERFORM winddown.set_local('most_rows', most_rows), winddown.set_local('most_bytes', most_bytes);
    IF request < me.sequence OR me.state = 'closed' THEN
        RAISE SQLSTATE 'WD002' USING MESSAGE = 'this request arrived after its replica had moved on';
    END IF;
    IF me.sequence < answered THEN
        CALL winddown.compare_histories(me, answered);
    END IF;
    is_comparing := false;
    IF winddown.local('is_comparing') = 1 THEN
        is_comparing := winddown.is_comparing(pool, replica);
    END IF;
    IF is_comparing THEN
        wanted := 0;
        keeps := array_replace(keeps, true, false);
    END IF;

    is_new := request > me.sequence;
    IF is_new AND me.state = 'lapsed' THEN
        me.state := 'live';
        me.term := me.term + 1;
        UPDATE winddown.replicas SET state = 'live' WHERE origin = replica;
        CALL winddown.choose_settings(pool);
    END IF;
    has_more := EXISTS (SELECT FROM winddown.inbox i WHERE i.pool = pool.name AND number >= winddown.mark('inbox'));
    IF is_new AND has_more THEN
        CALL winddown.admit_inbox(pool, me, has_more);
        -- A send must go behind what was enqueued in its lane, and a close must come after it all.
        IF has_more AND me.version > 1 AND (is_closing AND me.closing_place IS NULL OR EXISTS (
            SELECT FROM winddown.inbox i WHERE i.pool = pool.name AND number >= winddown.mark('inbox')
            AND i.lane = ANY (ARRAY(
                SELECT DISTINCT lane FROM unnest(keys, lanes) AS w (key, lane) WHERE key IS NOT NULL AND lane IS NOT NULL))
        )) THEN
            UPDATE winddown.replicas
            SET term = me.term, seen_at = clock_timestamp(), server_start = pg_postmaster_start_time(),
                history = winddown.history()
            WHERE origin = replica;
            CALL winddown.notify_idle(pool, replica, only_if_ready => true);
            CALL winddown.save_pool(pool);
            COMMIT;
            RETURN;
        END IF;
    END IF;

    IF is_new THEN
        IF is_closing THEN
            me.closing_place := coalesce(me.closing_place, pool.next_place);
        END IF;
        me.answers := '';
        me.resumed := '{}';
        me.offered_origins := '{}';
        me.offered_numbers := '{}';
        me.offered_left_here := NULL;
        me.offered_unlabelled := NULL;
        me.offered_told := NULL;
        me.written_place := pool.next_place;
        IF kinds <> '{}' THEN
            CALL winddown.write(pool, me, kinds, ends, origins, numbers, terms, retry_counts, keeps, delays,
                keys, lanes, payloads, checkpoints, causes, fingerprints);
        END IF;
        -- One with no room is still told of work, but is not counted on to take any.
        me.wants := 0;
        IF wanted > 0 THEN
            CALL winddown.offer(pool, me, wanted);
        END IF;
        IF NOT is_comparing THEN
            IF me.told_to <> pool.set_aside AND me.version > 1 THEN
                CALL winddown.tell(pool, me);
            END IF;
            CALL winddown.notify_idle(pool, replica, only_if_ready => NOT has_more);
        END IF;
        IF pool.swept_at <= clock_timestamp() - interval '1 second' THEN
            CALL winddown.sweep(pool);
        END IF;
        IF pool.next_place >= winddown.local('raised_at') + 16 THEN
            CALL winddown.raise_marks(pool);
        END IF;
    END IF;

    -- Until all have compared, the database may have less under a key than it had.
    IF asked <> '{}' AND NOT is_comparing THEN
        CALL winddown.look_up(pool, asked, has_more, found_state, found_origin, found_number, found_cause, found_contents);
    END IF;
    answered_at := clock_timestamp();
    current_term := me.term;
    letters := me.answers;
    resumed_from := me.resumed;
    placed_at := me.written_place;
    IF me.set_aside_seen <> pool.set_aside OR me.replays_from IS NOT NULL THEN
        CALL winddown.find_replays(pool, me);
    END IF;
    ready_in := CASE WHEN is_comparing THEN 0.1 WHEN has_more AND me.closing_place IS NULL THEN 0
        ELSE winddown.ready_in(pool, me) END;
    -- A pool that is finishing its work must not end before it has what a dead replica held.
    IF ready_in IS NULL AND winddown.local('has_silent') = 1 THEN
        ready_in := CASE WHEN winddown.awaits_lapse(pool, replica) THEN 1 END;
    END IF;
    -- Only version 1 reads it.
    has_more := me.is_idle AND (ready_in = 0) IS TRUE;
    IF cardinality(me.offered_numbers) > 0 THEN
        -- For a repeat, the flags are those of the first response.
        SELECT array_agg(origin), array_agg(number), array_agg(key), array_agg(lane),
            array_agg(payload), array_agg(checkpoint), array_agg(retries), array_agg(crashes),
            array_agg(coalesce(was_left_here, CASE me.version
                WHEN 1 THEN origin = replica AND times_held = 1 ELSE (left_by = replica) IS TRUE END)),
            array_agg(coalesce(was_unlabelled,
                me.has_lanes AND state = 'waiting' AND lane IS NULL AND NOT has_label)),
            array_agg(place), array_agg(CASE holder WHEN replica THEN times_held END), array_agg(state::text),
            array_agg(CASE state WHEN 'in_doubt' THEN coalesce(cause, '') END), array_agg(is_restored),
            array_agg(is_told IS TRUE)
        INTO offered_origin, offered_number, offered_key, offered_lane, offered_payload,
            offered_checkpoint, offered_retries, offered_crashes, offered_sent_here, offered_needs_lane,
            offered_place, offered_times_held, offered_state, offered_doubt, offered_is_restored, offered_is_told
        FROM (
            SELECT i.*, was_left_here, was_unlabelled, is_told
            FROM unnest(me.offered_origins, me.offered_numbers, me.offered_left_here, me.offered_unlabelled, me.offered_told)
                AS o (origin, number, was_left_here, was_unlabelled, is_told),
            LATERAL (
                SELECT * FROM winddown.items WHERE origin = o.origin AND number = o.number LIMIT 1
            ) i
            WHERE is_told IS NOT TRUE OR i.state = 'in_doubt'
            ORDER BY i.place, i.number
        ) held;
    END IF;
    IF watched_numbers <> '{}' THEN
        taken := ARRAY(
            SELECT index - 1 FROM unnest(watched_origins, watched_numbers) WITH ORDINALITY AS w (o, k, index)
            WHERE (
                SELECT coalesce(holder, left_by) FROM winddown.items WHERE origin = w.o AND number = w.k
            ) IS DISTINCT FROM replica);
    END IF;

    -- This request may have been held up half way, and then so were all the others.
    IF clock_timestamp() - entered_at > interval '100 milliseconds' THEN
        CALL winddown.excuse(pool.id, clock_timestamp() - entered_at);
    END IF;
    UPDATE winddown.replicas
    SET term = me.term, is_idle = me.is_idle AND NOT has_more, closing_place = me.closing_place,
        seen_at = clock_timestamp(), server_start = pg_postmaster_start_time(),
        history = CASE WHEN version > 1 THEN winddown.history() END, wants = me.wants, woken_at = NULL,
        was_forgotten = false, replays_from = me.replays_from, written_place = me.written_place,
        set_aside_seen = me.set_aside_seen, sequence = request, answers = me.answers, resumed = me.resumed,
        offered_origins = coalesce(offered_origin, '{}'), offered_numbers = coalesce(offered_number, '{}'),
        offered_left_here = offered_sent_here, offered_unlabelled = offered_needs_lane,
        offered_told = offered_is_told, told_to = me.told_to
    WHERE ctid = (SELECT at FROM winddown.find_replica(replica));
    CALL winddown.save_pool(pool);
    -- Before the response is sent, which blocks if it is large and the replica is frozen.
    CALL winddown.commit_and_confirm(replica);
END $$;

