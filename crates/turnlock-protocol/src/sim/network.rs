//! A network that loses, repeats, delays and reorders, and clocks that drift.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::{Answer, Batch, Notice};

/// Both the lease and the grace, in true microseconds.
pub(super) const LEASE: u64 = 400_000;

#[derive(Clone)]
pub(super) enum Message {
    Batch(Batch),
    Answer(Batch, Answer),
    Push(Notice),
}

#[derive(Clone)]
pub(super) struct Packet {
    pub(super) client: usize,
    pub(super) voter: usize,
    pub(super) message: Message,
}

/// A clock whose rate is within half a percent of the true one.
#[derive(Clone, Copy)]
pub(super) struct Drifting {
    offset: u64,
    per_mille: u64,
}

impl Drifting {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self { offset: rng.u64(1..1 << 30), per_mille: [995, 1000, 1005][rng.usize(..3)] }
    }

    pub(super) fn read(self, now: u64) -> u64 {
        self.offset + now * self.per_mille / 1000
    }

    /// The first true time at which it reads at least `reading`.
    pub(super) fn when(self, reading: u64) -> u64 {
        (reading.saturating_sub(self.offset) * 1000).div_ceil(self.per_mille)
    }
}

pub(super) struct Network {
    rng: Rng,
    in_flight: BTreeMap<(u64, u64), Packet>,
    sent: u64,
    /// Until when nothing passes, by client, voter and whether it goes to the voter.
    cuts: BTreeMap<(usize, usize, bool), u64>,
    /// The percentage of packets lost, of those repeated, and of those held up.
    pub(super) trouble: u8,
}

impl Network {
    pub(super) fn new(mut rng: Rng) -> Self {
        let trouble = [0, 2, 10, 25][rng.usize(..4)];
        Self { rng, in_flight: BTreeMap::new(), sent: 0, cuts: BTreeMap::new(), trouble }
    }

    pub(super) fn cut(&mut self, client: usize, voter: usize, until: u64) {
        let ways: &[bool] = [&[true][..], &[false], &[true, false]][self.rng.usize(..3)];
        self.cuts.extend(ways.iter().map(|&to_voter| ((client, voter, to_voter), until)));
    }

    pub(super) fn heal(&mut self) {
        self.cuts.clear();
        self.trouble = 0;
    }

    pub(super) fn send(&mut self, packet: Packet, now: u64) {
        let way = (packet.client, packet.voter, matches!(packet.message, Message::Batch(_)));
        if self.cuts.get(&way).is_some_and(|&until| now < until) || self.has_trouble() {
            return;
        }
        for _ in 0..1 + u8::from(self.has_trouble()) {
            let longest =
                if self.has_trouble() { [LEASE / 20, LEASE, 2 * LEASE][self.rng.usize(..3)] } else { 2_000 };
            let delay = self.rng.u64(50..longest);
            self.deliver_at(packet.clone(), now + delay);
        }
    }

    pub(super) fn deliver_at(&mut self, packet: Packet, at: u64) {
        self.sent += 1;
        self.in_flight.insert((at, self.sent), packet);
    }

    pub(super) fn next_arrival(&self) -> Option<u64> {
        self.in_flight.first_key_value().map(|(&(at, _), _)| at)
    }

    pub(super) fn receive(&mut self, now: u64) -> Option<Packet> {
        self.in_flight.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }

    fn has_trouble(&mut self) -> bool {
        self.rng.u8(..100) < self.trouble
    }
}
