//! What an exit status says of how a child ended.

use std::process::ExitStatus;

/// Whether it was ended from outside, or crashed, and so had no say in how much it had done.
#[cfg(unix)]
pub(super) fn was_cut_off(status: ExitStatus) -> bool {
    // A shell passes on the death of its program as 128 and the signal's number.
    matches!(status.code(), None | Some(129..=192))
}

/// Whether it is what programs give after a request to stop.
#[cfg(unix)]
pub(super) fn suggests_a_stop(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;

    const SIGTERM: i32 = nix::libc::SIGTERM;
    // ffmpeg and ssh give 255.
    status.signal() == Some(SIGTERM) || [Some(128 + SIGTERM), Some(255)].contains(&status.code())
}

/// These are the codes of the exceptions that end a process.
#[cfg(windows)]
pub(super) fn was_cut_off(status: ExitStatus) -> bool {
    matches!(status.code().map(i32::cast_unsigned), Some(0xC000_0000..=0xCFFF_FFFF))
}

#[cfg(windows)]
pub(super) fn suggests_a_stop(status: ExitStatus) -> bool {
    /// Ctrl-Break and the closing of the console give it too.
    const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;
    status.code() == Some(STATUS_CONTROL_C_EXIT.cast_signed())
}
