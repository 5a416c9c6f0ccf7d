//! The signals that a program may opt in to.

use alloc::vec::Vec;

/// A signal that a program may give a meaning to. All but SIGHUP are otherwise left alone.
///
/// Windows has none of them, so there asking for one does nothing.
///
/// # On Unix
///
/// `install` handles SIGTERM and SIGINT, even if the launcher left them blocked. Any other signal
/// but SIGHUP does what it would without winddown, and most kill the process with nothing recorded.
/// Give one to the builder's `stop_on` or `quiet_on` to change that. On Linux, SIGINT, SIGHUP and
/// SIGQUIT stay ignored if the launcher left them so, as `nohup` and a shell's background jobs do.
///
/// # SIGHUP
///
/// Closing the terminal sends SIGHUP, and many services also reload on it. The first row that
/// applies wins.
///
/// | the program | SIGHUP |
/// |---|---|
/// | was started with it ignored (Linux) | stays ignored |
/// | names it in `stop_on` or `quiet_on` | does that from `install` on, and a service's clean stop exits 0 |
/// | calls `reloads_on_hangup` | neither stops nor kills it, and its own handler hears the signal |
/// | ignores or handles it by the time that it calls `wait` or `finish` (Linux), or has it blocked in the thread that calls | is left to the program |
/// | does none of these | begins a stop from that call on, which exits 129 in place of 0 |
///
/// - Before `wait` or `finish`, SIGHUP still kills the process with nothing recorded. signal-hook
///   and tokio share one handler, so if winddown took the signal sooner, it could not see the
///   program take it too. If you accept work during a long setup, name it in `stop_on`.
/// - A handler that is added after that call hears the signal, and a stop begins too. Such a
///   program needs `reloads_on_hangup`.
/// - Only Linux, with `/proc` mounted, tells whether a signal is ignored or handled. Elsewhere
///   SIGHUP is a stop even under `nohup`, unless it is blocked or you call `reloads_on_hangup`.
/// - Once the terminal has closed, `println!` panics, which puts a handler's item in doubt. Use
///   `writeln!` and ignore its error.
///
/// # On Windows
///
/// | event | result |
/// |---|---|
/// | Ctrl-C, Ctrl-Break | A stop begins, and a second skips all waiting. A tool exits 130 or 131. |
/// | The console closes | A stop begins, with at most the 5 s that Windows gives by default. A tool exits 129. |
/// | A logoff, or the system's shutdown | The same, and a tool exits 143. Microsoft documents these as sent only to services, so do not count on them in a console. |
///
/// winddown takes these events through tokio's `signal` module, with no runtime. A program may also
/// use the ctrlc crate, but only the handler that was installed last hears an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// SIGHUP: the terminal has closed. By default it is a stop that exits 129.
    Hangup,
    /// SIGQUIT, which is Ctrl-\ at a terminal.
    Quit,
    /// SIGTSTP, which is Ctrl-Z at a terminal. It then no longer suspends the process.
    TerminalStop,
    /// SIGUSR1.
    User1,
    /// SIGUSR2.
    User2,
}

/// The signals that were asked for, by what they do.
#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) stop: Vec<Signal>,
    pub(crate) quiet: Vec<Signal>,
    #[cfg_attr(windows, allow(dead_code, reason = "there is no SIGHUP"))]
    pub(crate) reloads_on_hangup: bool,
}
