//! What a claim asks for, and who asks.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Micros;

/// A lock's name, compared byte for byte.
pub type Name = Arc<str>;

/// Whom a holder can hold a name together with. Different modes always conflict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Nobody.
    #[default]
    Exclusive,
    /// Any number of other shared holders.
    Shared,
    /// Holders of the other slots, of which there are this many in all.
    Limited(u16),
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
            Self::Limited(_) => "limited",
        })
    }
}

/// The part of a claim that never changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Terms {
    /// The kind of lock.
    pub mode: Mode,
    /// How long the claim lasts after each renewal.
    pub lease: Micros,
    /// The least gap between this grant and the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cooldown: Option<Micros>,
    /// Text for people who list the locks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Arc<str>>,
}

/// Where a client runs. It is shown to people, and is never an identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// The host's name.
    pub host: String,
    /// The process id.
    pub pid: u32,
}
