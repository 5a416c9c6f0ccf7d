ALTER TABLE items ADD COLUMN fingerprint INTEGER;
ALTER TABLE items ADD COLUMN is_labelled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE items ADD COLUMN place       TEXT;
ALTER TABLE items ADD COLUMN left_by     INTEGER NOT NULL DEFAULT 0;
ALTER TABLE items ADD COLUMN passed_by   INTEGER NOT NULL DEFAULT 0;
ALTER TABLE items ADD COLUMN origin      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE items ADD COLUMN is_untold   INTEGER NOT NULL DEFAULT 0;
ALTER TABLE items ADD COLUMN is_restored INTEGER NOT NULL DEFAULT 0;

-- Opening the journal then finds the head of each lane.
UPDATE items SET is_labelled = 1, place = iif(state = 'failed', NULL, 'behind') WHERE lane NOT NULL;

CREATE INDEX items_to_offer ON items (state, passed_by, due_at)
    WHERE place IS NOT 'behind' AND state != 'running' AND state != 'failed' AND item NOT NULL;
CREATE INDEX items_by_lane ON items (lane) WHERE place NOT NULL;
CREATE INDEX items_by_due_time ON items (due_at) WHERE due_at NOT NULL;
CREATE INDEX doubts_in_lanes ON items (place NOT NULL) WHERE state = 'in_doubt' AND lane NOT NULL;

ALTER TABLE completed RENAME TO completed_by_key;

CREATE TABLE completed (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    key          ANY NOT NULL,
    completed_at INTEGER NOT NULL,
    fingerprint  INTEGER,
    value        TEXT
) STRICT;

INSERT INTO completed (key, completed_at) SELECT key, completed_at FROM completed_by_key ORDER BY completed_at;
DROP TABLE completed_by_key;

CREATE TABLE completed_hashes (hash INTEGER, id INTEGER, PRIMARY KEY (hash, id)) STRICT, WITHOUT ROWID;
CREATE TABLE completed_slices (slice INTEGER PRIMARY KEY, indexed_to INTEGER NOT NULL, purged_to INTEGER NOT NULL) STRICT;
CREATE TABLE completed_seed (low INTEGER NOT NULL, high INTEGER NOT NULL) STRICT;
INSERT INTO completed_seed VALUES (random(), random());
