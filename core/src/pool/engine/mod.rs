//! The pool as one machine: it is told what happened, moves the items, and is asked what is due.
//! It owns no lock and no thread, and wakes nobody.
//!
//! A write that someone waits for lies beside the function that acts on its answer.
//!
//! | what | is in |
//! |---|---|
//! | its fields | [`state`] |
//! | an item's way in | [`admission`] |
//! | an attempt: its start, its end, and what its verdict calls for | [`attempt`] |
//! | requests to a store, and which function gets each answer | [`exchange`] |
//! | a store that fails or closes | [`outages`] |
//! | items that failed or are in doubt | [`unfinished`] |
//! | items that wait in the store, or go to the policy | [`leftovers`] |
//! | taking in what a store offers | `offers` |
//! | a handler's checkpoints | [`checkpoints`] |
//! | an attempt that runs out of time | `timeouts` |
//! | steps, settling a doubt, and asking after a key | [`doubt`] |
//! | what time does, from the close of admission to the end of the drain | [`drain`] |
//! | the driver's turns, and the seal | [`turns`] |
//! | pausing, resizing and closing | [`steering`] |
//! | who has something to do, from which the shell derives its wake-ups | [`needs`] |

mod admission;
mod attempt;
mod checkpoints;
#[cfg_attr(not(feature = "json"), path = "doubt/absent.rs")]
mod doubt;
mod drain;
mod exchange;
mod leftovers;
mod needs;
#[cfg(feature = "std")]
mod offers;
mod outages;
mod state;
mod steering;
#[cfg(feature = "std")]
mod timeouts;
mod turns;
mod unfinished;

pub(super) use admission::{Caller, Entered, Incoming};
pub(super) use attempt::Start;
pub(super) use needs::Standing;
#[cfg(feature = "std")]
pub(super) use offers::Reading;
pub(super) use state::{Destinations, Engine};
