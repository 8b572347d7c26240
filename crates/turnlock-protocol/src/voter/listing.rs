//! A queue as it is shown to people.

use std::sync::Arc;

use super::{Marker, Now, Queue};
use crate::{Micros, Name, Process, Terms, Ticket, Token, Vote};

/// The live state of one name at one voter.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The lock.
    pub name: Name,
    /// What is left of its cooldown.
    pub cooldown: Option<Micros>,
    /// Its claims, in ticket order.
    pub claims: Vec<Listed>,
}

/// One live claim.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// Its identity.
    pub ticket: Ticket,
    /// What it asks for.
    pub terms: Terms,
    /// Where its owner runs.
    pub process: Arc<Process>,
    /// How long it has had its vote, or else has waited.
    pub age: Micros,
    /// The vote that it has.
    pub vote: Option<Vote>,
    /// Its token, if the owner has told it.
    pub token: Option<Token>,
    /// It was revoked.
    pub revoked: bool,
}

impl Queue {
    /// What is live in this queue, if anything is.
    pub fn into_listing(mut self, name: Name, marker: &Marker, now: Now) -> Option<Listing> {
        self.expire(marker, now);
        let cooldown = self.cooldown.map(|cooldown| cooldown.until.since(now.time));
        let listed = self.claims.into_iter().map(|claim| Listed {
            ticket: claim.ticket,
            terms: claim.terms,
            process: claim.process,
            age: now.time.since(claim.since),
            vote: claim.vote,
            token: claim.token,
            revoked: claim.revoked,
        });
        let claims: Vec<_> = listed.collect();
        (cooldown.is_some() || !claims.is_empty()).then_some(Listing { name, cooldown, claims })
    }
}
