//! What this simulation shares with that of the engine in `turnlock-core`, which includes
//! the folder by its path. So nothing here may use the protocol's private items.

pub(crate) mod network;
pub(crate) mod referee;
pub(crate) mod seeds;
pub(crate) mod store;

use super::protocol;

/// Both the lease and the grace, in true microseconds.
pub(crate) const LEASE: u64 = 400_000;

pub(crate) const COOLDOWN: u64 = LEASE / 2;

/// No fault begins after this.
pub(crate) const HEALS_AT: u64 = 12 * LEASE;
