//! Real children, stopped by real signals, on each runtime.
//!
//! No test measures time. One that claims a prompt stop gives the fixture minutes and kills it
//! after seconds. One that claims a timely stop kills it at the end of its own grace period.

#![cfg(unix)]

mod children;
mod defaults;
mod exit_codes;
mod harness;
mod hostile_code;
#[cfg(target_os = "linux")]
mod linux;
mod metrics;
mod outputs;
#[cfg(target_os = "linux")]
mod platforms;
mod reports;
mod signals;
mod support;
mod terminal;
mod tools;
mod wine;
