//! Consuming a queue, on one session after another.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use winddown_core::broker::{Answer, Broker, Reply, unless};
use winddown_core::channel::Sender;
use winddown_core::{BoxError, Fate, Key, Stop, Text};

use crate::copies::{self, Publisher};
use crate::delivery::{Delivery, Settlement};
use crate::session::{Connect, Session};

/// A quorum queue deletes a message that has come back more often than its delivery limit, which a
/// client cannot read. So one with this many returns is handed back as a copy, which has none.
const WORN: i64 = 2;
/// One with this many is a dead letter, just short of RabbitMQ 4's default limit of 20. Kills bring
/// a message here, and so do stops in a pool with lanes, where a copy would lose its place.
const SPENT: i64 = 18;

/// The broker has noticed a lost connection by then, at its default heartbeat. Any consumer that it
/// still counts is another process's.
const LONGEST_HANDOVER: Duration = Duration::from_secs(120);

/// A queue, as a [`Broker`]. [`subscribe`](crate::subscribe) makes one.
pub struct RabbitMq {
    connect: Connect,
    queue: ShortString,
    /// The latest. Each delivery keeps its own, since its tag means nothing on another.
    session: Mutex<Arc<Session>>,
    /// Set from when a pool with lanes has a new session until it consumes on that.
    reconnected_at: Mutex<Option<Instant>>,
    dead_letters: Publisher,
    replacements: Publisher,
    has_lanes: AtomicBool,
    /// A quorum queue reorders what is requeued or is on its way at a cancellation, but not what a
    /// closed channel had. So with lanes, the close does all the handing back.
    requeues_at_close: AtomicBool,
}

impl RabbitMq {
    pub(crate) fn new(
        connect: Connect,
        session: Session,
        queue: ShortString,
        dead_letters: ShortString,
    ) -> Self {
        Self {
            connect,
            session: Mutex::new(Arc::new(session)),
            reconnected_at: Mutex::new(None),
            dead_letters: Publisher::new(dead_letters),
            replacements: Publisher::new(queue.clone()),
            queue,
            has_lanes: AtomicBool::new(false),
            requeues_at_close: AtomicBool::new(false),
        }
    }

    fn session(&self) -> MutexGuard<'_, Arc<Session>> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn open_session(&self) -> Result<Arc<Session>, BoxError> {
        if !self.session().is_open() {
            let session = Session::open(&self.connect).await?;
            *self.session() = Arc::new(session);
            *self.reconnected_at() = self.has_lanes.load(Relaxed).then(Instant::now);
        }
        let session = self.session().clone();
        // Newer messages would overtake what the lost session held. The pool asks again after a pause.
        let is_recent = self.reconnected_at().is_some_and(|at| at.elapsed() < LONGEST_HANDOVER);
        if is_recent && !session.is_unattended(&self.queue).await? {
            return Err(
                "the queue may not have taken back the lost connection's messages yet".into()
            );
        }
        *self.reconnected_at() = None;
        Ok(session)
    }

    fn reconnected_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.reconnected_at.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn dead_letter(
        &self,
        delivery: &Delivery,
        fate: Fate,
        cause: &Text,
    ) -> Result<Reply, BoxError> {
        // It will be delivered again, so a copy might have it run a third time.
        if !delivery.is_held().await {
            return Ok(Reply::TakenBack);
        }
        let room = self.session().room_for_properties();
        let properties = copies::dead_letter(delivery, &self.queue, (fate, cause), room);
        self.dead_letters.store(&self.connect, &delivery.payload, properties).await?;
        Ok(delivery.settle(Settlement::Acknowledge).await)
    }

    /// Makes a dead letter of a message that the queue is about to delete, and says whether it did.
    async fn retire_if_spent(&self, delivery: &Delivery) -> bool {
        let (returns, key) = (delivery.returns(), delivery.key());
        if returns < SPENT {
            return false;
        }
        let cause = format!("it went back to its queue {returns} times, with no result");
        let retired = self.dead_letter(delivery, Fate::HandedBack, &cause.clone().into()).await;
        match &retired {
            Ok(Reply::Confirmed) => {
                tracing::warn!(target: "winddown", "message {key:?} is a dead letter: {cause}");
            }
            Ok(Reply::TakenBack) => {}
            Err(error) => tracing::warn!(target: "winddown", "message {key:?}: {cause}: {error}"),
        }
        retired.is_ok()
    }

    /// Puts a copy of a worn message at the back of the queue in its place, if the queue takes one.
    async fn replace_if_worn(&self, delivery: &Delivery) -> Option<Reply> {
        if delivery.returns() < WORN || self.has_lanes.load(Relaxed) || !delivery.is_held().await {
            return None;
        }
        let room = self.session().room_for_properties();
        let properties = copies::replacement(delivery, room)?;
        if !self.replacements.offer(&self.connect, &delivery.payload, properties).await {
            return None;
        }
        Some(delivery.settle(Settlement::Acknowledge).await)
    }

    /// Gives messages that came too late for the pool the same care as those that it hands back.
    async fn rescue_unread(&self, session: &Arc<Session>) {
        join_all(session.take_unread().into_iter().map(async |delivery| {
            let delivery = Delivery::new(delivery, session.clone());
            if !self.retire_if_spent(&delivery).await {
                self.replace_if_worn(&delivery).await;
            }
        }))
        .await;
    }
}

impl Broker for RabbitMq {
    type Delivery = Delivery;

    fn key(delivery: &Delivery) -> Key {
        delivery.key()
    }

    async fn receive(
        &self,
        prefetch: u16,
        stop: Stop,
        arrivals: &Sender<Delivery>,
    ) -> Result<(), BoxError> {
        let Some(session) = unless(stop.clone(), self.open_session()).await.transpose()? else {
            return Ok(());
        };
        // This is the default priority. A stream, which never requeues, refuses it by name.
        let mut arguments = FieldTable::default();
        arguments.insert("x-priority".into(), AMQPValue::LongInt(0));
        let mut consumer = session.consume(&self.queue, prefetch, arguments).await?;
        let pass_on = async |delivery| {
            let delivery = Delivery::new(delivery, session.clone());
            if self.retire_if_spent(&delivery).await {
                return Ok(());
            }
            arrivals.send(delivery).await
        };
        while !stop.is_requested()
            && let Some(delivery) = unless(stop.clone(), consumer.next()).await
        {
            let Some(delivery) = delivery else {
                // At a consumer timeout, RabbitMQ 4.3 requeues messages and leaves their channel open.
                session.close().await;
                return Err("the broker cancelled the consumer".into());
            };
            pass_on(delivery?).await?;
        }
        if self.requeues_at_close.load(Relaxed) {
            session.keep(consumer);
            return Ok(());
        }
        // Cancelling requeues nothing. The stream gives what was prefetched, and then ends.
        session.channel.basic_cancel(consumer.tag(), Default::default()).await?;
        while let Some(delivery) = consumer.next().await {
            pass_on(delivery?).await?;
        }
        Ok(())
    }

    async fn holds(&self, delivery: &Delivery) -> bool {
        delivery.is_held().await
    }

    async fn answer(&self, delivery: &Delivery, answer: &Answer) -> Result<Reply, BoxError> {
        let settlement = match answer {
            Answer::Acknowledge => Settlement::Acknowledge,
            Answer::Requeue if self.requeues_at_close.load(Relaxed) => Settlement::AtClose,
            Answer::Requeue => match self.replace_if_worn(delivery).await {
                Some(reply) => return Ok(reply),
                None => Settlement::Requeue,
            },
            Answer::DeadLetter { fate, cause } => {
                return self.dead_letter(delivery, *fate, cause).await;
            }
        };
        Ok(delivery.settle(settlement).await)
    }

    fn note_lanes(&self) {
        self.has_lanes.store(true, Relaxed);
    }

    fn keep_order(&self) {
        self.requeues_at_close.store(true, Relaxed);
    }

    /// The client's heartbeats keep messages alive. Closing requeues all that has no answer.
    async fn attend(&self, stop: Stop) -> Result<(), BoxError> {
        stop.await;
        let session = self.session().clone();
        if session.is_open() {
            session.flush(&self.queue).await.map_err(|error| {
                format!("the queue did not confirm the last answers, so may deliver again: {error}")
            })?;
            self.rescue_unread(&session).await;
            session.close().await;
        }
        self.dead_letters.close().await;
        self.replacements.close().await;
        Ok(())
    }
}

impl fmt::Debug for RabbitMq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMq").field("queue", &self.queue).finish_non_exhaustive()
    }
}
