//! Kills or stops the service, for a person to watch.
//!
//! `cargo xtask demo` builds the service and then runs this, as `demo kill|stop RUNTIME [REPORT]`.

#[cfg(unix)]
#[path = "../../tests/service/client.rs"]
mod client;
#[cfg(unix)]
mod kill;
#[cfg(unix)]
#[path = "../../tests/service/service.rs"]
mod service;
#[cfg(unix)]
mod stop;

#[cfg(unix)]
fn main() -> anyhow::Result<()> {
    use std::{env, io, path::Path};

    // Cargo puts examples one folder below the binaries.
    let binary = env::current_exe()?.with_file_name("../webhooks");
    let arguments = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["kill", runtime] => {
            kill::tell(service::Service::new(&binary, runtime, kill::FLAGS)?, &mut io::stdout())
        }
        ["stop", runtime] => stop::show(&binary, runtime, None),
        ["stop", runtime, report] => stop::show(&binary, runtime, Some(Path::new(report))),
        _ => anyhow::bail!("usage: demo kill RUNTIME, or demo stop RUNTIME [REPORT]"),
    }
}

#[cfg(not(unix))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the demo sends signals, so it needs Unix")
}
