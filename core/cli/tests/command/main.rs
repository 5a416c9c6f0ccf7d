//! The real binary, on real stores and real programs.
//!
//! The tests on PostgreSQL are ignored. `cargo xtask services postgres` starts a server, names it
//! in `WINDDOWN_TEST_POSTGRES`, and runs them.

#![cfg(unix)]

macro_rules! on_both_stores {
    ($($test:ident,)*) => {
        mod on_a_journal {
            $(#[test] fn $test() { super::$test(super::Store::journal()) })*
        }
        mod on_postgres {
            $(
                #[test]
                #[ignore = "`cargo xtask services postgres` starts a server and runs it"]
                fn $test() { super::$test(super::Store::postgres()) }
            )*
        }
    };
}

mod bad_input;
mod check;
mod interruption;
mod journals;
mod permissions;
mod steps;
mod stores;
mod support;
