//! A pool and its store, on a simulated chip and in virtual time.

mod bad_chips;
mod chip;
mod damage;
mod device;
mod format;
mod outages;
mod power_cuts;
mod reboots;
mod room;
mod stops;
mod time;
