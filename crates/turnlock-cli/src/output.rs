//! Writing to people and to pipes.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::exit::{self, Failure};

/// Writes to stdout. Styles are dropped in a pipe and under `NO_COLOR`.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    write(anstream::stdout().lock(), text)
}

/// Writes text as it is. If the reader has left, the program is to end quietly, and with success.
pub(crate) fn write(mut out: impl Write, text: &str) -> Result<(), Failure> {
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::quiet(0),
        _ => Failure::new(exit::OS_ERROR, format!("cannot write the output: {error}")),
    })
}

/// Whether stdout is a pipe that nobody reads any more.
pub(crate) fn is_closed() -> bool {
    let stdout = io::stdout();
    // With no events asked for, only errors and hang-ups are reported.
    poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], PollTimeout::ZERO) == Ok(1)
}

/// Writes a message to stderr, in one piece so that those of several processes do not mix.
pub(crate) fn say(message: impl Display) {
    let lines: Vec<_> = message.to_string().split('\n').map(printable).collect();
    let _ = io::stderr().write_all(format!("turnlock: {}\n", lines.join("\n")).as_bytes());
}

/// Whether a terminal would act on the character, or reorder a line because of it.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Somebody else's text, on one line and with its control characters spelt out.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// A misplaced argument, fit to be quoted back: it may be a URL with a password in it.
pub(crate) fn quotable(argument: &str) -> String {
    match argument.split_once(":/") {
        Some((scheme, _)) => printable(scheme) + "://...",
        None if argument.contains('@') || argument.to_lowercase().contains("password=") => "...".into(),
        None => printable(argument),
    }
}

/// A length of time for people: whole seconds, or milliseconds below one second.
pub(crate) fn rounded(time: Duration) -> String {
    let millis = Duration::from_millis(time.subsec_millis().into());
    let time =
        if time.as_secs() == 0 { millis } else { Duration::from_secs(time.as_secs_f64().round() as u64) };
    humantime::format_duration(time).to_string()
}
