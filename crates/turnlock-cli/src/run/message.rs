//! What turnlock and its watchdog tell each other, over a pipe each way.
//!
//! Both are the same program image, and a frame is small enough to be written in one piece.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::deadline::Deadline;

pub(super) type Frame = [[u8; 8]; 3];

/// From turnlock to the watchdog.
#[derive(Clone, Copy, Debug)]
pub(super) enum Order {
    /// Replaces the last deadline.
    Extend(Deadline),
    /// Lets the command run. A deadline comes first.
    Start { token: u64 },
    /// Passes a signal on, unless it went to a process group that the command is in.
    Forward { signal: Signal, went_to_group: bool },
    /// Ends the tree, as closing the pipe does.
    End,
}

/// From the watchdog to turnlock.
#[derive(Clone, Copy, Debug)]
pub(super) enum Report {
    /// The command was stopped by a signal.
    Suspended { command: Pid, signal: i32 },
    /// The command ended while the lock was held.
    Finished(ExitStatus),
    /// The watchdog ended the tree, and nothing of it is left.
    Ended,
}

impl Order {
    pub(super) fn send(self, pipe: impl Write) -> io::Result<()> {
        let words = match self {
            Self::Extend(Deadline { term, kill }) => [0, term.as_micros() as u64, kill.as_micros() as u64],
            Self::Start { token } => [1, token, 0],
            Self::Forward { signal, went_to_group } => [2, signal as u64, went_to_group.into()],
            Self::End => [3, 0, 0],
        };
        send(pipe, words)
    }

    pub(super) fn decode(frame: Frame) -> io::Result<Self> {
        Ok(match frame.map(u64::from_ne_bytes) {
            [0, term, kill] => Self::Extend(Deadline {
                term: Duration::from_micros(term),
                kill: Duration::from_micros(kill),
            }),
            [1, token, _] => Self::Start { token },
            [2, signal, group] => {
                Self::Forward { signal: (signal as i32).try_into()?, went_to_group: group != 0 }
            }
            _ => Self::End,
        })
    }
}

impl Report {
    pub(super) fn send(self, pipe: impl Write) -> io::Result<()> {
        let words = match self {
            Self::Suspended { command, signal } => [0, command.as_raw() as u64, signal as u64],
            Self::Finished(status) => [1, status.into_raw() as u64, 0],
            Self::Ended => [2, 0, 0],
        };
        send(pipe, words)
    }

    pub(super) fn decode(frame: Frame) -> Self {
        match frame.map(|word| u64::from_ne_bytes(word) as i32) {
            [0, command, signal] => Self::Suspended { command: Pid::from_raw(command), signal },
            [1, status, _] => Self::Finished(ExitStatus::from_raw(status)),
            _ => Self::Ended,
        }
    }
}

fn send(mut pipe: impl Write, words: [u64; 3]) -> io::Result<()> {
    pipe.write_all(words.map(u64::to_ne_bytes).as_flattened())
}
