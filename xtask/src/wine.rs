//! `cargo xtask deploy windows`: tests that are built for Windows, and run under Wine.
//!
//! On Debian it needs `wine`, `wine64` and `gcc-mingw-w64-x86-64-win32`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell;

const TARGET: &str = "x86_64-pc-windows-gnu";
const PACKAGES: [&str; 5] = [
    "winddown-journal",
    "winddown-process-tests",
    "winddown-smol",
    "winddown-std",
    "winddown-tokio",
];
const TESTS: [&str; 4] = ["--lib", "--test=conformance", "--test=journal", "--test=windows"];

/// The one function that Rust needs from `bcryptprimitives.dll`, which Wine 8 lacks.
const RANDOM_BYTES: &str = "
    #include <windows.h>
    #include <ntsecapi.h>
    __declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T length) {
        return RtlGenRandom(bytes, length);
    }
";

pub(crate) fn run() -> Result<()> {
    let version = Command::new("wine").arg("--version").output().context("could not start wine")?;
    let folder = shell::root().join("target/wine");
    let mut on_windows = cross_test()?;
    on_windows.args(PACKAGES.map(|name| format!("--package={name}"))).args(TESTS);
    on_windows.arg("--no-fail-fast").arg("--target-dir").arg(&folder);

    let wine = Wine::set_up(folder.join("prefix"))?;
    shell::run(wine.serve(&mut on_windows))?;
    // The tests of Ctrl-C run outside Wine, on a program that was built with those above.
    let mut ctrl_c = shell::cargo(["test", "--package=winddown-process-tests", "--test=process"]);
    ctrl_c.env("WINDDOWN_TEST_WINDOWS_FIXTURE", folder.join(TARGET).join("debug/fixture.exe"));
    shell::run(wine.serve(ctrl_c.args(["--", "--ignored", "wine::"])))?;
    println!("every test passed under {}", String::from_utf8_lossy(&version.stdout).trim());
    Ok(())
}

/// `cargo test` for Windows. If the first toolchain on `PATH` lacks the target, it builds `std`.
fn cross_test() -> Result<Command> {
    let sysroot = shell::output(Command::new("rustc").args(["--print", "sysroot"]))?;
    let libraries = Path::new(sysroot.trim_end()).join("lib/rustlib");
    let mut cargo = Command::new("cargo");
    cargo.current_dir(shell::root()).args(["test", "--target", TARGET]);
    cargo.env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", "wine");
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
    if !libraries.join(TARGET).is_dir() {
        ensure!(
            libraries.join("src/rust/library").is_dir(),
            "this toolchain cannot build for Windows: run `rustup target add {TARGET}`, \
             or put a toolchain with the rust-src component first on PATH"
        );
        cargo.env("RUSTC_BOOTSTRAP", "1").arg("-Zbuild-std=std,panic_unwind");
    }
    Ok(cargo)
}

/// An installation of our own, so that the user's is left alone.
struct Wine {
    prefix: PathBuf,
}

impl Wine {
    fn set_up(prefix: PathBuf) -> Result<Self> {
        fs::create_dir_all(&prefix)?;
        let wine = Self { prefix };
        shell::run(wine.serve(Command::new("wine").args(["wineboot", "--init"])))?;

        let library = wine.prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
        if !library.exists() {
            let source = wine.prefix.join("bcryptprimitives.c");
            fs::write(&source, RANDOM_BYTES)?;
            let mut compile = Command::new("x86_64-w64-mingw32-gcc");
            shell::run(compile.arg(source).args(["-shared", "-ladvapi32", "-o"]).arg(library))?;
        }
        Ok(wine)
    }

    /// Has any Wine that `command` starts use this installation.
    fn serve<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        // Wine would otherwise offer to download .NET and a browser, and open a debugger at a crash.
        command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=");
        command.env("WINEPREFIX", &self.prefix).env("WINEDEBUG", "-all")
    }
}

impl Drop for Wine {
    /// Ends this installation's server and services, which outlive their last program.
    fn drop(&mut self) {
        let _ = self.serve(Command::new("wineserver").arg("--kill")).status();
    }
}
