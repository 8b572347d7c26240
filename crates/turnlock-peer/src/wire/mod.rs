//! What clients and voters send each other. A change to any type here, or to one that it
//! contains, needs a new [`Protocol::VERSION`].

mod answer;
mod batch;
mod listing;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use turnlock_core::voter::protocol::{ClientId, Micros, Mode, Name, Terms, VoterId};
use turnlock_transport::Protocol;

pub(crate) use self::answer::{Answer, Notices};
pub(crate) use self::batch::Batch;
pub(crate) use self::listing::Listing;
use crate::Stats;

pub(crate) struct Wire;

impl Protocol for Wire {
    const VERSION: u8 = 1;
    type Request = Request;
    type Reply = Reply;
    type Push = Notices;
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// The first request of a connection, and only that.
    Hello(Hello),
    Exchange(Batch),
    Status(Name),
    List {
        prefix: String,
        cursor: Option<String>,
    },
    Stats,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub namespace: Arc<str>,
    pub client: ClientId,
    pub wants_pushes: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Welcome(Option<Seat>),
    Answer(Answer),
    Page { listings: Vec<Listing>, next: Option<String> },
    Stats(Box<Stats>),
    Refused(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Refusal {
    /// The request is out of turn, or outside the limits on names, leases and the like.
    Invalid,
    TooManyNamespaces,
    /// The voter at this address has the same number.
    Twin(SocketAddr),
    /// The voter hears no other, so it cannot know that its number is its own.
    Alone,
}

/// A discovered voter's place in its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub number: usize,
    pub voters: usize,
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "voter {} of {}", self.number, self.voters)
    }
}

/// "Who has this number?", or with none, "Who is there?" The answer is the address that the voter listens on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Question {
    pub number: Option<usize>,
    pub asker: Asker,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Asker {
    Client,
    /// A voter that has the number, and looks for others.
    Voter(VoterId),
    /// A voter that will take the number if nobody has it.
    Newcomer(VoterId),
}

/// [`Terms`] leaves out its empty fields, which only a self-describing format can read.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Terms")]
struct EveryTerm {
    mode: Mode,
    lease: Micros,
    cooldown: Option<Micros>,
    label: Option<Arc<str>>,
}
