use std::fmt;

use serde::{Deserialize, Serialize};
use turnlock_transport::Counts;

/// What a voter holds now, in all its namespaces, and what it has done since it started.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// Open connections.
    pub links: usize,
    /// Names that have a claim or a cooldown.
    pub names: usize,
    /// Claims.
    pub claims: usize,
    /// Batches that were not applied, since they were for another voter list or grace.
    pub mismatches: u64,
    /// Messages served, and turned away.
    pub traffic: Counts,
}

impl Stats {
    /// A sentence on what was turned away, if anything was.
    pub(crate) fn strangers(&self) -> Option<String> {
        let traffic = &self.traffic;
        let kinds = [
            (traffic.wrong_secret, "with another secret"),
            (traffic.wrong_version, "of another version"),
            (self.mismatches, "with another voter list or grace"),
            (traffic.replayed, "stale, repeated or altered"),
            (traffic.malformed, "malformed"),
            (traffic.over_limit, "over a limit"),
        ];
        let seen =
            kinds.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}"));
        let seen = Vec::from_iter(seen).join(", ");
        let last =
            traffic.last_stranger.map(|from| format!("; the last came from {from}")).unwrap_or_default();
        (!seen.is_empty()).then(|| format!("messages turned away so far: {seen}{last}"))
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { links, names, claims, traffic: Counts { requests, pushes, .. }, .. } = self;
        write!(
            f,
            "connections: {links}, names: {names}, claims: {claims}, requests: {requests}, pushes: {pushes}"
        )
    }
}
