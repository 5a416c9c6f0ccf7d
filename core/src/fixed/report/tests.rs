extern crate std;

use core::time::Duration;
use std::{format, string::String};

use super::Line;

fn written(write: impl FnOnce(&mut Line<'_, String>)) -> String {
    let mut text = String::new();
    write(&mut Line { out: &mut text, result: Ok(()) });
    text
}

#[test]
fn numbers_and_times_read_as_core_would_write_them() {
    for number in [0, 9, 10, 999, 1000, 37_460_000, 999_960_000, 86_400_000_000_000] {
        let expected = format!("{number} {:.1?}", Duration::from_nanos(number));
        assert_eq!(written(|line| _ = line.number(number).text(" ").time(number)), expected);
    }
    assert_eq!(written(|line| _ = line.number(u64::MAX)), "18446744073709551615");
}

#[test]
fn a_reason_cannot_break_the_line_or_steer_a_terminal() {
    assert_eq!(written(|line| _ = line.users_text("é\n\u{1b}[2J\u{9b}")), "é??[2J?");
}
