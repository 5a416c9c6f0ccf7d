//! Compares what senders were told with what the provider charged and what the store holds.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use anyhow::{Result, anyhow, ensure};
use winddown_journal::admin::{Admin, Filter, State};

use crate::provider::Provider;
use crate::support::wait_until;

/// Every acknowledged id was charged once, and the store is left with `in_doubt` and nothing else.
pub fn audit(
    acknowledged: &BTreeSet<String>,
    provider: &Provider,
    store: &mut dyn Admin,
    in_doubt: &BTreeSet<String>,
) -> Result<()> {
    wait_until("the backlog is done", || {
        Ok(keys(store, &[State::Waiting, State::Running])?.is_empty())
    })?;
    let charges = provider.charges();
    let lost = Vec::from_iter(acknowledged.iter().filter(|id| !charges.contains_key(*id)));
    ensure!(lost.is_empty(), "acknowledged and never charged: {lost:?}");
    let repeated = Vec::from_iter(charges.iter().filter(|(_, times)| **times > 1));
    ensure!(repeated.is_empty(), "charged more than once: {repeated:?}");
    ensure!(charges.len() == acknowledged.len(), "an id was charged that nobody sent");

    let found = keys(store, &[State::InDoubt])?;
    ensure!(found == *in_doubt, "in doubt: {found:?}, and not {in_doubt:?}");
    let failed = keys(store, &[State::Failed, State::Unreadable])?;
    ensure!(failed.is_empty(), "failed: {failed:?}");
    println!("ok: {} acknowledged, each charged once, {} in doubt", charges.len(), found.len());
    Ok(())
}

fn keys(store: &mut dyn Admin, states: &[State]) -> Result<BTreeSet<String>> {
    let (mut filter, mut keys) = (Filter::default(), BTreeSet::new());
    filter.states = states.into();
    let listed = store.items(&filter, &mut |item| {
        keys.insert(item.key.as_str().expect("ids are text").to_owned());
        ControlFlow::Continue(())
    });
    listed.map(|()| keys).map_err(|error| anyhow!(error))
}
