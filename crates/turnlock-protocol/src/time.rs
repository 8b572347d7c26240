//! Readings of the three clocks, which must never be mixed up.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A length of time in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Micros(pub u64);

impl Micros {
    /// No time at all.
    pub const ZERO: Self = Self(0);

    /// So many milliseconds.
    pub const fn millis(millis: u64) -> Self {
        Self(millis * 1000)
    }

    /// One of `parts` equal parts.
    pub const fn part(self, parts: u64) -> Self {
        Self(self.0 / parts)
    }
}

impl From<Duration> for Micros {
    fn from(duration: Duration) -> Self {
        Self(duration.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Micros> for Duration {
    fn from(micros: Micros) -> Self {
        Self::from_micros(micros.0)
    }
}

macro_rules! reading {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            /// The time since `earlier`, or zero if that is still to come.
            pub const fn since(self, earlier: Self) -> Micros {
                Micros(self.0.saturating_sub(earlier.0))
            }
        }

        impl Add<Micros> for $name {
            type Output = Self;

            fn add(self, length: Micros) -> Self {
                Self(self.0.saturating_add(length.0))
            }
        }
    };
}

reading! {
    /// Microseconds on one client's steady clock.
    ClientTime
}
reading! {
    /// Microseconds on the clock by which one voter times leases.
    VoterTime
}
reading! {
    /// Microseconds since 1970 on a voter's wall clock. It seeds tickets and tokens.
    WallTime
}
