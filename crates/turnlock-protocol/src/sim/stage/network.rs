//! A network that loses, repeats, delays and reorders, and clocks that drift.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::LEASE;
use super::protocol::{Answer, Batch, Notice};

/// `C` ties an answer to the call that waits for it.
#[derive(Clone)]
pub(crate) enum Message<C> {
    Batch(Batch, C),
    Answer(Batch, C, Answer),
    Push(Notice),
}

#[derive(Clone)]
pub(crate) struct Packet<C> {
    pub(crate) client: usize,
    pub(crate) voter: usize,
    pub(crate) message: Message<C>,
}

/// A clock whose rate is within half a percent of the true one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drifting {
    offset: u64,
    per_mille: u64,
}

impl Drifting {
    pub(crate) fn new(rng: &mut Rng) -> Self {
        Self { offset: rng.u64(1..1 << 30), per_mille: [995, 1000, 1005][rng.usize(..3)] }
    }

    pub(crate) fn read(self, now: u64) -> u64 {
        self.offset + now * self.per_mille / 1000
    }

    /// The first true time at which it reads at least `reading`.
    #[allow(dead_code, reason = "the engine's timers are tokio's")]
    pub(crate) fn when(self, reading: u64) -> u64 {
        (reading.saturating_sub(self.offset) * 1000).div_ceil(self.per_mille)
    }
}

pub(crate) struct Network<C> {
    rng: Rng,
    in_flight: BTreeMap<(u64, u64), Packet<C>>,
    sent: u64,
    /// Until when nothing passes, by client, voter and whether it goes to the voter.
    cuts: BTreeMap<(usize, usize, bool), u64>,
    /// The percentage of packets lost, of those repeated, and of those held up.
    pub(crate) trouble: u8,
    /// Every packet takes the same time, so none is overtaken.
    pub(crate) steady: bool,
}

impl<C: Clone> Network<C> {
    pub(crate) fn new(mut rng: Rng) -> Self {
        let trouble = [0, 2, 10, 25][rng.usize(..4)];
        Self { rng, in_flight: BTreeMap::new(), sent: 0, cuts: BTreeMap::new(), trouble, steady: false }
    }

    pub(crate) fn cut(&mut self, client: usize, voter: usize, until: u64) {
        let ways: &[bool] = [&[true][..], &[false], &[true, false]][self.rng.usize(..3)];
        self.cuts.extend(ways.iter().map(|&to_voter| ((client, voter, to_voter), until)));
    }

    pub(crate) fn heal(&mut self) {
        self.cuts.clear();
        self.trouble = 0;
    }

    pub(crate) fn send(&mut self, packet: Packet<C>, now: u64) {
        let way = (packet.client, packet.voter, matches!(packet.message, Message::Batch(..)));
        if self.cuts.get(&way).is_some_and(|&until| now < until) || self.has_trouble() {
            return;
        }
        for _ in 0..1 + u8::from(self.has_trouble()) {
            let longest =
                if self.has_trouble() { [LEASE / 20, LEASE, 2 * LEASE][self.rng.usize(..3)] } else { 2_000 };
            let delay = if self.steady { 1_000 } else { self.rng.u64(50..longest) };
            self.deliver_at(packet.clone(), now + delay);
        }
    }

    pub(crate) fn deliver_at(&mut self, packet: Packet<C>, at: u64) {
        self.sent += 1;
        self.in_flight.insert((at, self.sent), packet);
    }

    pub(crate) fn next_arrival(&self) -> Option<u64> {
        self.in_flight.first_key_value().map(|(&(at, _), _)| at)
    }

    pub(crate) fn receive(&mut self, now: u64) -> Option<Packet<C>> {
        self.in_flight.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }

    fn has_trouble(&mut self) -> bool {
        self.rng.u8(..100) < self.trouble
    }
}
