//! The inspector as the `winddown` command uses it.

use std::ops::ControlFlow;

use rusqlite::{Connection, OptionalExtension, Row};
use winddown_core::store::admin::{
    Admin, Decision, Filter, Item, PoolStatus, Record, Resolution, Resolved, Run, RunState, State,
};
use winddown_core::{BoxError, Text};

use super::selection::Selection;
use super::{Inspector, Owner};
use crate::error::Fault;
use crate::table::IS_FOR_LATER;
use crate::{columns, file, runs};

/// How many runs a status shows.
const RUNS_SHOWN: u32 = 5;

impl Admin for Inspector {
    fn status(&mut self) -> Result<Vec<PoolStatus>, BoxError> {
        Ok(self.read(|connection, owner| {
            let snapshot = connection.transaction()?;
            let mut status = PoolStatus::new(pool_name(&snapshot)?);
            status.stored = runs::count(&snapshot)?;
            let rest = format!(
                "SELECT count(*) FILTER (WHERE state = 'running'),
                        min(iif({IS_FOR_LATER}, iif(due_at <= ?1, due_at, NULL), changed_at))
                 FROM items"
            );
            (status.running, status.oldest) =
                snapshot.query_row(&rest, [columns::now()], |row| {
                    Ok((
                        columns::read_count(row, 0)?,
                        row.get::<_, Option<_>>(1)?.map(columns::time),
                    ))
                })?;
            let newest = "SELECT * FROM runs ORDER BY id DESC LIMIT ?1";
            status.runs = snapshot
                .prepare(newest)?
                .query_map([RUNS_SHOWN], read_run)?
                .collect::<Result<_, _>>()?;
            if let (Owner::Live, Some(run @ Run { state: RunState::Killed, .. })) =
                (owner, status.runs.first_mut())
            {
                run.state = RunState::Live;
            }
            Ok(vec![status])
        })?)
    }

    fn items(
        &mut self,
        filter: &Filter,
        each: &mut dyn FnMut(Item) -> ControlFlow<()>,
    ) -> Result<(), BoxError> {
        Ok(self.read(|connection, _| {
            let pool = pool_name(connection)?;
            let selection = Selection::of(filter, &pool, "changed_at");
            Ok(selection.read(connection, "items", |row| read_item(row, &pool).map(&mut *each))?)
        })?)
    }

    fn count(&mut self, filter: &Filter) -> Result<u64, BoxError> {
        Ok(self.read(|connection, _| {
            Ok(Selection::of(filter, &pool_name(connection)?, "changed_at").count(connection)?)
        })?)
    }

    fn resolve(&mut self, filter: &Filter, decision: &Decision) -> Result<Resolved, BoxError> {
        Ok(self.write(|connection| {
            let transaction = file::begin(connection)?;
            let filter = filter.clone().for_resolution(decision.resolution);
            let selection = Selection::of(&filter, &pool_name(&transaction)?, "changed_at");
            let resolved = selection.resolve(&transaction, decision)?;
            let found = resolved.changed + resolved.unfit;
            match decision.expected {
                Some(expected) if expected != found => Err(Fault::Unexpected { expected, found }),
                _ => Ok(transaction.commit().map(|()| resolved)?),
            }
        })?)
    }

    fn records(
        &mut self,
        filter: &Filter,
        each: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), BoxError> {
        Ok(self.read(|connection, _| {
            let pool = pool_name(connection)?;
            let selection = Selection::of(filter, &pool, "resolved_at");
            Ok(selection
                .read(connection, "resolutions", |row| read_record(row, &pool).map(&mut *each))?)
        })?)
    }
}

fn pool_name(connection: &Connection) -> rusqlite::Result<Text> {
    let newest = "SELECT pool FROM runs WHERE pool NOT NULL ORDER BY id DESC";
    let name = connection.query_row(newest, [], |row| text(row, "pool")).optional()?;
    Ok(name.flatten().unwrap_or("".into()))
}

fn read_item(row: &Row<'_>, pool: &Text) -> rusqlite::Result<Item> {
    let id = columns::read_id(row)?;
    let (key, state) = (columns::read_key(row)?, columns::read_named(row, "state", State::named)?);
    let mut item = Item::new(pool.clone(), id, key, state, columns::time(row.get("changed_at")?));
    item.lane = columns::read_any_key(row, "lane")?;
    item.cause = text(row, "cause")?;
    item.json = columns::read_text(row, "item")?;
    item.checkpoint = row.get("checkpoint")?;
    (item.retries, item.crashes) = (row.get("retries")?, row.get("crashes")?);
    item.due_at = row.get::<_, Option<_>>("due_at")?.map(columns::time);
    Ok(item)
}

fn read_record(row: &Row<'_>, pool: &Text) -> rusqlite::Result<Record> {
    let mut record = Record::new(
        pool.clone(),
        columns::read_key(row)?,
        columns::read_named(row, "state", State::named)?,
        columns::read_named(row, "resolution", Resolution::named)?,
        columns::time(row.get("resolved_at")?),
    );
    (record.cause, record.note) = (text(row, "cause")?, text(row, "note")?);
    Ok(record)
}

fn read_run(row: &Row<'_>) -> rusqlite::Result<Run> {
    let name = format!("process {}", row.get::<_, i64>("process_id")?);
    let closed_at = row.get::<_, Option<_>>("closed_at")?.map(columns::time);
    let state = if closed_at.is_some() { RunState::Closed } else { RunState::Killed };
    let mut run = Run::new(name.into(), columns::time(row.get("opened_at")?), state);
    (run.seen_at, run.ledger) = (closed_at, text(row, "ledger")?);
    Ok(run)
}

fn text(row: &Row<'_>, column: &str) -> rusqlite::Result<Option<Text>> {
    Ok(columns::read_text(row, column)?.map(Text::from))
}
