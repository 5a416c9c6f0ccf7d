//! Moving messages into a durable pool's store, and acknowledging each once it is there.
//!
//! Many sends wait at once, so that they share a commit. They begin in order, and a lane has one
//! at a time, since senders that wait for room may overtake each other.

use alloc::collections::BTreeSet;
use core::fmt::Display;
use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use futures_util::{StreamExt, future, stream};

use super::contract::{Answer, Broker};
use super::link::{Link, pause_after, warn};
use super::message::Message;
use crate::channel::Receiver;
use crate::pool::Pool;
use crate::pure::ledger::Fate;
use crate::sequence::control::Control;
use crate::sync::Arc;
use crate::sync::monitor::{Monitor, On};
use crate::sync::unwind::catch;
use crate::value::error::{CONFLICT, SendError};
use crate::value::key::Key;
use crate::value::text::Text;

const TICK: Duration = Duration::from_millis(50);

pub(super) struct Feed<B, T, D> {
    link: Arc<Link<B>>,
    pool: Pool<T>,
    decode: D,
    busy_lanes: Monitor<BTreeSet<Key>>,
    /// How many messages wait to try the store or the broker again.
    paused: Monitor<usize>,
    /// Once one message has gone back, so must those behind it.
    is_giving_back: AtomicBool,
}

/// An item whose turn it is, with its lane, or why its message gives none.
type Prepared<T> = Result<(T, Option<Key>), Text>;

impl<B, T, D> Feed<B, T, D>
where
    B: Broker,
    T: Send + Sync + 'static,
    D: Fn(&Message<B>) -> Result<T, Text> + Send + Sync,
{
    pub(super) fn new(link: Arc<Link<B>>, pool: Pool<T>, decode: D) -> Self {
        let (busy_lanes, paused) = (Monitor::new(BTreeSet::new(), None), Monitor::new(0, None));
        Self { link, pool, decode, busy_lanes, paused, is_giving_back: AtomicBool::new(false) }
    }

    pub(super) async fn run(self, arrivals: Receiver<B::Delivery>) {
        let prepared = stream::unfold((), async |()| Some((self.next(&arrivals).await?, ())));
        let settle = |(message, item)| self.settle(message, item);
        let control = self.pool.name_and_control().1;
        let (settling, ticking) = (prepared.for_each_concurrent(None, settle), self.tick(&control));
        future::select(pin!(settling), pin!(ticking)).await;
    }

    /// Lets paused messages look at the clock. They cannot sleep, since they are only polled when
    /// they are woken, and on plain threads a sleep wakes nothing.
    async fn tick(&self, control: &Control) {
        loop {
            self.paused.until(On::Change, |paused, _| (*paused > 0).then_some(())).await;
            control.executor.sleep(control.now().saturating_add(TICK)).await;
            self.paused.with(|_, wake| wake.all(On::Item));
        }
    }

    /// Waits longer with each of `failures` in a row. Says whether to try again.
    async fn pause(&self, control: &Control, failures: u32) -> bool {
        let end = control.now().saturating_add(pause_after(failures, control));
        self.paused.with(|paused, wake| {
            *paused += 1;
            wake.all(On::Change);
        });
        let ended = self.paused.until(On::Item, |_, _| (control.now() >= end).then_some(()));
        let has_ended = self.link.unless_stopping(ended).await.is_some();
        self.paused.with(|paused, _| *paused -= 1);
        has_ended
    }

    async fn next(&self, arrivals: &Receiver<B::Delivery>) -> Option<(Message<B>, Prepared<T>)> {
        loop {
            let message = Message::<B>::new(arrivals.recv().await?);
            // If a stop leaves no time to find out, the key makes it safe to store it anyway.
            if self.link.unless_stopping(self.link.broker.holds(&message)).await != Some(false) {
                let prepared = self.prepare(&message).await;
                return Some((message, prepared));
            }
        }
    }

    async fn prepare(&self, message: &Message<B>) -> Prepared<T> {
        let item = catch(|| (self.decode)(message))??;
        let lane = catch(|| self.pool.lane_of(&item))?;
        if let Some(lane) = &lane {
            let enter =
                |busy: &mut BTreeSet<Key>, _: &mut _| busy.insert(lane.clone()).then_some(());
            self.busy_lanes.until(On::Change, enter).await;
        }
        self.pool.ready().await;
        Ok((item, lane))
    }

    async fn settle(&self, message: Message<B>, prepared: Prepared<T>) {
        let answer = match prepared {
            Ok((item, lane)) => {
                let answer = self.store(item).await;
                self.busy_lanes.with(|busy, wake| {
                    lane.inspect(|lane| _ = busy.remove(lane));
                    wake.all(On::Change);
                });
                answer
            }
            Err(cause) => Answer::DeadLetter { fate: Fate::Failed, cause },
        };
        let ((pool, control), key) = (self.pool.name_and_control(), B::key(&message));
        let warn = |what: &dyn Display| warn((&pool, &control), Some(key.clone()), what);
        match &answer {
            Answer::Acknowledge => {}
            Answer::Requeue => self.link.stopped().await,
            // The cause may quote the message.
            Answer::DeadLetter { .. } => {
                warn(&"gives no item, so it is a dead letter, with the cause")
            }
        }
        // An answer that is lost does no harm: the message comes again, and its key is known.
        for failures in 0.. {
            let Err(error) = message.answer(&self.link.broker, answer.clone()).await else { break };
            if failures == 0 {
                warn(&format_args!("is not answered yet: {error:#}"));
            }
            if !self.pause(&control, failures).await {
                break;
            }
        }
    }

    /// A store that is full or failing is tried until the stop, while the broker keeps the rest.
    async fn store(&self, mut item: T) -> Answer {
        let (pool, control) = self.pool.name_and_control();
        let mut failures = 0_u32;
        while !self.is_giving_back.load(Relaxed) {
            let cause;
            (item, cause) = match self.pool.forward(item).await {
                Ok(_accepted_or_duplicate) => return Answer::Acknowledge,
                Err(SendError::NotStored(item, cause)) => (item, cause),
                Err(SendError::Conflict(_)) => {
                    return Answer::DeadLetter { fate: Fate::Failed, cause: CONFLICT.into() };
                }
                Err(_sealed) => break,
            };
            if self.pool.cannot_encode(&item) {
                return Answer::DeadLetter { fate: Fate::Failed, cause };
            }
            if failures == 0 {
                let why = cause.as_str();
                warn((&pool, &control), None, format_args!("a message is not stored yet: {why}"));
            }
            if !self.pause(&control, failures).await {
                break;
            }
            failures = failures.saturating_add(1);
        }
        self.is_giving_back.store(true, Relaxed);
        Answer::Requeue
    }
}
