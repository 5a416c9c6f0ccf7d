//! Restarts the socket-activated unit under load. This runs inside the guest.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use winddown_journal::Inspector;

use crate::audit::audit;
use crate::load::Load;
use crate::provider::Provider;
use crate::support::run;

const RESTARTS: u32 = 200;

pub fn check() -> Result<()> {
    let provider = Provider::start(Duration::from_millis(100))?;
    let mut load = Load::start(8080, Duration::from_millis(20));
    for restart in 1..=RESTARTS {
        load.await_more(10)?;
        run(Command::new("systemctl").args(["restart", "payments"]))?;
        let failures = load.take_failures();
        ensure!(failures.is_empty(), "requests failed at restart {restart}: {failures:?}");
        if restart % 50 == 0 {
            println!("ok: {restart} restarts with no failed request");
        }
    }
    let acknowledged = load.finish()?;
    let failures = load.take_failures();
    ensure!(failures.is_empty(), "requests failed after the last restart: {failures:?}");
    let mut journal = Inspector::open("/var/lib/payments/charges.db")?;
    audit(&acknowledged, &provider, &mut journal, &BTreeSet::new())
}
