//! Checks the clock alone, with no heap. It prints a line for each case.

#![no_std]
#![no_main]

#[rtic::app(device = winddown_rtic_firmware::board, peripherals = false, dispatchers = [UART0])]
mod app {
    use defmt::{Display2Format, println};
    use winddown_conformance::clock::{CASES, Check};
    use winddown_rtic_firmware::board;
    use winddown_rtic_firmware::clock::Rtic;

    static CHECK: Check<Rtic> = Check::new(Rtic);

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(context: init::Context) -> (Shared, Local) {
        board::start_ticking(context.core.SYST);
        run_cases::spawn().unwrap();
        watch::spawn().unwrap();
        (Shared {}, Local {})
    }

    #[idle]
    fn idle(_: idle::Context) -> ! {
        board::idle()
    }

    #[task(priority = 1)]
    async fn run_cases(_: run_cases::Context) {
        for case in CASES {
            match CHECK.run(case).await {
                Ok(()) => println!("clock {=str} passed", case.name()),
                Err(fault) => {
                    println!("clock {=str} failed {}", case.name(), Display2Format(&fault))
                }
            }
        }
        board::power_off()
    }

    #[task(priority = 1)]
    async fn watch(_: watch::Context) {
        CHECK.watch().await
    }
}
