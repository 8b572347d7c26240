//! What a link last saw of the database. Any of it may be out of date.

use std::time::Instant;

use foldhash::HashMap;
use turnlock_core::voter::protocol::voter::{Queue, Queued};
use turnlock_core::voter::protocol::{ClientId, Name};

use super::clock::Clock;
use super::rows::Head;
use super::{Row, Snapshot};

/// Enough for the largest `lock_all`. Past it, a read before each write is a better bargain than the memory.
const MOST_ROWS: usize = 12_000;

/// Room for this many rows is not worth giving back.
const FEW_ROWS: usize = 2048;

pub(super) struct Known {
    pub client: ClientId,
    pub clock: Clock,
    pub head: Option<Head>,
    pub rows: HashMap<Name, Row>,
    /// The names that this client expects news of, and since when.
    pub waiting: HashMap<Name, Instant>,
}

impl Known {
    pub(super) fn new(client: ClientId, clock: Clock) -> Self {
        Self { client, clock, head: None, rows: HashMap::default(), waiting: HashMap::default() }
    }

    /// Takes in a read of `names`.
    pub(super) fn learn(&mut self, names: &[Name], snapshot: Snapshot) {
        if self.head.as_ref().map(|head| head.era) != snapshot.head.as_ref().map(|head| head.era) {
            self.rows.clear();
        }
        self.head = snapshot.head;
        for name in names {
            if snapshot.rows.binary_search_by(|(found, _)| found.cmp(name)).is_err() {
                self.rows.remove(name);
                self.waiting.remove(name);
            }
        }
        for (name, row) in snapshot.rows {
            self.keep(name, row);
        }
    }

    pub(super) fn keep(&mut self, name: Name, row: Row) {
        if !self.expects_news(&row.queue) {
            self.waiting.remove(&name);
        } else if !self.waiting.contains_key(&name) {
            self.waiting.insert(name.clone(), Instant::now());
        }
        self.rows.insert(name, row);
    }

    /// The fewest claims that are ahead of one of this client's, on any of `names`.
    pub(super) fn least_ahead(&self, names: &[Name]) -> u32 {
        let place = |row: &Row| row.queue.claims.iter().position(|claim| claim.ticket.client == self.client);
        names.iter().filter_map(|name| place(self.rows.get(name)?)).min().unwrap_or(0) as u32
    }

    pub(super) fn trim(&mut self) {
        if self.rows.len() > MOST_ROWS {
            self.rows.clear();
        }
    }

    /// Gives back the memory of a burst that is over.
    pub(super) fn shrink(&mut self) {
        if self.rows.capacity() > FEW_ROWS {
            let now = self.clock.now().time;
            self.rows.retain(|_, row| row.queue.lasts_until() > now);
            self.rows.shrink_to_fit();
            self.waiting.shrink_to_fit();
        }
    }

    fn expects_news(&self, queue: &Queue) -> bool {
        let Some(Head { marker, .. }) = &self.head else { return false };
        // Among several voters, a claim that has not entered may be asked to yield.
        let open = |claim: &Queued| {
            claim.vote.is_none_or(|vote| marker.settings.voters != 0 && !claim.entered && !vote.asked)
        };
        let mut ours = queue.claims.iter().filter(|claim| claim.ticket.client == self.client);
        queue.epoch == marker.epoch
            && ours.any(|claim| !claim.revoked && open(claim) && claim.expires() > self.clock.now().time)
    }
}
