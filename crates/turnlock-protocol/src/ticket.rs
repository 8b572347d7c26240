//! Tickets, and the hybrid Lamport clock that issues them.

use serde::{Deserialize, Serialize};

use crate::{ClientTime, Micros, WallTime};

/// A client's random identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClientId(pub u64);

/// A logical timestamp, close to the voters' wall clocks. A client never repeats one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stamp(pub u64);

/// A claim's identity, and its place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    /// When the claim was made.
    pub stamp: Stamp,
    /// Who made it; this breaks ties.
    pub client: ClientId,
}

/// How long the highest reading stands against lower ones. Giving it up keeps
/// a fast local clock from running ever further ahead of the voters.
const READING_LIFE: Micros = Micros::millis(1000);

#[derive(Debug, Default)]
pub(crate) struct LamportClock {
    reading: WallTime,
    heard: ClientTime,
    latest: Stamp,
}

impl LamportClock {
    /// Takes in a voter's clock, and the highest stamp that it has seen.
    pub(crate) fn hear(&mut self, reading: WallTime, latest: Stamp, now: ClientTime) {
        if reading > self.estimate(now) || now.since(self.heard) > READING_LIFE {
            (self.reading, self.heard) = (reading, now);
        }
        self.latest = self.latest.max(latest);
    }

    pub(crate) fn issue(&mut self, now: ClientTime) -> Stamp {
        self.latest = Stamp(self.estimate(now).0.max(self.latest.0.saturating_add(1)));
        self.latest
    }

    fn estimate(&self, now: ClientTime) -> WallTime {
        self.reading + now.since(self.heard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_follow_the_highest_voter_clock() {
        let mut clock = LamportClock::default();
        clock.hear(WallTime(9_000), Stamp(0), ClientTime(100));
        clock.hear(WallTime(5_000), Stamp(0), ClientTime(110));
        assert_eq!(clock.issue(ClientTime(150)), Stamp(9_050));
        assert_eq!(clock.issue(ClientTime(150)), Stamp(9_051));
    }

    #[test]
    fn stamps_exceed_every_stamp_seen() {
        let mut clock = LamportClock::default();
        clock.hear(WallTime(9_000), Stamp(70_000), ClientTime(100));
        assert_eq!(clock.issue(ClientTime(101)), Stamp(70_001));
    }

    #[test]
    fn a_fast_local_clock_is_corrected() {
        let mut clock = LamportClock::default();
        clock.hear(WallTime(1_000), Stamp(0), ClientTime(0));
        clock.hear(WallTime(9_901_000), Stamp(0), ClientTime(10_000_000));
        assert_eq!(clock.issue(ClientTime(10_000_000)), Stamp(9_901_000));
    }
}
