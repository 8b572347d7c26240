//! A listing on the wire.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use turnlock_core::voter::protocol::voter::{self, Listed};
use turnlock_core::voter::protocol::{Micros, Name, Process, Terms, Ticket, Token, Vote};

use super::EveryTerm;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Listing {
    name: Name,
    cooldown: Option<Micros>,
    claims: Vec<Claim>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Claim(#[serde(with = "WholeListed")] Listed);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Listed")]
struct WholeListed {
    ticket: Ticket,
    #[serde(with = "EveryTerm")]
    terms: Terms,
    process: Arc<Process>,
    age: Micros,
    vote: Option<Vote>,
    token: Option<Token>,
    revoked: bool,
}

impl From<voter::Listing> for Listing {
    fn from(voter::Listing { name, cooldown, claims }: voter::Listing) -> Self {
        Self { name, cooldown, claims: claims.into_iter().map(Claim).collect() }
    }
}

impl From<Listing> for voter::Listing {
    fn from(Listing { name, cooldown, claims }: Listing) -> Self {
        Self { name, cooldown, claims: claims.into_iter().map(|claim| claim.0).collect() }
    }
}
