//! Graceful shutdown for Embassy that accounts for every accepted item.
//!
//! Firmware stops before deep sleep, an update or a brown-out. A pool then refuses new items, works
//! through its queue while there is time, gives the rest to your storage, and reports what became
//! of each. This one lives in a `static`, and needs no allocator:
//!
//! ```
//! use core::time::Duration;
//!
//! use embassy_futures::{join::join, select::{Either, select}};
//! use embassy_time::Timer;
//! use winddown_embassy::EmbassyClock;
//! use winddown_embassy::fixed::{Budget, Policy, Pool, Settings, Status};
//!
//! /// Room for 32 samples and 2 workers.
//! static SAMPLES: Pool<u16, 32, 2> = Pool::new(EmbassyClock);
//! const SETTINGS: Settings<u16> = Settings::new(Budget::new(Duration::from_secs(30)));
//!
//! #[embassy_executor::main]
//! async fn main(_spawner: embassy_executor::Spawner) {
//!     let transmit = async |_sample: &u16| Timer::after_millis(2).await;
//!     let workers = join(SAMPLES.work(transmit), SAMPLES.work(transmit));
//!     let run = SAMPLES.run(&SETTINGS, Policy::drain().then_abandon("they are taken again"));
//!
//!     // An interrupt handler may make both of these calls.
//!     (0..10).for_each(|sample| SAMPLES.try_send(sample).unwrap());
//!     SAMPLES.trigger("going to sleep");
//!
//!     let Either::First(report) = select(run, workers).await;
//!     assert_eq!((report.status, report.ledger.completed), (Status::Clean, 10));
//! #   std::process::exit(0)
//! }
//! ```
//!
//! | feature | gives |
//! |---|---|
//! | none | [`fixed::Pool`], whose capacity and workers are set at compile time |
//! | `flash` | also `flash::FlashStore`, which carries the items of a [`fixed::StoredPool`] through a reboot |
//! | `alloc` | also `Shutdown`, and with it the pool that servers use, sources, tasks and hooks |
//! | `portable-atomic` | `alloc`, on a processor with no compare-and-swap |
//! | `defmt` | `Format` for reports and errors, and a log |
//!
//! The firmware must link an `embassy-time` driver and a `critical-section` implementation.

#![no_std]
#![forbid(unsafe_code)]

mod clock;
#[cfg(feature = "alloc")]
mod runtime;

pub use clock::EmbassyClock;
#[cfg(feature = "alloc")]
pub use {
    runtime::{Builder, Embassy, Shutdown, Slot},
    winddown_core::{async_api::*, common_api::*},
};

/// The pool that lives in a `static` and needs no allocator.
pub mod fixed {
    pub use winddown_core::fixed::*;

    /// A queue of `CAPACITY` items with room for `WORKERS` workers, on Embassy's clock.
    ///
    /// Its methods are those of [`winddown_core::fixed::Pool`].
    pub type Pool<T, const CAPACITY: usize, const WORKERS: usize> =
        winddown_core::fixed::Pool<T, crate::EmbassyClock, CAPACITY, WORKERS>;

    /// A pool whose queue is in a store, on Embassy's clock. `CAPACITY` items can wait to be stored.
    ///
    /// Its methods are those of [`winddown_core::fixed::StoredPool`].
    pub type StoredPool<T, const CAPACITY: usize, const WORKERS: usize> =
        winddown_core::fixed::StoredPool<T, crate::EmbassyClock, CAPACITY, WORKERS>;
}

#[cfg(feature = "flash")]
pub use winddown_flash as flash;

#[cfg(all(doctest, feature = "alloc", feature = "flash"))]
#[doc = concat!(include_str!("../../docs/porting.md"), include_str!("../../docs/embedded.md"))]
struct Pages;
