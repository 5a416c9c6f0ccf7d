//! Attaching a broker, shown with one that is only a list. `cargo xtask services` has real ones.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use tokio::time::Instant;
use winddown_core::broker::{Answer, Broker, Reply, Subscription};
use winddown_core::channel::{self, Receiver, Sender};
use winddown_core::store::Memory;
use winddown_core::{BoxError, Fate, Key, Policy, Stop, Verdict};
use winddown_tokio::{Shutdown, Tokio};

struct List {
    messages: &'static [&'static str],
    answers: Sender<(&'static str, Answer)>,
    /// Makes the next answer fail.
    is_down: AtomicBool,
}

impl Broker for List {
    type Delivery = &'static str;

    fn key(message: &&'static str) -> Key {
        message.len().into()
    }

    async fn receive(&self, _: u16, stop: Stop, to: &Sender<&'static str>) -> Result<(), BoxError> {
        for &message in self.messages {
            to.send(message).await?;
        }
        stop.await;
        Ok(())
    }

    async fn holds(&self, _: &&'static str) -> bool {
        true
    }

    async fn answer(&self, message: &&'static str, answer: &Answer) -> Result<Reply, BoxError> {
        if self.is_down.swap(false, Relaxed) {
            return Err("the broker is down".into());
        }
        self.answers.send((message, answer.clone())).await?;
        Ok(Reply::Confirmed)
    }

    async fn attend(&self, stop: Stop) -> Result<(), BoxError> {
        stop.await;
        Ok(())
    }
}

fn subscribe(
    messages: &'static [&'static str],
) -> (Subscription<List>, Receiver<(&'static str, Answer)>) {
    let (answers, answered) = channel::bounded(16).unwrap();
    (Subscription::new(List { messages, answers, is_down: false.into() }), answered)
}

fn shutdown() -> Shutdown {
    Shutdown::builder(Duration::from_secs(600)).build().unwrap()
}

#[tokio::test]
async fn spawn_refuses_a_pool_in_which_a_kill_would_repeat_an_effect() {
    let (shutdown, (orders, _)) = (shutdown(), subscribe(&[]));
    let pool = shutdown.pool("charges", Policy::hand_back(orders.sink()));
    let refusal = orders.spawn(pool, async |_| {}).unwrap_err().to_string();
    for cure in ["`feed`", "`idempotent(true)`", "`accept_redelivery(true)`"] {
        assert!(refusal.contains(cure), "{refusal}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_with_no_result_runs_ten_times_at_most_and_is_then_a_dead_letter() {
    let doubt: fn() -> Verdict = || Verdict::in_doubt("timed out");
    for (verdict, idempotent, runs, end) in [
        (doubt, false, 1, Fate::InDoubt),
        (doubt, true, 10, Fate::InDoubt),
        (Verdict::interrupted, false, 10, Fate::HandedBack),
    ] {
        let (shutdown, (orders, answers)) = (shutdown(), subscribe(&["a"]));
        let pool =
            shutdown.pool("charges", Policy::hand_back(orders.sink())).idempotent(idempotent);
        let (ran, times) = mpsc::channel();
        let handler = async move |_| {
            ran.send(Instant::now())?;
            Err::<(), _>(verdict())
        };
        orders.accept_redelivery(!idempotent).spawn(pool, handler).unwrap();
        let (_, answer) = answers.recv().await.unwrap();
        assert!(matches!(answer, Answer::DeadLetter { fate, .. } if fate == end), "{answer:?}");
        let times = Vec::from_iter(times.try_iter());
        assert_eq!(times.len(), runs);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(50)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_waits_to_run_again_goes_back_to_the_broker_at_a_stop() {
    let (shutdown, (orders, answers)) = (shutdown(), subscribe(&["a"]));
    let pool = shutdown.pool("index", Policy::hand_back(orders.sink())).idempotent(true);
    orders.spawn(pool, async |_| Err(Verdict::in_doubt("timed out"))).unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(answers.try_recv().is_err());
    shutdown.trigger("the test");
    assert_eq!(shutdown.wait().await.pools[0].ledger.handed_back, 1);
    assert_eq!(answers.recv().await, Some(("a", Answer::Requeue)));
}

#[test]
fn on_plain_threads_feed_tries_an_answer_again_after_its_pause() {
    let shutdown = winddown_std::Shutdown::builder(Duration::from_secs(600)).build().unwrap();
    let (answers, answered) = channel::bounded(1).unwrap();
    let orders = Subscription::new(List { messages: &["10"], answers, is_down: true.into() });
    let store = Memory::<u8>::new(winddown_std::Threads::default());
    let pool = shutdown.pool("charges", Policy::persist(store)).key(|&item| u32::from(item));
    orders.feed(&pool.spawn(|_| {}).unwrap(), |message| message.parse()).unwrap();
    assert_eq!(winddown_core::os::block_on(answered.recv()), Some(("10", Answer::Acknowledge)));
}

#[tokio::test]
async fn feed_needs_a_key_to_know_a_redelivery_by() {
    let (shutdown, (orders, _)) = (shutdown(), subscribe(&[]));
    let pool = shutdown.pool("charges", Policy::persist(Memory::<u8>::new(Tokio::default())));
    let refusal = orders.feed(&pool.spawn(async |_| {}).unwrap(), |message| message.parse());
    assert!(refusal.unwrap_err().to_string().contains("`key` function"));
}

#[tokio::test]
async fn a_message_that_gives_no_item_is_quoted_only_in_its_dead_letter() {
    let (shutdown, (orders, answers)) = (shutdown(), subscribe(&["10", "10", "11", "card 4111"]));
    let pool = shutdown.pool("charges", Policy::persist(Memory::<u8>::new(Tokio::default())));
    let pool = pool.key(|&item| u32::from(item / 10)).spawn(async |_| {}).unwrap();
    orders
        .feed(&pool, |message| message.parse().map_err(|_| format!("bad {}", **message)))
        .unwrap();

    let mut letters = Vec::new();
    for _ in 0..4 {
        match answers.recv().await.unwrap() {
            (message, Answer::DeadLetter { cause, .. }) => letters.push((message, cause)),
            other => assert_eq!(other, ("10", Answer::Acknowledge)),
        }
    }
    letters.sort();
    assert!(letters[0].1.as_str().contains("a different item"), "{letters:?}");
    assert_eq!(letters[1..], [("card 4111", "bad card 4111".into())]);

    shutdown.trigger("the test");
    let report = shutdown.wait().await.to_string();
    assert!(report.contains("gives no item") && !report.contains("4111"), "{report}");
}
