//! Loading and saving an item's [`Row`].

mod places;

use rusqlite::{Connection, OptionalExtension, Result, params};
use winddown_core::store::admin::{Resolution, State};
use winddown_core::store::row::{Hold, Row};
use winddown_core::store::{ItemId, Write};
use winddown_core::{Key, Text};

use self::places::BEHIND;
pub(crate) use self::places::find_heads;
use crate::columns;
use crate::statements::Statements;

const LOAD: &str = "
    SELECT state, item NOT NULL, lane, is_labelled, due_at, checkpoint, cause, retries, crashes,
           left_by, passed_by, place IS 'head', place NOT NULL, is_untold, is_restored
    FROM items WHERE id = ?1";

const INSERT: &str = "
    INSERT INTO items (id, state, due_at, checkpoint, cause, retries, crashes, left_by, passed_by,
                       changed_at, item, is_untold, is_restored, lane, is_labelled, place, key,
                       fingerprint, origin)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19)";

/// It leaves out the lane, since even setting the same one would write a page of its index.
const UPDATE: &str = "
    UPDATE items SET state = ?2, due_at = ?3, checkpoint = ?4, cause = ?5, retries = ?6,
        crashes = ?7, left_by = ?8, passed_by = ?9, changed_at = coalesce(?10, changed_at),
        item = coalesce(item, ?11), is_untold = ?12, is_restored = ?13
    WHERE id = ?1";

/// Whether a row was sent for later, and so ages only from when it is due.
pub(crate) const IS_FOR_LATER: &str =
    "due_at NOT NULL AND state = 'waiting' AND retries = 0 AND checkpoint IS NULL";

/// An item's row, and where it stood when it was loaded.
pub(crate) struct Loaded {
    pub(crate) row: Row,
    pub(crate) spot: Spot,
}

pub(crate) struct Spot {
    pub(crate) id: i64,
    lane: Option<Key>,
    is_labelled: bool,
    is_head: bool,
    pub(crate) blocks: bool,
}

pub(crate) struct Table<'a> {
    pub(crate) statements: Statements<'a>,
    /// What to write as `changed_at`, unless that is to stay.
    now: Option<i64>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(connection: &'a Connection, now: Option<i64>) -> Self {
        Self { statements: Statements::new(connection), now }
    }

    /// The file does not say what is held, so the row is free.
    pub(crate) fn load(&mut self, id: i64) -> Result<Option<Loaded>> {
        let read = |it: &rusqlite::Row<'_>| {
            let run = |index| {
                Ok::<_, rusqlite::Error>(
                    Some(columns::read_count(it, index)?).filter(|&run| run > 0),
                )
            };
            let row = Row {
                state: columns::read_named(it, 0, State::named)?,
                has_payload: it.get(1)?,
                lane: columns::read_any_key(it, 2)?,
                is_labelled: it.get(3)?,
                due: it.get::<_, Option<_>>(4)?.map(columns::instant),
                checkpoint: it.get(5)?,
                cause: columns::read_text(it, 6)?.map(Text::from),
                retries: it.get(7)?,
                crashes: it.get(8)?,
                hold: run(9)?.map_or(Hold::Free, Hold::LeftBy),
                // With one pool at a time, only the last run to pass it over matters.
                tried_by: run(10)?.into_iter().collect(),
                released_by: Vec::new(),
                is_untold: it.get(13)?,
                is_restored: it.get(14)?,
            };
            let (lane, is_labelled) = (row.lane.clone(), row.is_labelled);
            let spot = Spot { id, lane, is_labelled, is_head: it.get(11)?, blocks: it.get(12)? };
            Ok(Loaded { row, spot })
        };
        self.statements.get(LOAD)?.query_row([id], read).optional()
    }

    /// The parts of a stored item that are not in its row.
    pub(crate) fn contents(&mut self, id: i64) -> Result<(ItemId, Key, String)> {
        let select = self.statements.get("SELECT key, item, origin FROM items WHERE id = ?1")?;
        select.query_row([id], |it| {
            let id = ItemId { origin: columns::read_count(it, 2)?, number: id.cast_unsigned() };
            // What is not text must not be mended into an item. As no JSON at all, it is unreadable.
            let json = it.get_ref(1)?.as_str().unwrap_or_default().to_owned();
            Ok((id, columns::read_key(it)?, json))
        })
    }

    pub(crate) fn insert(
        &mut self,
        write: &Write<'_, String>,
        row: &Row,
        blocks: bool,
        fingerprint: Option<i64>,
    ) -> Result<()> {
        let id = write.id.number.cast_signed();
        let (place, displaced) = self.place_for(id, row, blocks)?;
        let (lane, key) = (row.lane.as_ref().map(columns::key), columns::key(write.key));
        let origin = write.id.origin.cast_signed();
        let rest = params![lane, row.is_labelled, place, key, fingerprint, origin];
        self.write(INSERT, id, row, write.payload, rest)?;
        self.set_place(displaced, BEHIND)
    }

    pub(crate) fn update(
        &mut self,
        spot: &Spot,
        row: &Row,
        blocks: bool,
        payload: Option<&String>,
    ) -> Result<()> {
        self.write(UPDATE, spot.id, row, payload, &[])?;
        self.line_up(spot, row, blocks)
    }

    pub(crate) fn remove(&mut self, spot: &Spot) -> Result<()> {
        self.statements.run("DELETE FROM items WHERE id = ?1", [spot.id])?;
        self.move_up(spot)
    }

    /// Keeps the key of a stored item that has completed, with its `value`.
    pub(crate) fn remember_key(&mut self, id: i64, value: Option<&str>) -> Result<()> {
        // This writes one row at most, so SQLite keeps no copy of the pages that it changes.
        let add = "INSERT INTO completed (key, completed_at, fingerprint, value) VALUES (
            (SELECT key FROM items WHERE id = ?1), ?2, (SELECT fingerprint FROM items WHERE id = ?1), ?3)";
        self.statements.run(add, params![id, self.now, value]).map(drop)
    }

    /// Records the resolution of an item that is still stored, and gives the record's id.
    pub(crate) fn record(
        &mut self,
        id: i64,
        before: &Row,
        resolution: Resolution,
        note: Option<&Text>,
    ) -> Result<i64> {
        let add = "
            INSERT INTO resolutions (item_id, key, state, cause, resolution, note, resolved_at)
            VALUES (?1, (SELECT key FROM items WHERE id = ?1), ?2, ?3, ?4, ?5, ?6)";
        let [cause, note] = [before.cause.as_ref(), note].map(|text| text.map(Text::as_str));
        let values = params![id, before.state.name(), cause, resolution.name(), note, self.now];
        self.statements.get(add)?.insert(values)
    }

    fn write(
        &mut self,
        sql: &'static str,
        id: i64,
        row: &Row,
        payload: Option<&String>,
        rest: &[&dyn rusqlite::ToSql],
    ) -> Result<()> {
        let (left_by, held_by) = match row.hold {
            Hold::LeftBy(run) => (run, 0),
            Hold::Held(run, _) => (0, run),
            Hold::Free | Hold::Lapsed(..) => (0, 0),
        };
        // A run is not to be offered what it holds either, so one mark serves for both.
        let passed_by = row.released_by.iter().chain(&row.tried_by).fold(held_by, |a, &b| a.max(b));
        let due_at = row.due.map(columns::rounded_up);
        // Both round up, so that their difference is the wait.
        let changed_at = self.now.map(|now| now + i64::from(due_at.is_some()));
        let common = params![
            id,
            row.state.name(),
            due_at,
            row.checkpoint,
            row.cause.as_ref().map(Text::as_str),
            row.retries,
            row.crashes,
            left_by.cast_signed(),
            passed_by.cast_signed(),
            changed_at,
            payload,
            row.is_untold,
            row.is_restored
        ];
        self.statements.run(sql, rusqlite::params_from_iter(common.iter().chain(rest))).map(drop)
    }
}

/// The ids that `sql` selects.
pub(crate) fn ids(
    connection: &Connection,
    sql: &str,
    with: impl rusqlite::Params,
) -> Result<Vec<i64>> {
    connection.prepare_cached(sql)?.query_map(with, |row| row.get(0))?.collect()
}
