//! The simulated card provider. It never deduplicates, so its log shows a double charge.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{future, thread};

use anyhow::{Context, Result};
use serde_json::json;
use winddown_std::{BoxError, Finding, Verdict};

use crate::api::{Delivery, Fault};

const DECLINED_ATTEMPTS: u32 = 2;

#[derive(Clone, Debug)]
pub(crate) struct Provider(Arc<(File, PathBuf)>);

/// How a handler passes time.
pub(crate) trait Sleep: Copy + Send + Sync + 'static {
    fn sleep(self, time: Duration) -> impl Future<Output = ()> + Send;
}

impl<S: Fn(Duration) -> F + Copy + Send + Sync + 'static, F: Future + Send> Sleep for S {
    async fn sleep(self, time: Duration) {
        self(time).await;
    }
}

impl Provider {
    pub(crate) fn open(log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log);
        Ok(Self(Arc::new((file.with_context(|| format!("could not open {log:?}"))?, log.into()))))
    }

    /// Charges a card, in the first half of the delivery's time.
    pub(crate) async fn charge(
        &self,
        delivery: &Delivery,
        attempt: u32,
        clock: impl Sleep,
    ) -> Result<(), Verdict> {
        if matches!(delivery.fault, Some(Fault::Flaky)) && attempt <= DECLINED_ATTEMPTS {
            self.record("declined", delivery)?;
            return Err(Verdict::retry("the provider is busy"));
        }
        let is_lost = matches!(delivery.fault, Some(Fault::Lost | Fault::Stall))
            && !self.has("started", delivery)?;
        self.record("started", delivery)?;
        if is_lost {
            if matches!(delivery.fault, Some(Fault::Stall)) {
                future::pending::<()>().await;
            }
            return Err(Verdict::in_doubt("the provider did not answer"));
        }
        clock.sleep(half_time(delivery)).await;
        self.record("charged", delivery)?;
        match delivery.fault {
            None | Some(Fault::Flaky | Fault::Lost | Fault::Stall) => Ok(()),
            Some(Fault::Error) => Err("the provider returned an error".into()),
            Some(Fault::Timeout) => Err(Verdict::in_doubt("the provider did not answer")),
            Some(Fault::Panic) => panic!("the provider's client panicked"),
            Some(Fault::Hang) => future::pending().await,
            Some(Fault::Block) => loop {
                thread::park();
            },
        }
    }

    /// Writes the result, in the second half.
    pub(crate) async fn write(
        &self,
        delivery: &Delivery,
        clock: impl Sleep,
    ) -> Result<(), Verdict> {
        clock.sleep(half_time(delivery)).await;
        Ok(self.record("written", delivery)?)
    }

    /// Whether the step that ends by logging `event` has happened.
    pub(crate) fn find(&self, event: &str, delivery: &Delivery) -> Result<Finding<()>, BoxError> {
        Ok(if self.has(event, delivery)? { Finding::Happened(()) } else { Finding::DidNotHappen })
    }

    fn has(&self, event: &str, delivery: &Delivery) -> Result<bool> {
        let log = fs::read(&self.0.1).context("could not read the provider's log")?;
        Ok(String::from_utf8_lossy(&log).contains(&line(event, delivery)))
    }

    /// One write for the whole line, so that workers do not interleave and SIGKILL loses nothing.
    fn record(&self, event: &str, delivery: &Delivery) -> Result<()> {
        (&self.0.0)
            .write_all(line(event, delivery).as_bytes())
            .context("could not write the provider's log")
    }
}

fn line(event: &str, delivery: &Delivery) -> String {
    format!("{}\n", json!({ "event": event, "id": delivery.id }))
}

fn half_time(delivery: &Delivery) -> Duration {
    Duration::from_millis(delivery.ms) / 2
}
