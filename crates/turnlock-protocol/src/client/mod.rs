//! The client's decisions.
//!
//! A task's *request* waits in a *line* with the requests that want the same
//! thing. The line makes *claims*, each claim keeps a *tally* of its votes, and
//! a claim with a majority serves a *turn* of requests.
//!
//! Whoever drives a [`Client`] carries its batches, passes on what comes back,
//! calls [`Client::tick`] when it is due, and wakes what it is told to wake.
//! The times that it passes must never fall.

mod claim;
mod exchange;
mod gate;
mod line;
mod request;
mod roster;
mod tally;
#[cfg(test)]
mod tests;
mod timer;
mod turn;

use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;

use self::claim::LocalClaim;
use self::gate::Gate;
use self::line::{Line, LineId};
use self::request::Request;
pub use self::request::{Failure, Loss, Patience, RequestId};
pub use self::roster::{Health, Readiness, Roster};
use crate::ticket::LamportClock;
use crate::{ClientId, ClientTime, Name, Process, Settings, Stamp, Terms};

/// Everything that one client knows and wants.
#[derive(Debug)]
pub struct Client {
    id: ClientId,
    process: Arc<Process>,
    settings: Settings,
    clock: LamportClock,
    roster: Roster,
    last_request: RequestId,
    requests: HashMap<RequestId, Request>,
    lines: HashMap<LineId, Line>,
    /// The lines that further requests may join.
    open_lines: HashMap<(Name, Terms), LineId>,
    gates: HashMap<Name, Gate>,
    claims: HashMap<Stamp, LocalClaim>,
    /// For each voter, the claims that have something to tell it.
    unsent: Vec<VecDeque<Stamp>>,
    timers: BTreeSet<(ClientTime, Stamp)>,
    leaving: Leaving,
    woken: Vec<Waker>,
}

/// How many released claims are still queued somewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leaving {
    /// Those that a majority has yet to remove.
    pub blocking: usize,
    /// Those that any voter has yet to remove.
    pub lingering: usize,
}

impl Client {
    /// A client of `voters` voters, which it calls `0..voters`.
    pub fn new(id: ClientId, process: Process, settings: Settings, voters: usize) -> Self {
        Self {
            id,
            process: Arc::new(process),
            settings,
            clock: LamportClock::default(),
            roster: Roster::new(voters),
            last_request: RequestId::default(),
            requests: HashMap::default(),
            lines: HashMap::default(),
            open_lines: HashMap::default(),
            gates: HashMap::default(),
            claims: HashMap::default(),
            unsent: vec![VecDeque::new(); voters],
            timers: BTreeSet::new(),
            leaving: Leaving::default(),
            woken: Vec::new(),
        }
    }

    /// What is known of the voters.
    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// The releases that are under way.
    pub fn leaving(&self) -> Leaving {
        self.leaving
    }

    /// Whether there is no claim at all to look after.
    pub fn is_idle(&self) -> bool {
        self.claims.is_empty() && self.gates.is_empty()
    }

    /// The wakers of requests that have something new to say.
    pub fn woken(&mut self) -> impl Iterator<Item = Waker> {
        self.woken.drain(..)
    }
}

/// Removes an entry, and gives memory back once a burst is over.
fn remove_and_shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: &K) -> Option<V> {
    let value = map.remove(key);
    if map.capacity() > 1024 && map.len() < map.capacity() / 8 {
        map.shrink_to(map.len() * 2);
    }
    value
}
