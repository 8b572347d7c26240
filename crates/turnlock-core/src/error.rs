//! The one error type.

use std::fmt;

/// What kind of thing went wrong. A busy `try_lock` is no error: it is `Ok(None)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Others had the lock for the whole timeout.
    TimedOut,
    /// The lock was lost while it was held.
    Lost,
    /// The store may have forgotten its locks, and grants none until its grace ends.
    Recovering,
    /// Too few voters answer.
    Unreachable,
    /// The store answers with an error: a wrong password, missing rights, no memory.
    Refused,
    /// A URL or an option is wrong, or differs from that of other clients.
    Misconfigured,
    /// An argument is outside the [`limits`](crate::limits).
    InvalidInput,
    /// [`Locks::close`](crate::Locks::close) was called.
    Closed,
}

/// An error, with a message that names the cause and never holds a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// This is what a `main` that returns the error prints, so it keeps the message readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

/// A duration as people write it, to the millisecond.
pub(crate) fn readable(duration: impl Into<std::time::Duration>) -> String {
    let duration = duration.into();
    let rounded = std::time::Duration::new(duration.as_secs(), duration.subsec_millis() * 1_000_000);
    humantime::format_duration(rounded).to_string().replace(' ', "")
}
