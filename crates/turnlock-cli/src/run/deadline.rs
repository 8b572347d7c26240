//! When the command must be ended, on the clock that counts suspend time.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Time since boot, which every process of the host reads alike.
pub(super) fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).expect("the boot clock is never negative")
}

/// Allows for finding the tree's processes, and for their dying, however short the lease.
const TIME_TO_KILL: Duration = Duration::from_millis(20);

/// When the tree gets each signal, unless the lease is renewed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Deadline {
    pub(super) term: Duration,
    pub(super) kill: Duration,
}

impl Deadline {
    /// For a lock that is sure to be held until `end`.
    ///
    /// Renewal starts with three quarters of the lease left, so an outage of a third of a lease,
    /// and the retry after it, are over before TERM is due.
    pub(super) fn before(end: Duration, lease: Duration) -> Self {
        let end = end.saturating_sub(TIME_TO_KILL);
        Self { term: end.saturating_sub(lease / 5), kill: end.saturating_sub(lease / 20) }
    }

    /// When KILL is due if TERM is sent at `now`: after the usual notice, but never later than planned.
    pub(super) fn kill_after_term_at(self, now: Duration) -> Duration {
        self.kill.min(now + self.kill.saturating_sub(self.term))
    }
}
