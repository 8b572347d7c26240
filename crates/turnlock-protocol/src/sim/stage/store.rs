//! The real voter's rule, on clocks of its own, in a store that can forget.

use std::ops::Bound;

use fastrand::Rng;

use super::LEASE;
use super::network::{Drifting, Message, Packet};
use super::protocol::voter::{Listing, Now, Table};
use super::protocol::{Batch, VoterId, VoterTime, WallTime};

pub(crate) struct Store {
    pub(crate) table: Table,
    voter: usize,
    backup: Table,
    clock: Drifting,
    wall_offset: u64,
}

impl Store {
    /// Stores whose wall clocks are less than a grace apart.
    pub(crate) fn several(count: usize, rng: &mut Rng) -> Vec<Self> {
        let skew = [1, LEASE / 100, LEASE * 9 / 10][rng.usize(..3)];
        let new = |voter| {
            let table = Table::new(VoterId(rng.u64(..)));
            Self {
                backup: table.clone(),
                table,
                voter,
                clock: Drifting::new(rng),
                wall_offset: rng.u64(..skew),
            }
        };
        (0..count).map(new).collect()
    }

    pub(crate) fn now(&self, now: u64) -> Now {
        Now { time: VoterTime(self.clock.read(now)), wall: WallTime((1 << 50) + self.wall_offset + now) }
    }

    /// Applies a batch, and returns the answer and the pushes. A client's id is its index.
    pub(crate) fn serve<C>(
        &mut self,
        batch: Batch,
        call: C,
        now: u64,
    ) -> impl Iterator<Item = Packet<C>> + use<C> {
        let (answer, pushes) = self.table.apply(&batch, self.now(now));
        self.table.sweep(1, self.now(now));
        let (voter, answer) = (self.voter, (batch.client, Message::Answer(batch, call, answer)));
        let pushes = pushes.into_iter().map(|notice| (notice.ticket.client, Message::Push(notice)));
        [answer].into_iter().chain(pushes).map(move |(to, message)| Packet {
            client: to.0 as usize,
            voter,
            message,
        })
    }

    pub(crate) fn listings(&self, now: u64) -> impl Iterator<Item = Listing> {
        self.table.listings(Bound::Unbounded, self.now(now)).flat_map(|(_, listing)| listing)
    }

    pub(crate) fn restart_empty(&mut self, rng: &mut Rng) {
        self.table = Table::new(VoterId(rng.u64(..)));
    }

    pub(crate) fn back_up(&mut self) {
        self.backup = self.table.clone();
    }

    pub(crate) fn restore(&mut self, now: u64) {
        self.table = self.backup.clone();
        self.table.forget(self.now(now));
    }
}
