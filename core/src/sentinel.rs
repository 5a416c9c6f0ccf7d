//! Queues that have no close, in the same sequence and report as pools.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use crate::account::event::Event;
use crate::account::report::{Participant, Problem, QueueReport, Role};
use crate::account::snapshot::Survey;
use crate::debug::opaque_debug;
use crate::pure::watch::{Watch, Watched};
use crate::sequence::control::Control;
use crate::sequence::part::{Part, Turn};
use crate::sink::mailbox::Mailbox;
use crate::sink::runner::Sink;
use crate::sync::Arc;
use crate::sync::monitor::Monitor;
use crate::value::error::Error;
use crate::value::text::Text;
use crate::{Census, Dismissed, Phase, Status};

/// The message that tells one consumer to stop. Give it a variant of the queue's item type.
#[derive(Debug, PartialEq, Eq)]
pub struct Sentinel(());

/// The consumers of a queue that has no close, or whose close is not yours to call.
///
/// Once the sources have ended, each live consumer is sent one [`Sentinel`], behind the
/// queued work. winddown cannot see into such a queue, so it counts consumers, not items.
/// If the last consumer leaves before any has taken a sentinel, work may be left in the
/// queue, and the status is `crashed`.
///
/// Each consumer holds a guard, so no count of consumers can drift from the one in your shutdown
/// code. Register the queue's producers as sources, so that nothing is queued behind the sentinels.
/// If the items matter and the queue is yours to replace, use a pool.
///
/// | when | then |
/// |---|---|
/// | a consumer dies after its sentinel was sent | Nobody waits for it, and the sentinel is reported as surplus. |
/// | the queue is full and its consumers are stuck | The stop ends by its deadline and names them, as `over_budget`. |
/// | a source is given up on as stuck | The sentinels go out anyway, and it may queue work behind them. The status is `over_budget`. |
///
/// `stuck_after` starts only once the first sentinel has been taken, since until then a slow
/// consumer looks the same as a long queue. For a queue that blocks, such as `std::sync::mpsc`,
/// send with `Sink::blocking`. With no heap, [`Consumers`](crate::Consumers) does the same counting
/// in a `static`.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Sentinel, Shutdown, Sink};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// enum Message {
///     Work(u32),
///     Stop(Sentinel),
/// }
///
/// let (sender, receiver) = async_channel::bounded(16);
/// sender.send(Message::Work(7)).await?;
/// let send_sentinel = Sink::new(move |sentinel| {
///     let sender = sender.clone();
///     async move { sender.send(Message::Stop(sentinel)).await }
/// });
///
/// let consumer = shutdown.sentinels("legacy", send_sentinel)?.join()?;
/// tokio::spawn(async move {
///     while let Ok(message) = receiver.recv().await {
///         match message {
///             Message::Work(number) => println!("{number}"),
///             Message::Stop(sentinel) => return consumer.leave(sentinel),
///         }
///     }
/// });
///
/// shutdown.trigger("a new version");
/// assert_eq!(shutdown.wait().await.queues[0].census.taken(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Sentinels(Arc<Queue>);

struct Queue {
    name: Text,
    sink: Mailbox<Sentinel>,
    state: Monitor<State>,
}

struct State {
    census: Census,
    /// The numbers of the live consumers, in ascending order.
    members: Vec<usize>,
    next_member: usize,
    dismissed: bool,
    sending: bool,
    watch: Watch,
    /// The consumers as one, since winddown cannot see what each is doing.
    watched: Watched,
    events: Vec<Event>,
}

impl Sentinels {
    pub(crate) fn new(control: &Control, name: Text, sink: Sink<Sentinel>) -> Result<Self, Error> {
        let mut watch = Watch::new(control.settings.stuck_after);
        let state = State {
            census: Census::EMPTY,
            members: Vec::new(),
            next_member: 0,
            dismissed: false,
            sending: false,
            watched: watch.add(),
            watch,
            events: Vec::new(),
        };
        let sink = sink.start(control, &name, None)?;
        let queue = Self(Arc::new(Queue {
            name,
            sink,
            state: Monitor::new(state, Some(&control.driver_wake)),
        }));
        control.register(&queue.0.name, Box::new(queue.clone()))?;
        Ok(queue)
    }

    /// Counts a consumer until the guard is dropped. Call it before spawning the consumer.
    ///
    /// # Errors
    ///
    /// Once sentinels are being sent, since none would be left for this consumer.
    pub fn join(&self) -> Result<Consumer, Dismissed> {
        let number = self.0.state.with(|state, _| {
            state.census.join()?;
            let number = state.next_member;
            state.members.push(number);
            state.next_member += 1;
            Ok(number)
        })?;
        Ok(Consumer { queue: self.0.clone(), number, took_sentinel: false })
    }

    fn participants(&self, state: &State) -> impl Iterator<Item = Participant> {
        let member = |&number| Participant {
            role: Role::Worker,
            name: self.0.name.member(number),
            key: None,
        };
        state.members.iter().map(member)
    }
}

impl Part for Sentinels {
    fn advance(&self, turn: &mut Turn) {
        // The seal has made its account, and closed the sink.
        if turn.has_reached(Phase::Cleanup) {
            return;
        }
        let Queue { name, sink, state } = &*self.0;
        let answers = sink.collect();
        let send = state.with(|state, _| {
            turn.events.append(&mut state.events);
            for answer in answers {
                state.sending = false;
                match answer.result {
                    Ok(()) => state.census.count_sent(),
                    // A send fails as a matter of course once the last receiver has gone.
                    Err(_) if state.census.live() == 0 => {}
                    Err(cause) => {
                        state.watch.give_up(&mut state.watched, turn.now);
                        turn.events.push(Event::Problem(Problem::new(
                            Role::Sink,
                            name.clone(),
                            cause,
                            Status::OverBudget,
                        )));
                    }
                }
            }
            // An item that a source queued behind the sentinels would never be taken.
            let quiet = turn.has_reached(Phase::SignalConsumers) && !turn.producers_running;
            if (quiet || turn.input_ended()) && !mem::replace(&mut state.dismissed, true) {
                state.census.dismiss();
                if turn.producers_stuck && state.census.live() > 0 {
                    let cause = "its sentinels overtook a stuck source, so work may be left in it";
                    let problem = Problem::new(Role::Pool, name.clone(), cause, Status::OverBudget);
                    turn.events.push(Event::Problem(problem));
                }
            }
            // The queue's items are unseen, so a sentinel may wait behind any amount of work.
            // Only once one has been taken is every other consumer known to be on its last item.
            if state.census.taken() > 0 && turn.schedule.is_some() {
                state.watch.begin(turn.now);
            }
            if state.watch.begin_search(turn.now) && state.watch.check(&mut state.watched, turn.now)
            {
                turn.events.extend(self.participants(state).map(Event::Stuck));
            }
            turn.wake_by(state.watch.next_search());

            let awaited = state.census.live() > 0 && state.watch.is_waiting();
            turn.facts.working |= awaited;
            let send = awaited && !state.sending && state.census.owes_sentinel();
            state.sending |= send;
            send
        });
        if send {
            sink.post(vec![(0, Sentinel(()))]);
        }
    }

    fn seal(&self, turn: &mut Turn) {
        self.0.sink.close();
        let answers = self.0.sink.collect();
        self.0.state.with(|state, _| {
            state.census.dismiss();
            answers
                .iter()
                .filter(|answer| answer.result.is_ok())
                .for_each(|_| state.census.count_sent());
            turn.events.append(&mut state.events);
            turn.events.extend(self.participants(state).map(
                |Participant { role, name, .. }| {
                    Event::Problem(Problem::new(
                        role,
                        name,
                        "did not end in time",
                        Status::OverBudget,
                    ))
                },
            ));
            let report = QueueReport { name: self.0.name.clone(), census: state.census };
            turn.events.push(Event::Queue(report.clone()));
            turn.queues.push(report);
        });
    }

    fn observe(&self, survey: &mut Survey) {
        self.0.state.with(|state, _| survey.waiting_for.extend(self.participants(state)));
    }
}

opaque_debug!(Sentinels);

/// Proof that a consumer is alive. Dropping it takes the consumer off the count.
#[must_use = "the consumer is counted only while this is held"]
pub struct Consumer {
    queue: Arc<Queue>,
    number: usize,
    took_sentinel: bool,
}

impl Consumer {
    /// Leaves, having received `sentinel` from the queue.
    pub fn leave(mut self, sentinel: Sentinel) {
        let Sentinel(()) = sentinel;
        self.took_sentinel = true;
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.queue.state.with(|state, wake| {
            state.census.leave(self.took_sentinel);
            if let Ok(index) = state.members.binary_search(&self.number) {
                state.members.remove(index);
            }
            if state.census.live() == 0 && state.census.taken() == 0 {
                let cause = "its last consumer left without a sentinel, so work may be left in it";
                let problem =
                    Problem::new(Role::Pool, self.queue.name.clone(), cause, Status::Crashed);
                state.events.push(Event::Problem(problem));
            }
            wake.driver();
        });
    }
}

opaque_debug!(Consumer);
