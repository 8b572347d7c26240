//! A whole voter, in memory.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Listing, Marker, Now, Outbox, Queue};
use crate::{Answer, Batch, Name, Notice, VoterId};

/// One namespace of a voter that keeps its state in memory.
#[derive(Clone, Debug)]
pub struct Table {
    id: VoterId,
    marker: Option<Marker>,
    queues: BTreeMap<Name, Queue>,
    swept_to: Name,
}

impl Table {
    /// A voter that has not been used yet.
    pub fn new(id: VoterId) -> Self {
        Self { id, marker: None, queues: BTreeMap::new(), swept_to: Name::default() }
    }

    /// Applies a batch. Returns the answer, and the notices to push to other clients.
    pub fn apply(&mut self, batch: &Batch, now: Now) -> (Answer, Vec<Notice>) {
        let marker = self.marker.get_or_insert_with(|| Marker::first_use(self.id, batch.settings, now));
        if let Err(mismatch) = marker.admit(batch, now) {
            return (mismatch, Vec::new());
        }
        let mut out = Outbox::new(batch.client);
        for entries in batch.by_name() {
            let name = &entries[0].name;
            let queue = self.queues.entry(name.clone()).or_insert_with(|| Queue::new(marker));
            queue.apply(entries, batch, marker, now, &mut out);
            if marker.retire(queue, now) {
                self.queues.remove(name);
            }
        }
        (marker.answer(out.answers, now), out.pushes)
    }

    /// Looks at the next `count` names, and deletes those whose claims and cooldown have all ended.
    pub fn sweep(&mut self, count: usize, now: Now) {
        let Some(marker) = &mut self.marker else { return };
        let after = std::mem::take(&mut self.swept_to);
        let mut dead = Vec::new();
        let next = self.queues.range_mut((Bound::Excluded(after), Bound::Unbounded));
        for (seen, (name, queue)) in (1..=count).zip(next) {
            let over = queue.epoch != marker.epoch || queue.lasts_until() <= now.time;
            if over && marker.retire(queue, now) {
                dead.push(name.clone());
            }
            if seen == count {
                self.swept_to = name.clone();
            }
        }
        for name in dead {
            self.queues.remove(&name);
        }
    }

    /// How many names it keeps.
    pub fn names(&self) -> usize {
        self.queues.len()
    }

    /// Starts a grace, as after going back to an old copy of the state.
    pub fn forget(&mut self, now: Now) {
        if let Some(marker) = &mut self.marker {
            marker.forget(now);
        }
    }

    /// The names from `start` on, in order, each with what is live in it.
    pub fn listings(&self, start: Bound<&str>, now: Now) -> impl Iterator<Item = (&Name, Option<Listing>)> {
        self.queues.range::<str, _>((start, Bound::Unbounded)).map(move |(name, queue)| {
            let listing = |marker| queue.clone().into_listing(name.clone(), marker, now);
            (name, self.marker.as_ref().and_then(listing))
        })
    }
}
