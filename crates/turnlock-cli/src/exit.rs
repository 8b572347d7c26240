//! Exit statuses, most of them from sysexits.h, and the failures that lead to them.

use std::io;
use std::process::ExitCode;

use turnlock::ErrorKind;

use crate::output;

pub(crate) const BUSY: u8 = 1;
pub(crate) const USAGE: u8 = 64;
pub(crate) const UNAVAILABLE: u8 = 69;
pub(crate) const OS_ERROR: u8 = 71;
pub(crate) const LOST: u8 = 75;
pub(crate) const MISCONFIGURED: u8 = 78;
pub(crate) const CANNOT_EXECUTE: u8 = 126;
pub(crate) const NOT_FOUND: u8 = 127;

/// Why the program ends early.
#[derive(Debug)]
pub(crate) struct Failure {
    status: u8,
    message: Option<String>,
}

impl Failure {
    pub(crate) fn new(status: u8, message: impl Into<String>) -> Self {
        Self { status, message: Some(message.into()) }
    }

    /// An end about which there is nothing more to say.
    pub(crate) fn quiet(status: u8) -> Self {
        Self { status, message: None }
    }

    pub(crate) fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            output::say(message);
        }
        ExitCode::from(self.status)
    }
}

impl From<turnlock::Error> for Failure {
    fn from(error: turnlock::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::TimedOut => BUSY,
            ErrorKind::InvalidInput => USAGE,
            ErrorKind::Lost => LOST,
            ErrorKind::Misconfigured => MISCONFIGURED,
            _ => UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(OS_ERROR, format!("the operating system refused a request: {error}"))
    }
}

impl From<nix::Error> for Failure {
    fn from(error: nix::Error) -> Self {
        io::Error::from(error).into()
    }
}
