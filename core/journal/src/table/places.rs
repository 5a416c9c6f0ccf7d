//! Keeping an item's place in its lane.
//!
//! An item that blocks its lane has a `place`. The oldest of a lane is its `head`, and the rest
//! are `behind`, which keeps them out of the index that offers are made from.

use rusqlite::{Connection, OptionalExtension, Result, params};
use winddown_core::Key;
use winddown_core::store::row::Row;

use super::{Spot, Table};
use crate::columns;

const HEAD: &str = "head";
pub(super) const BEHIND: &str = "behind";

const NEXT_IN_LANE: &str = "
    SELECT id FROM items INDEXED BY items_by_lane
    WHERE lane = ?1 AND place NOT NULL AND id > ?2 ORDER BY id LIMIT 1";

impl Table<'_> {
    /// Saves the row's lane, and whether it blocks that.
    pub(crate) fn line_up(&mut self, spot: &Spot, row: &Row, blocks: bool) -> Result<()> {
        let blocks = blocks && row.lane.is_some();
        if (&spot.lane, spot.is_labelled, spot.blocks) == (&row.lane, row.is_labelled, blocks) {
            return Ok(());
        }
        let (place, displaced) = self.place_for(spot.id, row, blocks)?;
        self.statements.run(
            "UPDATE items SET lane = ?2, is_labelled = ?3, place = ?4 WHERE id = ?1",
            params![spot.id, row.lane.as_ref().map(columns::key), row.is_labelled, place],
        )?;
        self.set_place(displaced, BEHIND)?;
        self.move_up(spot)
    }

    /// The oldest item that blocks `lane`, apart from those that are `gone`.
    pub(crate) fn head(&mut self, lane: &Key, gone: &[i64]) -> Result<Option<i64>> {
        let (next, mut after) = (self.statements.get(NEXT_IN_LANE)?, i64::MIN);
        loop {
            match next.query_row(params![columns::key(lane), after], |it| it.get(0)).optional()? {
                Some(id) if gone.contains(&id) => after = id,
                head => return Ok(head),
            }
        }
    }

    /// The place that this item is to have, and the head that it goes in front of.
    pub(super) fn place_for(
        &mut self,
        id: i64,
        row: &Row,
        blocks: bool,
    ) -> Result<(Option<&'static str>, Option<i64>)> {
        let Some(lane) = row.lane.as_ref().filter(|_| blocks) else { return Ok((None, None)) };
        Ok(match self.head(lane, &[id])? {
            Some(head) if head < id => (Some(BEHIND), None),
            displaced => (Some(HEAD), displaced),
        })
    }

    /// Gives a lane its next head, if an item has left that spot.
    pub(super) fn move_up(&mut self, left: &Spot) -> Result<()> {
        let Some(lane) = left.lane.as_ref().filter(|_| left.is_head) else { return Ok(()) };
        let head = self.head(lane, &[])?;
        self.set_place(head, HEAD)
    }

    pub(super) fn set_place(&mut self, id: Option<i64>, place: &str) -> Result<()> {
        let Some(id) = id else { return Ok(()) };
        let set = "UPDATE items SET place = ?2 WHERE id = ?1";
        self.statements.run(set, params![id, place]).map(drop)
    }
}

/// Gives each lane a head, in case the file was migrated or an item was deleted by hand.
pub(crate) fn find_heads(connection: &Connection) -> Result<()> {
    let find = "
        UPDATE items SET place = 'head' WHERE id IN (
            SELECT id FROM (SELECT min(id) AS id, place FROM items INDEXED BY items_by_lane
                            WHERE place NOT NULL GROUP BY lane)
            WHERE place = 'behind')";
    connection.execute(find, []).map(drop)
}
