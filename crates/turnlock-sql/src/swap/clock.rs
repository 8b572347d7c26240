//! The time at which a client runs the rule for a database.
//!
//! The client cannot read a server's clock at the moment of its write, so it names a [`Window`],
//! and the server refuses the write unless its clock is inside. Whatever ends is judged at the
//! window's start, and whatever begins is dated at its end. A wrong estimate costs a round trip,
//! and a right one errs only towards longer leases.

use std::time::Instant;

use turnlock_core::voter::host_now;
use turnlock_core::voter::protocol::voter::Now;
use turnlock_core::voter::protocol::{Micros, VoterTime, WallTime};

use super::rows::{int, uint};

/// Covers the jitter of a nearby server.
const LEAST_SLACK: Micros = Micros::millis(25);

/// The most that a first attempt adds to a lease, however slow the last one was.
const USUAL_SLACK: Micros = Micros::millis(400);

/// The estimate runs slow by one part in this many, which is more than ordinary clocks differ by.
const DRIFT: u64 = 4000;

/// A span of the voter's clock.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(super) start: Now,
    pub(super) slack: Micros,
}

impl Window {
    pub(super) fn end(self) -> Now {
        Now { time: self.start.time + self.slack, wall: self.start.wall + self.slack }
    }

    pub(crate) fn bounds(self) -> (i64, i64) {
        (int(self.start.time.0), int(self.end().time.0))
    }
}

pub(super) enum Clock {
    /// The client can read the voter's clock itself.
    Host,
    Server {
        /// The server's clock showed at least `reading` at `heard`.
        reading: u64,
        heard: Instant,
        /// How far behind the estimate was when it was last put to the test.
        lag: Micros,
    },
}

impl Clock {
    pub(super) fn of_server() -> Self {
        Self::Server { reading: 0, heard: Instant::now(), lag: Micros::ZERO }
    }

    /// A time that the voter's clock has probably reached.
    pub(super) fn now(&self) -> Now {
        self.at_reading(self.estimate(Instant::now()).map_or(0, int))
    }

    /// A time that the voter's clock has reached, if a read has just shown `clock`.
    pub(super) fn at_reading(&self, clock: i64) -> Now {
        match self {
            Self::Host => host_now(),
            Self::Server { .. } => Now { time: VoterTime(uint(clock)), wall: WallTime(uint(clock)) },
        }
    }

    /// How long a round trip may take, after `failures` attempts that came to nothing.
    pub(super) fn patience(&self, failures: u32) -> Micros {
        let Self::Server { lag, .. } = self else { return LEAST_SLACK };
        let most = Micros(USUAL_SLACK.0 << failures.min(3));
        Micros(lag.0.saturating_mul(2)).clamp(LEAST_SLACK, most)
    }

    /// A window for a batch whose shortest lease is `lease`. A long lease can afford a wide one,
    /// and a write that has failed after taking `so_long` may need one.
    pub(super) fn window(&self, lease: Micros, failures: u32, so_long: Micros) -> Window {
        let slack = match self {
            Self::Host => Micros::ZERO,
            Self::Server { .. } => {
                let needed = Micros((2 * so_long.0).min(USUAL_SLACK.0 << 3));
                self.patience(failures).max(lease.part(32).min(USUAL_SLACK.part(2))).max(needed)
            }
        };
        Window { start: self.now(), slack }
    }

    /// Takes in a reading from the answer to a request that left at `asked`.
    pub(super) fn hear(&mut self, clock: i64, asked: Instant) {
        let (clock, now) = (uint(clock), Instant::now());
        let (Some(then), Some(since)) = (self.estimate(asked), self.estimate(now)) else { return };
        let trip = Micros::from(now - asked);
        // A slow answer must not set the estimate back, but a clock that was set back must.
        let reading = if then > clock { clock } else { clock.max(since) };
        *self = Self::Server { reading, heard: now, lag: trip.min(Micros(clock.abs_diff(then))) };
    }

    fn estimate(&self, at: Instant) -> Option<u64> {
        let Self::Server { reading, heard, .. } = *self else { return None };
        let passed = Micros::from(at.saturating_duration_since(heard)).0;
        let early = Micros::from(heard.saturating_duration_since(at)).0;
        Some(reading.saturating_add(passed - passed / DRIFT).saturating_sub(early))
    }
}
