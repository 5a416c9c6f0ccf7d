//! Kills the service in the middle of two charges, starts it again, and audits the provider.
//!
//! What is told of an order is read from the journal or from the provider's log.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::{Context, Error, Result, ensure};
use serde_json::json;
use winddown_conformance::process::{Diagnosis, Signal};
use winddown_journal::Inspector;
use winddown_journal::admin::{Admin, Filter};
use winddown_std::Status;

use crate::client::Client;
use crate::service::{Service, deliver, eventually};

/// Two workers, so that the third order waits. A request takes at most a second to land.
pub(crate) const FLAGS: &str = "--durable --workers 2 --reconcile 1s";

/// The first is charged and its reply never comes. The second's request never arrives.
const ORDERS: [(&str, Option<&str>); 3] =
    [("order-1", Some("hang")), ("order-2", Some("stall")), ("order-3", None)];

pub(crate) fn tell(mut service: Service, out: &mut impl Write) -> Result<()> {
    writeln!(out, "1. A payment service accepts three orders, and begins to charge two.")?;
    let (mut running, address) = service.start()?;
    send_orders(Client::connect(address)?)?;
    service.await_logged("started", 2)?;
    service.await_logged("charged", 1)?;

    writeln!(out, "2. It gets SIGKILL before the card provider has answered.")?;
    running.signal(Signal::Kill)?;
    let killed = running.wait()?;
    ensure!(killed.diagnosis == Diagnosis::DiedOfSignal(9), "the service {killed}");
    show_orders(&service, out)?;
    writeln!(out, "   To retry both would charge one twice, and to drop both would lose one.")?;

    writeln!(
        out,
        "3. It restarts, gets all three orders again, and asks the provider what happened."
    )?;
    let (running, address) = service.start()?;
    send_orders(Client::connect(address)?)?;
    eventually("every order to finish", || {
        let is_done = service.logged("written")?.len() == ORDERS.len();
        Ok(is_done || service.logged("charged")?.len() > ORDERS.len())
    })?;
    audit(&service)?;
    running.stop()?.assert_status(Status::Clean);
    show_findings(&service, out)?;

    audit(&service)?;
    writeln!(out, "4. Each card was charged exactly once, and nobody had to step in.")?;
    show_orders(&service, out)
}

/// The provider charges every request that reaches it, so its log would show a repeat.
fn audit(service: &Service) -> Result<()> {
    for (order, _) in ORDERS {
        let charges = charges(service, order)?;
        ensure!(charges == 1, "{order} was charged {charges} times, and not once");
    }
    Ok(())
}

fn send_orders(mut client: Client) -> Result<()> {
    ORDERS
        .iter()
        .try_for_each(|(id, fault)| deliver(&mut client, json!({"id": id, "fault": fault})))
}

fn charges(service: &Service, order: &str) -> Result<usize> {
    Ok(service.logged("charged")?.iter().filter(|id| *id == order).count())
}

fn journal(service: &Service) -> Result<Inspector> {
    Inspector::open(service.0.folder().join("journal.db")).context("could not read the journal")
}

fn only(order: &str) -> Filter {
    let mut filter = Filter::default();
    filter.keys = vec![order.into()];
    filter
}

fn show_orders(service: &Service, out: &mut impl Write) -> Result<()> {
    let mut journal = journal(service)?;
    for (order, _) in ORDERS {
        // A journal deletes an item when it completes.
        let mut state = "completed";
        let found = journal.items(&only(order), &mut |item| {
            state = item.state.name();
            ControlFlow::Break(())
        });
        found.map_err(Error::from_boxed)?;
        let charges = charges(service, order)?;
        writeln!(
            out,
            "     {order}   in the journal: {state:<9}   charges on the card: {charges}"
        )?;
    }
    Ok(())
}

fn show_findings(service: &Service, out: &mut impl Write) -> Result<()> {
    let mut journal = journal(service)?;
    for (order, _) in ORDERS {
        let mut findings = Vec::new();
        let found = journal.records(&only(order), &mut |record| {
            findings.extend(record.note);
            ControlFlow::Continue(())
        });
        found.map_err(Error::from_boxed)?;
        findings.iter().try_for_each(|finding| writeln!(out, "     {order}   {finding}"))?;
    }
    Ok(())
}
