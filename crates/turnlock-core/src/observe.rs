//! Tracing events and metrics. A lock's name is a tracing field, and never a metric label.

use std::time::Duration;

use turnlock_protocol::Micros;

use crate::{Error, Loss, Token};

pub(crate) fn acquired(name: &str, token: Token, waited: Micros) {
    let waited = Duration::from(waited);
    tracing::debug!(target: "turnlock", name, token = token.get(), ?waited, "acquired");
    #[cfg(feature = "metrics")]
    {
        metrics::counter!("turnlock_requests_total", "outcome" => "acquired").increment(1);
        metrics::histogram!("turnlock_wait_seconds").record(waited);
    }
}

pub(crate) fn busy(name: &str) {
    tracing::debug!(target: "turnlock", name, "busy");
    #[cfg(feature = "metrics")]
    metrics::counter!("turnlock_requests_total", "outcome" => "busy").increment(1);
}

pub(crate) fn failed(name: &str, error: &Error) {
    tracing::debug!(target: "turnlock", name, %error, "not acquired");
    #[cfg(feature = "metrics")]
    {
        let outcome = if error.kind() == crate::ErrorKind::TimedOut { "timed_out" } else { "failed" };
        metrics::counter!("turnlock_requests_total", "outcome" => outcome).increment(1);
    }
}

pub(crate) fn released(name: &str, token: Token, held: Micros) {
    let held = Duration::from(held);
    tracing::debug!(target: "turnlock", name, token = token.get(), ?held, "released");
    #[cfg(feature = "metrics")]
    metrics::histogram!("turnlock_hold_seconds").record(held);
}

pub(crate) fn lost(name: &str, token: Token, loss: Loss) {
    tracing::warn!(target: "turnlock", name, token = token.get(), %loss, "lost");
    #[cfg(feature = "metrics")]
    {
        let reason = if loss == Loss::Revoked { "revoked" } else { "expired" };
        metrics::counter!("turnlock_losses_total", "reason" => reason).increment(1);
    }
}

pub(crate) fn voter_up(voter: &str) {
    tracing::debug!(target: "turnlock", voter, "voter connected");
    #[cfg(feature = "metrics")]
    metrics::gauge!("turnlock_voter_up", "voter" => voter.to_owned()).set(1);
}

/// `again` is for the further failures of one outage.
pub(crate) fn voter_failed(voter: &str, error: &Error, again: bool) {
    if again {
        tracing::debug!(target: "turnlock", voter, %error, "voter still fails");
    } else {
        tracing::warn!(target: "turnlock", voter, %error, "voter failed");
    }
    #[cfg(feature = "metrics")]
    {
        metrics::gauge!("turnlock_voter_up", "voter" => voter.to_owned()).set(0);
        metrics::counter!("turnlock_voter_failures_total", "voter" => voter.to_owned()).increment(1);
    }
}

pub(crate) fn grace(left: Duration) {
    tracing::info!(target: "turnlock", ?left, "waiting out the store's grace");
}

pub(crate) fn keeper_steps_in() {
    tracing::info!(target: "turnlock", "the runtime is blocked or gone, so the keeper renews and releases");
}
