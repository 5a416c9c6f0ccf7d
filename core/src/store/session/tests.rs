use alloc::vec;

use super::Era::{Closing, Running, Sealed, Stopping};
use super::*;
use crate::store::outgoing::{Awaiter, Encoding};

const IDLE: Demand = Demand {
    era: Running,
    capacity: 8,
    free: 8,
    ready: 0,
    unread: 0,
    behind: 0,
    has_away: false,
    in_flight: 0,
    at_once: 3,
    items_are_quick: false,
    lookups_due: None,
};
const FULL: Demand = Demand { free: 0, ready: 8, ..IDLE };
const ADMIT: Update = Update::Admit { keep: false };
const NOW: Option<Duration> = Some(Duration::ZERO);

/// A [`Call`], as far as these tests tell them apart.
#[derive(Debug, PartialEq)]
enum Next {
    /// Its writes, the admissions that it keeps, and the items that it wants.
    Ask(usize, usize, usize),
    AskAgain,
    Close,
    Until(u64),
    Never,
}
use Next::{AskAgain, Close, Never, Until};

/// A session, and the writes of its last request.
struct Rig(Session<()>, Vec<Outgoing<()>>);

fn ms(millis: u64) -> Instant {
    Instant::ZERO.saturating_add(Duration::from_millis(millis))
}

fn during(era: Era) -> Demand {
    Demand { era, ..IDLE }
}

fn write(update: Update, is_new: bool) -> Outgoing<()> {
    Outgoing {
        serial: 0,
        awaiter: Awaiter::Seal,
        id: ItemId::default(),
        update,
        key: 0_u64.into(),
        lane: None,
        retries: 0,
        term: 0,
        is_new,
        delay: Duration::ZERO,
        value: None,
        lent: None,
        encoding: Encoding::NotBegun,
    }
}

impl Rig {
    fn new(lease: Option<u64>, poll: Option<u64>, has_backlog: bool) -> Self {
        let (lease, poll) = (lease.map(Duration::from_millis), poll.map(Duration::from_millis));
        let opening = Opening { lease, poll, has_backlog, ..Opening::new("", ItemId::default()) };
        Self(Session::new(&opening, ms(0)), Vec::new())
    }

    fn alone(has_backlog: bool) -> Self {
        Self::new(None, None, has_backlog)
    }

    fn shared(has_backlog: bool) -> Self {
        Self::new(Some(15_000), Some(1000), has_backlog)
    }

    fn queue(&mut self, count: usize, update: &Update, is_new: bool) -> &mut Self {
        (0..count).for_each(|_| _ = self.0.queue(write(update.clone(), is_new)));
        self
    }

    fn complete(&mut self, count: usize) -> &mut Self {
        self.queue(count, &Update::Complete, false)
    }

    fn next(&mut self, now: u64, demand: Demand) -> Next {
        match self.0.next_call(ms(now), demand) {
            Call::Ask(ask, writes) => {
                let kept = writes.iter().filter(|it| it.update == Update::Admit { keep: true });
                let next = Next::Ask(writes.len(), kept.count(), ask.wanted);
                self.1 = writes;
                next
            }
            Call::AskAgain => AskAgain,
            Call::Close => Close,
            Call::Wait(until) => {
                until.instant().map_or(Never, |at| Until(at.as_nanos() / 1_000_000))
            }
        }
    }

    /// Makes the next request, and has it answered at once.
    fn exchange(&mut self, now: u64, demand: Demand, ready_in: Option<Duration>) -> Next {
        let next = self.next(now, demand);
        self.0.answered((0, ready_in), true, ms(now));
        next
    }

    /// Says whether the store was sound till now.
    fn reject(&mut self, now: u64, era: Era) -> bool {
        self.0.keep_rejected(mem::take(&mut self.1), era);
        self.0.rejected(ms(now))
    }
}

#[test]
fn one_bounded_request_is_under_way_at_a_time() {
    let mut rig = Rig::alone(false);
    assert_eq!(rig.next(0, IDLE), Never);
    assert_eq!(rig.complete(MOST + 1).next(3, IDLE), Next::Ask(MOST, 0, 8));
    assert_eq!((rig.next(4, IDLE), rig.0.waiting_since()), (Never, Some(ms(3))));
    rig.0.answered((0, None), true, ms(3));
    let Call::Ask(ask, writes) = rig.0.next_call(ms(3), during(Closing)) else { panic!() };
    assert_eq!((ask.sequence, ask.is_closing, ask.is_poll, writes.len()), (2, true, false, 1));
}

#[test]
fn a_waiting_task_has_news_only_when_it_would_do_something_else() {
    let mut rig = Rig::shared(true);
    assert_eq!(rig.next(0, FULL), Until(1000));
    assert_eq!([FULL, IDLE].map(|demand| rig.0.has_news(demand)), [false, true]);
    assert!(rig.complete(1).0.has_news(FULL));
}

#[test]
fn after_a_large_request_the_next_waits_briefly_for_as_many_writes() {
    let answered = |writes, at| {
        let mut rig = Rig::alone(false);
        rig.complete(writes).next(0, FULL);
        rig.complete(2).0.answered((0, None), true, ms(at));
        rig
    };
    let mut rig = answered(CROWD, 10);
    assert_eq!(rig.complete(CROWD - 1).next(10, FULL), Until(11));
    assert_eq!(rig.complete(1).next(10, FULL), Next::Ask(CROWD + 2, 0, 0));

    let half = Deadline::after(ms(1), Duration::from_micros(500));
    assert_eq!(answered(CROWD, 1).0.plan(ms(1), FULL), Plan::Wait(half));

    for (writes, now, era) in
        [(CROWD, 11, Running), (CROWD, 10, Stopping), (CROWD - 1, 10, Running)]
    {
        assert_eq!(answered(writes, 10).next(now, Demand { era, ..FULL }), Next::Ask(2, 0, 0));
    }
}

#[test]
fn completions_that_idle_workers_wait_for_go_ahead_and_the_starts_then_go_together() {
    let idle = Demand { has_away: true, in_flight: 2, ..IDLE };
    let queued = |mut rig: Rig, other: Update| {
        let ends_a_turn =
            || Outgoing { lane: Some(1_u64.into()), ..write(Update::Complete, false) };
        [ends_a_turn(), write(other, false), ends_a_turn()]
            .into_iter()
            .for_each(|it| _ = rig.0.queue(it));
        rig
    };
    let mut rig = queued(Rig::alone(false), Update::Start);
    rig.0.commit_time = Duration::from_millis(5);
    assert_eq!(rig.next(0, idle), Next::Ask(2, 0, 8));
    rig.0.answered((5, None), true, ms(0));
    assert_eq!(rig.queue(1, &Update::Start, false).next(0, idle), Until(1));
    assert_eq!(rig.queue(1, &Update::Start, false).next(0, idle), Next::Ask(3, 0, 8));

    let writes = |mut rig: Rig, demand| (rig.next(0, demand), rig.1.len()).1;
    for busy in [Demand { ready: 1, ..idle }, Demand { in_flight: 3, ..idle }, IDLE] {
        assert_eq!(writes(queued(Rig::alone(false), Update::Start), busy), 3);
    }
    assert_eq!(writes(queued(Rig::shared(false), Update::Start), idle), 3);
    assert_eq!(writes(queued(Rig::alone(false), Update::Complete), idle), 3);
}

#[test]
fn an_unanswered_request_is_sent_again_until_the_seal() {
    let mut rig = Rig::shared(false);
    rig.complete(1).next(0, FULL);
    for (now, again, is_first) in [(5, 15, true), (20, 40, false)] {
        assert_eq!(rig.0.unanswered(ms(now)), is_first);
        assert_eq!(rig.complete(1).next(now, IDLE), Until(again));
        assert_eq!([(); 2].map(|()| rig.next(again, during(Stopping))), [AskAgain, Never]);
    }
    assert_eq!([14_999, 15_000].map(|now| rig.0.has_outlived_lease(ms(now))), [false, true]);
    rig.0.unanswered(ms(50));
    assert_eq!(rig.next(50, during(Sealed)), Close);
    assert!(!rig.0.is_closed() && rig.0.waiting_since() == Some(ms(50)));
    assert_eq!(rig.0.close().len(), 2);
    assert!(rig.0.is_closed() && rig.next(99_000, during(Sealed)) == Never);
}

#[test]
fn before_the_seal_a_write_is_refused_only_if_that_loses_nothing() {
    let retry = || Update::Retry { due_in: Duration::ZERO, cause: "".into() };
    let cases = || {
        [
            write(ADMIT, true),
            Outgoing {
                awaiter: Awaiter::Worker(crate::job::JobId { worker: 0, number: 0 }),
                ..write(Update::Start, false)
            },
            write(retry(), true),
            Outgoing { encoding: Encoding::Slow, ..write(retry(), true) },
            write(Update::Fail("".into()), true),
            write(retry(), false),
        ]
    };
    // How many are refused, set aside and owed.
    let remedy = |write, era| {
        let Rig(mut session, _) = Rig::alone(false);
        [session.keep_rejected(vec![write], era).len(), session.set_aside.len(), session.owed]
    };
    let (refused, aside, owed) = ([1, 0, 0], [0, 1, 0], [0, 0, 1]);
    assert_eq!(
        cases().map(|it| remedy(it, Stopping)),
        [refused, refused, refused, aside, aside, owed]
    );
    assert_eq!(cases().map(|it| remedy(it, Sealed)), [refused; 6]);
}

#[test]
fn a_rejection_stops_the_pool_only_if_it_withholds_items_that_no_other_would_run() {
    let stops = |mut rig: Rig, writes| {
        rig.0.notify();
        rig.complete(writes).next(0, IDLE);
        rig.0.rejection_stops_pool()
    };
    assert!(stops(Rig::alone(true), 0));
    assert!(!stops(Rig::alone(true), 1) && !stops(Rig::alone(false), 0));
    assert!(!stops(Rig::shared(true), 0), "a replica can ask again");
}

#[test]
fn a_rejected_read_is_tried_again_soon_and_then_seldom() {
    let mut rig = Rig::new(Some(90_000), Some(60_000), true);
    for (now, again) in
        [0, 10, 30, 70, 150, 310, 560, 810].into_iter().zip([10, 30, 70, 150, 310, 560, 810, 5000])
    {
        assert_eq!(rig.next(now, IDLE), Next::Ask(0, 0, 3));
        rig.reject(now, Running);
        assert_eq!(rig.next(now, IDLE), Until(again));
    }
    assert_eq!(rig.exchange(5000, IDLE, None), Next::Ask(0, 0, 3));
    assert_eq!(rig.next(5000, IDLE), Until(65_000));
}

#[test]
fn an_owed_write_goes_with_the_next_or_after_a_pause_that_a_stop_shortens() {
    let mut rig = Rig::alone(false);
    rig.complete(1).next(0, IDLE);
    assert!(rig.reject(0, Running));
    assert_eq!([Running, Stopping].map(|era| rig.next(1, during(era))), [Until(5000), Until(10)]);
    assert_eq!(rig.queue(1, &Update::Yield, false).next(1, FULL), Next::Ask(2, 0, 0));
    assert_eq!(rig.1[0].update, Update::Complete);
    assert!(!rig.reject(1, Running));
    assert_eq!(rig.next(21, during(Stopping)), Next::Ask(2, 0, 8));
    rig.reject(21, Stopping);
    assert_eq!(rig.exchange(21, during(Sealed), None), Next::Ask(2, 0, 8), "it has one last try");
    rig.complete(1).next(21, during(Sealed));
    assert!(rig.reject(21, Sealed), "the store had recovered");
    assert_eq!(rig.next(21, during(Sealed)), Close);
}

#[test]
fn writes_that_are_set_aside_go_in_parts_that_halve_and_grow_again() {
    let (mut rig, stopping) = (Rig::alone(false), during(Stopping));
    rig.queue(7, &Update::Complete, true).next(0, stopping);
    rig.reject(0, Stopping);
    for part in [7, 4, 2, 1] {
        assert_eq!(rig.next(10, stopping), Next::Ask(part, 0, 0));
        assert!(!rig.reject(10, Stopping));
    }
    assert_eq!(rig.next(10, stopping), Until(30));
    for part in [1, 2, 4] {
        assert_eq!(rig.exchange(30, stopping, None), Next::Ask(part, 0, 0));
    }
    assert_eq!((rig.next(30, stopping), rig.0.part), (Never, MOST));
}

#[test]
fn a_running_pool_pauses_only_for_a_write_that_fails_alone() {
    let mut rig = Rig::alone(false);
    rig.queue(2, &Update::Complete, true).next(0, IDLE);
    rig.reject(0, Running);
    assert_eq!(rig.next(0, IDLE), Until(5000));
    for (writes, then) in [(2, false), (1, true)] {
        assert_eq!(rig.next(5000, IDLE), Next::Ask(writes, 0, 0));
        rig.reject(5000, Running);
        assert_eq!(rig.0.plan(ms(5000), IDLE) == Plan::Wait(Deadline::at(ms(10_000))), then);
    }
}

#[test]
fn a_closed_pool_does_not_pause_between_the_halves_of_what_is_set_aside() {
    let mut rig = Rig::alone(false);
    rig.queue(4, &Update::Complete, true).next(0, IDLE);
    for (now, writes) in [(10, 4), (10, 2)] {
        rig.reject(0, Closing);
        assert_eq!(rig.next(now, during(Closing)), Next::Ask(writes, 0, 0));
    }
    rig.reject(10, Closing);
    assert_eq!(rig.next(0, during(Closing)), Next::Ask(1, 0, 0));
}

#[test]
fn queued_writes_and_those_set_aside_take_turns() {
    let mut rig = Rig::alone(false);
    rig.queue(4, &Update::Complete, true).next(0, FULL);
    rig.reject(0, Running);
    assert_eq!(rig.complete(1).next(5000, FULL), Next::Ask(4, 0, 0));
    rig.reject(5000, Running);
    assert_eq!(rig.exchange(5000, FULL, None), Next::Ask(1, 0, 0));
    assert_eq!(rig.complete(1).next(5000, FULL), Next::Ask(2, 0, 0));
}

#[test]
fn a_write_that_was_drafted_before_its_item_was_added_does_not_add_it_again() {
    let mut rig = Rig::alone(false);
    let other = ItemId { origin: 0, number: 1 };
    rig.queue(1, &Update::Complete, true).0.queue(Outgoing { id: other, ..write(ADMIT, true) });
    rig.0.confirm_added(ItemId::default());
    rig.next(0, IDLE);
    assert_eq!([rig.1[0].is_new, rig.1[1].is_new], [false, true]);
}

#[test]
fn a_queue_is_refilled_at_half_or_when_nothing_in_it_can_start() {
    let wants = |(free, ready)| Rig::alone(true).next(0, Demand { free, ready, ..IDLE }) != Never;
    assert_eq!([(3, 5), (4, 4), (1, 0), (0, 0)].map(wants), [false, true, true, false]);
}

#[test]
fn a_full_pool_hears_of_a_retry_that_is_due_or_of_news_and_then_waits_for_room() {
    let mut rig = Rig::alone(true);
    rig.exchange(0, IDLE, Some(Duration::from_millis(70)));
    assert_eq!((rig.next(0, FULL), rig.0.has_backlog()), (Until(70), false));
    assert_eq!(rig.exchange(70, FULL, None), Next::Ask(0, 0, 0));
    rig.0.notify();
    assert_eq!(rig.exchange(70, FULL, NOW), Next::Ask(0, 0, 0));
    assert_eq!((rig.next(70, FULL), rig.0.has_backlog()), (Never, true));
}

#[test]
fn a_store_with_no_lease_is_polled_only_until_a_stop() {
    let mut rig = Rig::new(None, Some(1000), false);
    assert_eq!(rig.next(0, IDLE), Until(1000));
    assert_eq!(rig.next(1000, IDLE), Next::Ask(0, 0, 8));
    assert!(!rig.0.has_outlived_lease(ms(99_000)));
    rig.0.answered((0, None), true, ms(1000));
    assert_eq!([Closing, Stopping].map(|era| rig.next(1000, during(era))), [Until(2000), Never]);
    assert_eq!(Rig::shared(false).next(0, during(Stopping)), Until(1000), "a lease needs renewing");
}

#[test]
fn a_replica_wants_only_what_its_workers_are_about_to_start() {
    let busy = Demand { ready: 1, in_flight: 1, ..IDLE };
    let quick = Demand { items_are_quick: true, ..busy };
    let demands = [IDLE, busy, quick, Demand { behind: 1, ..quick }, Demand { free: 2, ..IDLE }];
    let wanted = [3, 1, 4, 3, 2].map(|wanted| Next::Ask(0, 0, wanted));
    assert_eq!(demands.map(|demand| Rig::shared(true).next(0, demand)), wanted);
}

#[test]
fn a_replica_that_runs_its_own_items_takes_older_ones_in_turn() {
    let (mut rig, busy) = (Rig::shared(true), Demand { behind: 8, in_flight: 3, ready: 1, ..IDLE });
    assert_eq!(rig.next(0, busy), Until(1000));
    rig.0.note_overtaken();
    assert_eq!(rig.next(0, Demand { behind: 0, ..busy }), Until(1000));
    assert_eq!(rig.complete(1).exchange(0, Demand { free: 0, ..busy }, NOW), Next::Ask(1, 0, 0));
    assert_eq!(rig.exchange(0, busy, NOW), Next::Ask(0, 0, 2));
    assert_eq!(rig.next(0, busy), Until(1000));
}

#[test]
fn new_items_are_kept_only_while_no_older_ones_wait() {
    let sends =
        |rig: &mut Rig, count, demand| rig.queue(count, &ADMIT, true).exchange(0, demand, None);
    let mut rig = Rig::shared(true);
    assert_eq!(sends(&mut rig, 2, IDLE), Next::Ask(2, 0, 3));
    assert_eq!(sends(&mut rig, 2, IDLE), Next::Ask(2, 2, 1));
    assert_eq!(sends(&mut rig, 5, IDLE), Next::Ask(5, 3, 0));
    rig.0.notify();
    assert_eq!(sends(&mut rig, 2, IDLE), Next::Ask(2, 0, 3));
    let reading = Demand { unread: 1, ..IDLE };
    assert_eq!(sends(&mut Rig::alone(false), 2, reading), Next::Ask(2, 0, 8));
    assert_eq!(sends(&mut Rig::alone(false), 2, IDLE), Next::Ask(2, 2, 6));
}

#[test]
fn a_replica_acts_on_a_notification_when_it_has_room_even_if_it_came_during_a_request() {
    let mut rig = Rig::shared(false);
    rig.complete(1).next(0, IDLE);
    rig.0.notify();
    rig.0.answered((0, None), true, ms(0));
    assert_eq!(rig.next(0, FULL), Until(1000));
    assert_eq!(rig.exchange(0, IDLE, None), Next::Ask(0, 0, 3));
    assert_eq!(rig.next(0, IDLE), Until(1000));
}

#[test]
fn a_close_waits_for_all_that_the_store_may_offer_and_a_stop_only_for_what_is_ready() {
    // For a close, for a stop, and for a stop of a pool with lanes.
    let expects = |rig: &Rig| {
        [(Closing, false), (Stopping, false), (Stopping, true)]
            .map(|(era, has_lanes)| rig.0.expects_items(era, has_lanes, false))
    };
    let mut rig = Rig::alone(false);
    assert_eq!(expects(&rig), [false; 3]);
    rig.0.suspect_backlog();
    assert_eq!(expects(&rig), [true; 3]);
    rig.exchange(0, IDLE, Some(Duration::from_secs(9)));
    assert_eq!(expects(&rig), [true, false, false]);
    rig.exchange(9000, IDLE, None);
    assert_eq!(expects(rig.complete(1)), [true, false, true]);
    rig.next(9000, IDLE);
    assert_eq!(expects(&rig), [true, false, true]);
    rig.reject(9000, Running);
    assert_eq!(expects(&rig), [false, false, true]);
    assert!(rig.0.expects_items(Closing, true, false) && rig.0.expects_items(Closing, false, true));
    for second in 10..9 + u64::from(PATIENCE) {
        assert_eq!(rig.next(second * 1000, during(Closing)), Next::Ask(1, 0, 8));
        assert!(rig.0.expects_items(Closing, true, true));
        rig.reject(second * 1000, Closing);
    }
    assert!(
        !rig.0.expects_items(Closing, true, true),
        "a write that keeps failing is not waited for"
    );
    assert_eq!(rig.next(17_000, during(Closing)), Until(21_000));
}

#[test]
fn an_answer_from_before_the_close_does_not_end_the_drain() {
    let mut rig = Rig::shared(true);
    rig.next(0, IDLE);
    rig.0.suspect_backlog();
    rig.0.answered((0, None), true, ms(0));
    assert_eq!(rig.exchange(0, during(Closing), None), Next::Ask(0, 0, 3));
    assert!(!rig.0.has_backlog());
}
