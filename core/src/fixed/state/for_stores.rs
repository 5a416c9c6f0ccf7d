//! What only a pool with a store asks of its state. Its driver hands each item to a worker, so a
//! seat holds a waker and never a ticket.

use core::task::Waker;

use super::{Patience, Seat, State, Worker};
use crate::fixed::run::Run;
use crate::pure::lifecycle::Action;
use crate::pure::pool::stage::{Admission, Room};
use crate::pure::time::Instant;

impl State {
    pub(crate) fn run(&mut self) -> Option<&mut Run> {
        self.current.run()
    }

    pub(crate) fn admit_for_store(
        &mut self,
        room: Room,
        patience: Patience,
        now: Instant,
    ) -> Admission {
        let admission = self.count_admission(room, patience, now);
        if admission == Admission::Accept {
            self.wakers.wake_driver();
        }
        admission
    }

    pub(crate) fn park_worker(&mut self, seat: &mut usize, waker: &Waker) {
        self.find_seat(seat);
        if let Some(seat) = self.seats.get_mut(*seat) {
            *seat = Seat { waker: Some(waker.clone()), worker: Worker::Idle };
        }
    }

    /// One turn of the driver. `Finish` means that the run is sealed.
    pub(crate) fn turn_for_store(&mut self, is_storing: bool, now: Instant) -> Action {
        let Some(run) = self.current.run().filter(|run| !run.is_sealed()) else {
            return Action::Finish;
        };
        let action = run.step(|_| is_storing, now);
        if let Action::Enter(_) = action {
            self.wakers.wake_waiters();
        }
        action
    }
}
