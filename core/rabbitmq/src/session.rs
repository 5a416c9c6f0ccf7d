//! One connection with one channel, and how to know that the broker has its answers.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, lock};
use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Connection, Consumer, ErrorKind};

pub(crate) type Connect =
    Box<dyn Fn() -> BoxFuture<'static, lapin::Result<Connection>> + Send + Sync>;

pub(crate) struct Session {
    pub(crate) channel: Channel,
    connection: Connection,
    /// The last that was set, so that setting it again changes nothing.
    prefetch: AtomicU16,
    /// When the latest request that has been answered was made.
    heard: Mutex<Instant>,
    /// Held during a request, so that all who wait meanwhile share the next one.
    asking: lock::Mutex<()>,
    kept: Mutex<Vec<Consumer>>,
}

impl Session {
    pub(crate) async fn open(connect: &Connect) -> lapin::Result<Self> {
        let (heard, connection) = (Mutex::new(Instant::now()), connect().await?);
        let channel = connection.create_channel().await?;
        Ok(Self {
            channel,
            connection,
            prefetch: AtomicU16::new(1),
            heard,
            asking: lock::Mutex::new(()),
            kept: Mutex::default(),
        })
    }

    pub(crate) fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    pub(crate) async fn consume(
        &self,
        queue: &ShortString,
        prefetch: u16,
        arguments: FieldTable,
    ) -> lapin::Result<Consumer> {
        self.prefetch.store(prefetch, Relaxed);
        self.hear_since(Instant::now()).await?;
        self.channel.basic_consume(queue.clone(), "".into(), Default::default(), arguments).await
    }

    /// Whether `queue` has messages, and no consumer that could be holding older ones.
    ///
    /// A quorum queue that has no leader yet claims to have neither.
    pub(crate) async fn is_unattended(&self, queue: &ShortString) -> lapin::Result<bool> {
        let passive = QueueDeclareOptions::default().passive();
        let queue =
            self.channel.queue_declare(queue.clone(), passive, FieldTable::default()).await?;
        Ok(queue.consumer_count() == 0 && queue.message_count() > 0)
    }

    /// Lets a consumer last as long as the channel, since dropping it would cancel it.
    pub(crate) fn keep(&self, consumer: Consumer) {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner).push(consumer);
    }

    /// What has come for the consumers that are kept, and that the close would requeue.
    pub(crate) fn take_unread(&self) -> Vec<Delivery> {
        let mut unread = Vec::new();
        for consumer in self.kept.lock().unwrap_or_else(PoisonError::into_inner).iter_mut() {
            while let Some(Some(Ok(delivery))) = consumer.next().now_or_never() {
                unread.push(delivery);
            }
        }
        unread
    }

    /// The most that a message's properties may take, since they cannot be split over frames.
    pub(crate) fn room_for_properties(&self) -> usize {
        const FRAMING: usize = 20;
        (self.connection.configuration().frame_max() as usize).wrapping_sub(FRAMING)
    }

    /// Returns once the channel has answered a request that was made after `instant`.
    ///
    /// An acknowledgement has no reply, but a channel works in order, so this serves as one.
    pub(crate) async fn hear_since(&self, instant: Instant) -> lapin::Result<()> {
        if *self.heard() > instant {
            return Ok(());
        }
        let _turn = self.asking.lock().await;
        if *self.heard() <= instant {
            let asked = Instant::now();
            self.channel.basic_qos(self.prefetch.load(Relaxed), Default::default()).await?;
            *self.heard() = asked;
        }
        Ok(())
    }

    /// Returns once `queue` has committed every answer that the channel has read.
    ///
    /// While a quorum queue has over 32 of a channel's commands to commit, the channel keeps further
    /// answers to itself. Closing it then drops them, and their messages are delivered again.
    ///
    /// Only adding or cancelling a consumer makes the channel wait for the queue. After one such wait
    /// the earlier commands are committed. After two the channel has heard so, and sent what it kept.
    /// After three that is committed too.
    pub(crate) async fn flush(&self, queue: &ShortString) -> lapin::Result<()> {
        let mut no_credit = FieldTable::default();
        no_credit.insert("credit".into(), AMQPValue::LongLongInt(0));
        no_credit.insert("drain".into(), false.into());
        // RabbitMQ 4 ignores the credit. So each consumer may get a message, and is kept.
        let mut arguments = FieldTable::default();
        arguments.insert("x-credit".into(), no_credit.into());
        arguments.insert("x-priority".into(), AMQPValue::LongInt(i32::MIN));
        for _ in 0..2 {
            let consumer = match self.consume(queue, 1, arguments.clone()).await {
                Err(error) if is_not_found(&error) => return Ok(()),
                consumer => consumer?,
            };
            self.channel.basic_cancel(consumer.tag(), Default::default()).await?;
            self.keep(consumer);
        }
        // The reply to a cancellation may be sent before its wait.
        self.hear_since(Instant::now()).await
    }

    pub(crate) async fn close(&self) {
        // The broker requeues what has no answer, whether or not this gets through.
        let _ = self.connection.close(REPLY_SUCCESS, "".into()).await;
    }

    fn heard(&self) -> MutexGuard<'_, Instant> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The queue has been deleted, as an auto-delete queue is with its last consumer.
fn is_not_found(error: &lapin::Error) -> bool {
    let not_found = AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND);
    matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == not_found)
}
