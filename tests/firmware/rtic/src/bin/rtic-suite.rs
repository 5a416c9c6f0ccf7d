//! Both conformance suites. It prints a line for each case.

#![no_std]
#![no_main]

use core::time::Duration;

use defmt::{Display2Format, println};
use embedded_alloc::LlffHeap;
use winddown_conformance::{Case, Failure};
use winddown_core::{Clock, Deadline};
use winddown_rtic_firmware::clock::Rtic;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const PSRAM: usize = 0x2100_0000;
const PSRAM_BYTES: usize = 16 << 20;

#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();

async fn run_suite(pool: &str, cases: &[Case]) {
    for case in cases {
        if let Some(need) = case.needs().first() {
            println!("{=str} {=str} skipped {}", pool, case.name(), Display2Format(need));
            continue;
        }
        let verdict = Deadline::after(Rtic.now(), TIME_LIMIT).bound(&Rtic, case.run(Rtic)).await;
        match verdict.unwrap_or_else(|| Err(Failure::new("hung"))) {
            Ok(()) => println!("{=str} {=str} passed", pool, case.name()),
            Err(failure) => {
                println!("{=str} {=str} failed {}", pool, case.name(), Display2Format(&failure))
            }
        }
    }
}

#[rtic::app(device = winddown_rtic_firmware::board, peripherals = false, dispatchers = [UART0])]
mod app {
    use winddown_conformance::{CASES, fixed};
    use winddown_rtic_firmware::{board, runtime};

    use super::{HEAP, PSRAM, PSRAM_BYTES, run_suite};

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(context: init::Context) -> (Shared, Local) {
        // SAFETY: this runs once, and nothing else uses the PSRAM.
        unsafe { HEAP.init(PSRAM, PSRAM_BYTES) }
        board::start_ticking(context.core.SYST);
        run_cases::spawn().unwrap();
        run_spawned::spawn().unwrap();
        (Shared {}, Local {})
    }

    #[idle]
    fn idle(_: idle::Context) -> ! {
        board::idle()
    }

    #[task(priority = 1)]
    async fn run_cases(_: run_cases::Context) {
        run_suite("heap", CASES).await;
        run_suite("fixed", fixed::CASES).await;
        board::power_off()
    }

    #[task(priority = 1)]
    async fn run_spawned(_: run_spawned::Context) {
        runtime::run_spawned().await
    }
}
