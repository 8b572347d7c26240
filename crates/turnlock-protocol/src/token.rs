//! Fencing tokens, and the vote numbers that they are drawn from.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A fencing token: below 2^53, and greater than that of every earlier
/// conflicting acquisition of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Token(u64);

impl Token {
    /// The token with this value.
    pub const fn new(value: u64) -> Self {
        Self(value)
    }

    /// The value, to pass to the resource that the lock protects.
    pub const fn get(self) -> u64 {
        self.0
    }

    pub(crate) const fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Identifies one vote of one voter for a name. Later votes have higher numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VoteNumber(pub u64);

impl VoteNumber {
    /// The lowest token that this vote allows.
    pub const fn token(self) -> Token {
        Token(self.0)
    }
}
