//! Getting older messages back before newer ones run, for a pool with lanes.
//!
//! A message whose consumer was killed, or whose lease ended, comes again only once its `AckWait` has
//! passed on the server. Until then a pull gives newer ones. A `-NAK` would hurry it, but would also
//! take it from a consumer that is running it.

use std::future::ready;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use winddown_core::broker::unless;
use winddown_core::channel::Sender;
use winddown_core::{BoxError, Stop};

use crate::consumer::JetStream;
use crate::delivery::Delivery;
use crate::leases::Lease;
use crate::settings::Limits;

/// A server that has started or taken over looks for overdue messages within 1.5 s.
const SERVER_LAG: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

impl JetStream {
    /// Passes on, in order, the messages that are unanswered and not here. Gives the era of that.
    pub(crate) async fn catch_up(
        &self,
        stop: &Stop,
        prefetch: usize,
        limits: Limits,
        arrivals: &Sender<Delivery>,
    ) -> Result<u64, BoxError> {
        self.leases.review(&self.server.id(), Instant::now());
        let (era, mut gathered) = (self.leases.era(), Vec::new());
        let result = self.gather(stop, (prefetch, era), limits, &mut gathered).await;
        if result.is_err() && !gathered.is_empty() {
            self.leases.begin_era();
        }
        gathered.sort_by_key(|delivery| delivery.sequence);
        for delivery in gathered {
            arrivals.send(delivery).await?;
        }
        result.map(|()| era)
    }

    /// Ends when none is missing, or when any that still is must be a live consumer's.
    async fn gather(
        &self,
        stop: &Stop,
        (prefetch, era): (usize, u64),
        limits: Limits,
        gathered: &mut Vec<Delivery>,
    ) -> Result<(), BoxError> {
        let overdue = Instant::now() + limits.longest_ack_wait + SERVER_LAG;
        let (mut newest_missing, mut size) = (None, 1);
        while !stop.is_requested() && self.leases.era() == era {
            let Some(info) = unless(stop.clone(), self.consumer.get_info()).await.transpose()?
            else {
                break;
            };
            let newest_missing = *newest_missing.get_or_insert(info.delivered.stream_sequence);
            // Counted second, so that a message that is answered meanwhile cannot hide a missing one.
            let missing = info.num_ack_pending.saturating_sub(self.leases.waiting());
            if missing == 0 || info.ack_floor.stream_sequence >= newest_missing {
                break;
            }
            let (before, is_overdue) = (gathered.len(), Instant::now() > overdue);
            self.pull((size.min(missing), era), |delivery| {
                gathered.push(delivery);
                ready(Ok(()))
            })
            .await?;
            // The server sends all that is due again before anything new.
            if gathered[before..].last().is_some_and(|last| last.sequence <= newest_missing) {
                size = prefetch;
            } else if is_overdue {
                break;
            } else {
                // Each look may bring one more new message, which has to wait here.
                size = 1;
                let pause = Lease::renewal_period(limits.ack_wait).min(LONGEST_PAUSE);
                unless(stop.clone(), sleep(pause)).await;
            }
        }
        Ok(())
    }
}
