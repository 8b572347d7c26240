//! The contract, checked at each grant.

use super::COOLDOWN;
use super::protocol::{Mode, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code, reason = "only the engine's simulation finds the last six")]
pub(crate) enum Violation {
    Overlap,
    FallingToken,
    HeldAfterLoss,
    GrantInCooldown,
    Starved,
    LeftBehind,
    /// `lock_all` gave other names than it was asked for, or a lock that is not held.
    NotAll,
    /// A lock moved on, and a running task still waits to hear that it lost it.
    LossUntold,
    /// A lock was lost though nothing kept it from being renewed.
    NeedlessLoss,
    /// A request with no timeout gave up, though no voter refused it.
    GaveUp,
    /// Tasks keep waking each other, so that time cannot pass.
    Spin,
    Panic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grant {
    pub(crate) name: &'static str,
    pub(crate) mode: Mode,
    pub(crate) token: Token,
    pub(crate) at: u64,
    /// No vote may be cast before this true time.
    pub(crate) cools_until: u64,
}

/// The earliest end of a cooldown that was asked for at `since`, on the fastest clock.
pub(crate) fn cooled_by(since: u64) -> u64 {
    since + COOLDOWN * 99 / 100
}

pub(crate) fn conflict(a: Mode, b: Mode) -> bool {
    a != b || a == Mode::Exclusive
}

/// Checks `grant` against the modes of the guards held now, and all earlier grants.
pub(crate) fn check(grant: Grant, held: &[Mode], history: &[Grant]) -> Result<(), Violation> {
    let full = matches!(grant.mode, Mode::Limited(limit) if held.len() >= limit.into());
    if full || held.iter().any(|&mode| conflict(mode, grant.mode)) {
        return Err(Violation::Overlap);
    }
    let mut history = history.iter().filter(|earlier| earlier.name == grant.name);
    if history.clone().any(|earlier| conflict(earlier.mode, grant.mode) && earlier.token >= grant.token) {
        return Err(Violation::FallingToken);
    }
    if grant.cools_until > 0 && history.any(|earlier| grant.at < earlier.cools_until) {
        return Err(Violation::GrantInCooldown);
    }
    Ok(())
}
