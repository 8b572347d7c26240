use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Error;

/// What a server has done, and what it has turned away, since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Connections that authenticated.
    pub connections: u64,
    /// Requests, each of which gets a reply.
    pub requests: u64,
    /// Pushes.
    pub pushes: u64,
    /// Packets and messages that could not be decoded, or were oversized.
    pub malformed: u64,
    /// Packets of another version.
    pub wrong_version: u64,
    /// Handshakes and questions with another secret.
    pub wrong_secret: u64,
    /// Packets that were altered, seen before, or of no present connection.
    pub replayed: u64,
    /// Connections that were closed or refused at a [limit](crate::limits).
    pub over_limit: u64,
    /// The sender of the last thing that was turned away.
    pub last_stranger: Option<SocketAddr>,
}

impl Counts {
    /// All that was turned away.
    pub fn rejected(&self) -> u64 {
        self.malformed + self.wrong_version + self.wrong_secret + self.replayed + self.over_limit
    }
}

/// A server's [`Counts`], as they change.
#[derive(Clone, Debug, Default)]
pub struct Counters(Arc<Mutex<Counts>>);

impl Counters {
    /// The counts so far.
    pub fn read(&self) -> Counts {
        *self.0.lock()
    }

    pub(crate) fn add(&self, count: fn(&mut Counts) -> &mut u64) {
        *count(&mut self.0.lock()) += 1;
    }

    /// Counts `error`, unless it is just a connection's end, or this end's own mistake.
    pub(crate) fn reject(&self, error: &Error, from: SocketAddr) {
        let counts = &mut *self.0.lock();
        *match error {
            Error::Malformed | Error::Oversized { .. } => &mut counts.malformed,
            Error::Version { .. } => &mut counts.wrong_version,
            Error::Secret => &mut counts.wrong_secret,
            Error::Forged => &mut counts.replayed,
            Error::Backlog | Error::Full => &mut counts.over_limit,
            Error::Io(_) | Error::Silent | Error::Closed => return,
            Error::Address | Error::Rendezvous | Error::NeedsSecret => return,
        } += 1;
        counts.last_stranger = Some(from);
    }
}
