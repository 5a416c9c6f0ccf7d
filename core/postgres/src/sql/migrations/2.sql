-- Version 2.

-- Each replica's own settings. Those in `pools` are now the safest of these. NULL is for one that
-- joined under version 1, and stands for whatever its pool has.
ALTER TABLE winddown.replicas
    ADD holds_lanes_in_doubt boolean,
    ADD retention            interval,
    ADD backlog_limit        bigint,
    ADD keys_kept            bigint NOT NULL DEFAULT 0, -- however old they are
    ADD has_keys             boolean NOT NULL DEFAULT true,
    ADD compares_items       boolean NOT NULL DEFAULT false,
    ADD has_lanes            boolean NOT NULL DEFAULT false,
    ADD settles              boolean NOT NULL DEFAULT false,
    ADD version              integer NOT NULL DEFAULT 1, -- of the schema that its release was made for
    ADD closing_place        bigint, -- what others store from this place on is not for it
    ADD excused_to           timestamptz, -- its last sign of life, plus the outages since
    ADD history              text, -- the last in which it compared what it knows with the database
    ADD was_forgotten        boolean NOT NULL DEFAULT false, -- and has made no request since
    ADD wants                integer NOT NULL DEFAULT 1, -- how many more items, while it is idle
    ADD woken_at             timestamptz, -- when it was notified, unless it has asked since
    ADD replays_from         bigint[] DEFAULT '{0,0}', -- no replay before this place and number is open to it
    ADD told_to              bigint NOT NULL DEFAULT -1, -- its pool's `set_aside` when it last found none untold
    -- More of its last response.
    ADD written_place        bigint,
    ADD resumed              bytea[] NOT NULL DEFAULT '{}', -- the bytes of the answers that have any
    ADD offered_told         boolean[], -- which of the offered items it is only told of
    ADD offered_left_here    boolean[],
    ADD offered_unlabelled   boolean[];

-- These serve `live_replicas` and its like, which need the entries of one key to be in order.
DROP INDEX winddown.replicas_live;
CREATE INDEX replicas_live ON winddown.replicas (pool_id, origin) WITH (deduplicate_items = off) WHERE state = 'live';
ALTER INDEX winddown.replicas_pkey SET (deduplicate_items = off);
ALTER INDEX winddown.pools_pkey SET (deduplicate_items = off);
CREATE INDEX replicas_lapsed ON winddown.replicas (pool_id) WHERE state = 'lapsed';

ALTER TABLE winddown.items
    ADD fingerprint bytea,
    ADD has_label   boolean NOT NULL DEFAULT false, -- whether a NULL lane means that it has none
    ADD left_by     bigint, -- the replica that last gave it back or left it, other than by a release
    ADD released_by bigint[],
    ADD late_place  bigint, -- the place that was next when it was stored, if it took an earlier one
    ADD aside_since bigint, -- its pool's `set_aside` when it last became a free replay
    ADD is_untold   boolean NOT NULL DEFAULT false, -- no replica has heard that it fell in doubt
    ADD is_restored boolean NOT NULL DEFAULT false, -- it may have gone further than its checkpoint says
    ALTER key_digest DROP NOT NULL; -- an item with none does not make its key known

CREATE INDEX items_unlabelled ON winddown.items (pool_id, place, number)
    WHERE state = 'waiting' AND lane IS NULL AND NOT has_label;
-- Until one of these is due its turn is `when_due`, so that no search for replays reads it.
CREATE INDEX items_to_replay ON winddown.items (pool_id, place, number)
    WHERE state IN ('in_doubt', 'unreadable') AND turn IS NULL;
CREATE INDEX items_untold ON winddown.items (pool_id, place, number) WHERE is_untold;
CREATE INDEX items_newly_aside ON winddown.items (pool_id, aside_since) WHERE aside_since IS NOT NULL;
CREATE INDEX items_in_lanes ON winddown.items (pool_id, place, number)
    WHERE lane_digest IS NOT NULL AND state <> 'failed';
DROP INDEX winddown.items_held_by_lane;
CREATE INDEX items_held_by_lane ON winddown.items (lane_digest, place, number)
    WHERE lane_digest IS NOT NULL AND holder IS NOT NULL;

-- Renewals have a table of their own, so that they wait for no lock that a request holds.
CREATE TABLE winddown.leases (
    origin     bigint PRIMARY KEY,
    renewed_at timestamptz NOT NULL
) WITH (fillfactor = 20);

-- A replica locks its row while it waits for a commit. See `commit_and_confirm`.
CREATE TABLE winddown.confirmations (origin bigint PRIMARY KEY);

-- What is known of each pool and seldom changes. `marks.sql` and `history.sql` explain it.
CREATE TABLE winddown.marks (
    pool_id        integer PRIMARY KEY WITH (deduplicate_items = off),
    raised_at      bigint NOT NULL DEFAULT 0, -- the place that was next
    ready_from     bigint[] NOT NULL DEFAULT '{0,0}', -- a place and a number
    lanes_from     bigint[] NOT NULL DEFAULT '{0,0}',
    due_from       bigint NOT NULL DEFAULT 0, -- in seconds since 1970
    inbox_from     bigint NOT NULL DEFAULT 0,
    inbox_next     bigint NOT NULL DEFAULT 0, -- only `inbox_writers` can still add a lower number
    inbox_writers  text[] NOT NULL DEFAULT '{}',
    history        text NOT NULL,
    is_comparing   boolean NOT NULL DEFAULT false,
    forgotten_to   timestamptz NOT NULL DEFAULT '-infinity' -- when the youngest forgotten replica joined
) WITH (fillfactor = 20);

-- The items that a replica has written again. One that is here and not in `items` has ended.
CREATE TABLE winddown.rewritten (
    origin       bigint NOT NULL,
    number       bigint NOT NULL,
    pool_id      integer NOT NULL,
    rewritten_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    went_back_in text, -- the history in which it went back to a step whose transaction was undone
    went_back_to bigint, -- the serial of that step's token
    PRIMARY KEY (origin, number)
);

CREATE INDEX rewritten_by_time ON winddown.rewritten (pool_id, rewritten_at);

ALTER TABLE winddown.completed
    ADD fingerprint bytea,
    ADD value       bytea, -- the JSON that its handler kept
    ADD total       bigint NOT NULL DEFAULT 0; -- the pool's completions, up to and with this batch

-- When items of the inbox are due. It would be a column there, but for rule 6.
CREATE TABLE winddown.inbox_delays (
    number bigint PRIMARY KEY,
    due_at timestamptz NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);

-- The steps that applications' transactions have completed, and those that none may. See `commits.sql`.
CREATE TABLE winddown.commits (
    token    text COLLATE "C" PRIMARY KEY,
    pool_id  integer NOT NULL,
    value    bytea, -- NULL for a fence
    history  text, -- the one in which it was completed
    sweep_at timestamptz NOT NULL DEFAULT clock_timestamp() + interval '1 hour',
    is_spent boolean NOT NULL DEFAULT false -- the last sweep found that its item had gone
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX commits_by_time ON winddown.commits (pool_id, sweep_at);

-- These may date from when the item was unreadable, and quote it.
UPDATE winddown.items SET cause = NULL
WHERE state = 'waiting' AND cause IS NOT NULL AND tried_by IS NOT NULL;

-- The parameters of each change.
DROP ROUTINE IF EXISTS winddown.join, winddown.exchange, winddown.admit, winddown.add_missing,
    winddown.start, winddown.change, winddown.offer, winddown.offer_replays, winddown.notify_idle,
    winddown.lane_is_clear, winddown.remove_replaced, winddown.close, winddown.complete,
    winddown.resolve;

-- Dropping it would fail the applications that are calling it, and any that have bound to it.
IF installed = 1 THEN
    ALTER FUNCTION winddown.enqueue RENAME TO enqueue_1;
END IF;

UPDATE winddown.version SET version = 2;

