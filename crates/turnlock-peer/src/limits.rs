//! The bounds on a cluster, and on what a voter keeps.
//!
//! Those on connections and messages are in [`turnlock_transport::limits`].

/// The most voters.
pub const VOTERS: usize = 9;

/// The most namespaces at a voter. An unused one makes way for a new one.
pub const NAMESPACES: usize = 1024;

/// The most claims of one client at a voter.
pub const CLAIMS_OF_CLIENT: usize = 200_000;

/// The most claims in a namespace, and the most names that are held or cooling down.
pub const CLAIMS: usize = 1_000_000;
