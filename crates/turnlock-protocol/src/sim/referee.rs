//! The contract, checked at each grant.

use crate::{Mode, Token};

#[derive(Debug)]
pub(super) enum Violation {
    Overlap,
    FallingToken,
    HeldAfterLoss,
    GrantInCooldown,
    Starved,
    LeftBehind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grant {
    pub(super) name: &'static str,
    pub(super) mode: Mode,
    pub(super) token: Token,
    pub(super) at: u64,
    /// No vote may be cast before this true time.
    pub(super) cools_until: u64,
}

fn conflict(a: Mode, b: Mode) -> bool {
    a != b || a == Mode::Exclusive
}

/// Checks `grant` against the modes of the guards held now, and all earlier grants.
pub(super) fn check(grant: Grant, held: &[Mode], history: &[Grant]) -> Result<(), Violation> {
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
