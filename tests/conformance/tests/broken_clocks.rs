//! The check of a clock can fail: each flaw is caught by a named case, and no case hangs on it.
//!
//! The board is simulated, so its time passes only as its executor turns.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use winddown_conformance::clock::{CASES, Case, Check, Fault};
use winddown_core::{Clock, Instant};

const MILLI: u64 = 1_000_000;
const NANOS_PER_TURN: u64 = MILLI / 5;
const TIMERS: usize = 64;
/// Well past both of the check's own limits.
const MOST_TURNS: u32 = 3_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Quirk {
    None,
    KeepsItsFirstWaker,
    IsPendingOnceWhenDue,
    TicksOnceASecond,
    NeverStarted,
    WrapsAfterTenMillis,
    RoundsDown,
    CountsPollsAsTicks,
    NeverWakes,
    NeverEnds,
    MissesThePast,
    MillisIn32Bits,
    HasOneAlarm,
    DropCancelsAll,
    LeaksTimers,
    Blocks,
}

#[derive(Clone)]
struct Board {
    quirk: Quirk,
    nanos: Rc<Cell<u64>>,
    timers: Rc<RefCell<Vec<Timer>>>,
}

struct Timer {
    owner: Rc<()>,
    due: u64,
    waker: Waker,
}

impl Board {
    fn turn(&self) {
        self.nanos.update(|nanos| nanos + NANOS_PER_TURN);
        let (mut timers, now) = (self.timers.borrow_mut(), self.now().as_nanos());
        timers.extract_if(.., |timer| timer.due <= now).for_each(|timer| timer.waker.wake());
    }
}

impl Clock for Board {
    type Sleep = Sleep;

    fn now(&self) -> Instant {
        let nanos = self.nanos.get();
        Instant::from_nanos(match self.quirk {
            Quirk::NeverStarted => 0,
            Quirk::TicksOnceASecond => nanos - nanos % (1000 * MILLI),
            Quirk::WrapsAfterTenMillis => nanos % (10 * MILLI),
            _ => nanos,
        })
    }

    fn sleep_until(&self, instant: Instant) -> Sleep {
        let nanos = instant.as_nanos();
        let due = match self.quirk {
            Quirk::RoundsDown => nanos - nanos % MILLI,
            Quirk::MillisIn32Bits => u64::from(nanos.div_ceil(MILLI) as u32) * MILLI,
            Quirk::MissesThePast if instant <= self.now() => u64::MAX,
            _ => nanos,
        };
        Sleep { board: self.clone(), id: Rc::new(()), due, polls: 0 }
    }
}

struct Sleep {
    board: Board,
    id: Rc<()>,
    due: u64,
    polls: u32,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.polls += 1;
        let (board, is_first) = (&self.board, self.polls == 1);
        let mut timers = board.timers.borrow_mut();
        match board.quirk {
            Quirk::Blocks => {
                assert!(self.due < board.nanos.get() + 60_000 * MILLI, "it would block for long");
                board.nanos.update(|nanos| nanos.max(self.due));
                return Poll::Ready(());
            }
            Quirk::CountsPollsAsTicks if self.polls > 20 => return Poll::Ready(()),
            Quirk::NeverEnds => {}
            Quirk::IsPendingOnceWhenDue if is_first => {}
            _ if board.now().as_nanos() >= self.due => return Poll::Ready(()),
            _ if timers.len() == TIMERS => return Poll::Ready(()),
            Quirk::NeverWakes => return Poll::Pending,
            Quirk::KeepsItsFirstWaker if !is_first => return Poll::Pending,
            Quirk::HasOneAlarm => timers.clear(),
            _ => {}
        }
        timers.retain(|timer| !Rc::ptr_eq(&timer.owner, &self.id));
        timers.push(Timer { owner: self.id.clone(), due: self.due, waker: cx.waker().clone() });
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.board.timers.borrow_mut().retain(|timer| match self.board.quirk {
            Quirk::LeaksTimers => true,
            Quirk::DropCancelsAll => false,
            _ => !Rc::ptr_eq(&timer.owner, &self.id),
        });
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Runs two tasks until the first ends. Each is polled only once it has been woken.
fn execute<T>(board: &Board, first: impl Future<Output = T>, second: impl Future) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    let flags = [(); 2].map(|()| Arc::new(Woken(true.into())));
    let wakers = flags.clone().map(Waker::from);
    for _ in 0..MOST_TURNS {
        if flags[0].0.swap(false, Relaxed)
            && let Poll::Ready(output) = first.as_mut().poll(&mut Context::from_waker(&wakers[0]))
        {
            return output;
        }
        if flags[1].0.swap(false, Relaxed) {
            _ = second.as_mut().poll(&mut Context::from_waker(&wakers[1]));
        }
        board.turn();
    }
    panic!("the check hung");
}

fn boot(quirk: Quirk) -> (Board, Check<Board>) {
    let board = Board { quirk, nanos: Rc::default(), timers: Rc::default() };
    (board.clone(), Check::new(board))
}

/// Runs every case on one board, and gives each that failed.
fn failures(quirk: Quirk) -> Vec<(&'static str, Fault)> {
    let (board, check) = boot(quirk);
    let run = |case: &Case| execute(&board, check.run(case), check.watch());
    CASES.iter().filter_map(|case| Some((case.name(), run(case).err()?))).collect()
}

#[test]
fn sound_clocks_pass() {
    use Quirk::*;
    for quirk in [None, KeepsItsFirstWaker, IsPendingOnceWhenDue, TicksOnceASecond] {
        assert_eq!(failures(quirk), []);
    }
}

/// A test for each flaw, with the first case that fails on it and what that says.
macro_rules! caught {
    ($($test:ident: $quirk:ident, $case:ident, $message:literal;)*) => {$(
        #[test]
        fn $test() {
            let (case, fault) = failures(Quirk::$quirk)[0];
            assert_eq!(case, stringify!($case), "{fault}");
            assert!(fault.to_string().contains($message), "{fault}");
        }
    )*};
}

caught! {
    a_timer_that_was_never_started: NeverStarted, the_clock_never_goes_backwards, "stood still";
    a_counter_that_wraps: WrapsAfterTenMillis, a_sleep_never_ends_early, "went back by 9.8ms";
    a_sleep_that_rounds_down: RoundsDown, a_sleep_never_ends_early, "early";
    a_sleep_that_counts_polls: CountsPollsAsTicks, polling_a_sleep_does_not_hasten_it, "early";
    a_sleep_that_never_wakes: NeverWakes, the_clock_never_goes_backwards, "or wake its task";
    a_sleep_that_never_ends: NeverEnds, the_clock_never_goes_backwards, "did not end";
    an_alarm_that_misses_the_past: MissesThePast, a_sleep_into_the_past_ends, "did not end";
    ticks_in_32_bits: MillisIn32Bits, a_very_long_sleep_does_not_overflow, "4294967.296s ended";
    one_alarm_for_all_tasks: HasOneAlarm, another_task_can_sleep_meanwhile, "or wake its task";
    a_drop_that_cancels_all: DropCancelsAll, dropping_one_sleep_leaves_the_others, "or wake";
    timers_that_leak: LeaksTimers, a_dropped_sleep_frees_its_timer, "were dropped";
    a_sleep_that_blocks: Blocks, the_clock_never_goes_backwards, "blocked";
}

#[test]
fn a_case_that_nothing_watches_is_refused() {
    let (board, check) = boot(Quirk::NeverWakes);
    assert_eq!(execute(&board, check.run(&CASES[0]), pending::<()>()), Err(Fault::Unwatched));
}

/// The watcher's polls would stand in for the wake-ups that this clock never sends.
#[test]
fn a_case_that_its_own_task_watches_is_refused() {
    let (board, check) = boot(Quirk::NeverWakes);
    let (mut run, mut watch) = (pin!(check.run(&CASES[0])), pin!(check.watch()));
    let both = poll_fn(|cx| {
        _ = watch.as_mut().poll(cx);
        run.as_mut().poll(cx)
    });
    assert_eq!(execute(&board, both, pending::<()>()), Err(Fault::Unwatched));
}
