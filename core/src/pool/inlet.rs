//! Taking a pool's items from a channel or a stream that the program already has.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use futures_core::Stream;

use super::engine::Caller;
use super::feeders::{Buffered, Feeder};
use super::sender::{Commit, Pool};
use crate::channel::Receiver;
use crate::pure::lock::Lock;
use crate::pure::pool::stage::{Admission, Origin};
use crate::sequence::task_table::{Duty, Stage};
use crate::sync::gate::Stop;
use crate::sync::unwind::catch;
use crate::sync::{Arc, before, yield_now};
use crate::task::TaskBuilder;
use crate::value::error::SendError;
use crate::value::text::Text;

/// A pool that has stopped never makes its inlet wait, and the driver may share the thread.
const ITEMS_PER_YIELD: u32 = 128;

/// The receiving end of a channel that can be closed, for [`Pool::take_from`].
///
/// winddown's own receiver is one. So is async-channel's, with the `async-channel` feature, and
/// tokio's, with `mpsc`. No method may block, since the seal may call `close`.
///
/// A stop closes the channel for its other receivers too, and waits for any permit that a sender
/// has taken from tokio's.
pub trait Inlet<T>: Send + 'static {
    /// The next item, or `None` once the channel is closed and empty.
    fn poll_recv(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>>;

    /// Refuses senders from here on, keeps what is buffered, and says how many items that is.
    fn close(self: Pin<&mut Self>) -> usize;
}

impl<T: Send + Sync + 'static> Pool<T> {
    /// Spawns a source that moves each item of `inlet` into the pool, as there is room.
    ///
    /// A stop, quiet mode or [`close`](Self::close) closes the channel, and then every item that
    /// it had buffered is accepted and gets a fate. Items share the commits of a store. One whose
    /// key a different item has is stored as failed. One that cannot be stored is unrecorded, and
    /// shutdown begins. If the source is given no time at all, the report
    /// says how many items the channel held, and the status is `unrecorded`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use winddown_tokio::{Policy, Shutdown, channel};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
    /// let (sender, receiver) = channel::bounded(16)?;
    /// let policy = Policy::drain().then_abandon("they are made again on demand");
    /// shutdown.pool("previews", policy).spawn(|_job| async {})?.take_from(receiver)?;
    ///
    /// sender.send("cat.png").await?;
    /// shutdown.trigger("a new version");
    /// assert_eq!(shutdown.wait().await.pools[0].ledger.completed, 1);
    /// assert!(sender.is_closed());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If admission has closed. The error holds `inlet`, untouched.
    pub fn take_from<I: Inlet<T>>(&self, inlet: I) -> Result<(), SendError<I>> {
        self.attach(inlet, |inlet| Box::pin(inlet))
    }

    /// Like [`take_from`](Self::take_from), for a stream, which cannot be closed.
    ///
    /// Every item that it yields gets a fate. At a stop it is dropped, with whatever it has not yielded.
    ///
    /// # Errors
    ///
    /// As for `take_from`.
    pub fn take_from_stream<S>(&self, stream: S) -> Result<(), SendError<S>>
    where
        S: Stream<Item = T> + Send + 'static,
    {
        self.attach(stream, |stream| {
            Box::pin(Streamed { stream: Box::pin(stream), is_closed: false })
        })
    }

    fn attach<I>(
        &self,
        input: I,
        open: fn(I) -> Pin<Box<dyn Inlet<T>>>,
    ) -> Result<(), SendError<I>> {
        let pool = &self.0;
        // In the step that finds admission open, so that the seal knows of it.
        let (port, feeder) = pool.with(|engine| {
            if engine.admission(Origin::Outside, Caller::Other) == Admission::Refuse {
                return Err(SendError::Closed(input));
            }
            let port = Arc::new(Lock::new(Port { inlet: Some(open(input)), passing: 0 }));
            Ok((port.clone(), Feeder::with_buffer(&pool.feeders, Box::new(port))))
        })?;
        let feed = Feed { pool: self.clone(), port, _feeder: feeder };
        let source = TaskBuilder::new(pool.control.clone(), pool.name.clone(), Stage::Source);
        source.with_duty(Duty::Feeding).spawn(|stop| feed.run(stop));
        Ok(())
    }
}

/// An inlet, where the seal can reach it even if the executor never runs its source again.
struct Port<T> {
    /// `None` while it is polled or closed, and once it is empty.
    inlet: Option<Pin<Box<dyn Inlet<T>>>>,
    /// How many items may be on their way from the inlet to the pool.
    passing: usize,
}

impl<T: 'static> Buffered for Arc<Lock<Port<T>>> {
    fn close(&self) -> usize {
        // Outside the lock, since an inlet is user code.
        let mut inlet = self.with(|port| {
            port.passing += 1;
            port.inlet.take()
        });
        let buffered =
            inlet.as_mut().map_or(0, |inlet| catch(|| inlet.as_mut().close()).unwrap_or(1));
        self.with(|port| {
            port.passing -= 1;
            port.inlet = port.inlet.take().or(inlet);
            buffered + port.passing
        })
    }

    fn has_ended(&self) -> bool {
        self.with(|port| port.inlet.is_none() && port.passing == 0)
    }
}

struct Feed<T> {
    pool: Pool<T>,
    port: Arc<Lock<Port<T>>>,
    _feeder: Feeder,
}

impl<T: Send + Sync + 'static> Feed<T> {
    async fn run(self, stop: Stop) -> Result<(), Text> {
        let mut passing = pin!(self.pass_all());
        match before(before(stop, self.pool.closed()), passing.as_mut()).await {
            Some(result) => result,
            None => {
                self.port.close();
                passing.await
            }
        }
    }

    async fn pass_all(&self) -> Result<(), Text> {
        let (mut result, mut streak) = (Ok(()), 0);
        let mut committing = VecDeque::<Commit<T>>::new();
        loop {
            let next = poll_fn(|cx| match committing.front().map(|it| it.poll_answered(cx)) {
                Some(Poll::Ready(())) => Poll::Ready(None),
                _ => self.poll_recv(cx),
            });
            // With no item, a commit is answered, or the inlet has ended and one is worth the wait.
            if let Some(item) = next.await {
                let commit = self.pool.enter(self.pool.describe(item), Origin::Forwarded).await;
                match commit.needs_answer() {
                    true => committing.push_back(commit),
                    false => self.port.with(|port| port.passing -= 1),
                }
                streak = (streak + 1) % ITEMS_PER_YIELD;
                if streak == 0 {
                    yield_now().await;
                }
                continue;
            }
            let Some(commit) = committing.pop_front() else { return result };
            match self.pool.await_commit(commit).await {
                Ok(()) | Err(SendError::Duplicate(_)) => {}
                Err(SendError::Conflict(item)) => {
                    let incoming = self.pool.describe(item);
                    self.pool.0.with(|engine| engine.fail_conflicting(incoming));
                }
                Err(SendError::NotStored(item, cause)) => {
                    let key = self.pool.key_of(&item);
                    self.pool.0.with(|engine| engine.lose(key, &cause));
                    self.port.close();
                    result = Err(cause);
                }
                Err(sealed) => return Err(sealed.summary().into()),
            }
            self.port.with(|port| port.passing -= 1);
        }
    }

    /// Polls outside the lock, since a stream is user code.
    fn poll_recv(&self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut inlet = self.port.with(|port| {
            port.passing += 1;
            port.inlet.take()
        });
        let poll = inlet.as_mut().map_or(Poll::Ready(None), |inlet| inlet.as_mut().poll_recv(cx));
        let inlet = inlet.filter(|_| !matches!(poll, Poll::Ready(None)));
        self.port.with(|port| {
            port.passing -= usize::from(!matches!(poll, Poll::Ready(Some(_))));
            port.inlet = port.inlet.take().or(inlet);
        });
        poll
    }
}

struct Streamed<S> {
    stream: Pin<Box<S>>,
    is_closed: bool,
}

impl<S: Stream + Send + 'static> Inlet<S::Item> for Streamed<S> {
    fn poll_recv(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        if self.is_closed { Poll::Ready(None) } else { self.stream.as_mut().poll_next(cx) }
    }

    fn close(mut self: Pin<&mut Self>) -> usize {
        self.is_closed = true;
        0
    }
}

impl<T: Send + 'static> Inlet<T> for Receiver<T> {
    fn poll_recv(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.poll_next(cx)
    }

    fn close(self: Pin<&mut Self>) -> usize {
        Self::close(&self);
        self.len()
    }
}

#[cfg(feature = "async-channel")]
impl<T: Send + 'static> Inlet<T> for async_channel::Receiver<T> {
    fn poll_recv(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.poll_next(cx)
    }

    fn close(self: Pin<&mut Self>) -> usize {
        Self::close(&self);
        self.len()
    }
}

#[cfg(feature = "mpsc")]
impl<T: Send + 'static> Inlet<T> for tokio::sync::mpsc::Receiver<T> {
    fn poll_recv(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.get_mut().poll_recv(cx)
    }

    fn close(mut self: Pin<&mut Self>) -> usize {
        Self::close(&mut self);
        self.len()
    }
}

#[cfg(feature = "mpsc")]
impl<T: Send + 'static> Inlet<T> for tokio::sync::mpsc::UnboundedReceiver<T> {
    fn poll_recv(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.get_mut().poll_recv(cx)
    }

    fn close(mut self: Pin<&mut Self>) -> usize {
        Self::close(&mut self);
        self.len()
    }
}
