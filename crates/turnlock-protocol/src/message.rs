//! What clients and voters say to each other. Any message may be lost,
//! repeated or overtaken.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ClientId, ClientTime, Micros, Name, Process, Stamp, Terms, Ticket, Token, VoteNumber, WallTime};

/// What all clients of a namespace must agree on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// How long a voter that may have forgotten casts no vote.
    pub grace: Micros,
    /// A fingerprint of the voter list; zero for a lone voter.
    pub voters: u64,
}

/// Tells voters apart, so that one reached by two addresses is not counted twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VoterId(pub u64);

/// Operations of one client for one voter.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The sender.
    pub client: ClientId,
    /// Where the sender runs.
    pub process: Arc<Process>,
    /// A time no later than the sending. Notices echo it.
    pub sent: ClientTime,
    /// The voter does nothing unless it has these settings.
    pub settings: Settings,
    /// Asks a quiet voter with other settings to take these.
    pub replace: bool,
    /// The operations. Those on one name are next to each other.
    pub entries: Vec<Entry>,
}

impl Batch {
    /// The entries, a run for each name.
    pub fn by_name(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.name == b.name)
    }
}

/// One operation on one name.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The lock.
    pub name: Name,
    /// What to do.
    pub op: Op,
}

/// An idempotent operation.
#[derive(Clone, Debug)]
pub enum Op {
    /// Joins the queue, or renews. The voter answers with a [`Notice`].
    Claim(Claim),
    /// Takes the sender's claim out of the queue.
    Release(Stamp),
    /// Refuses all further renewals of anybody's claim.
    Revoke(Ticket),
}

/// All that a client has to tell one voter about one claim.
///
/// Joining, renewing, yielding, reclaiming and recording a token are each done
/// by sending the current state again, so a lost message needs no other repair.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// With the batch's client, the ticket.
    pub stamp: Stamp,
    /// What is asked for.
    pub terms: Terms,
    /// How many tokens a vote should reserve.
    pub span: u16,
    /// The slot of a limited lock: the first to try, or once entered the only one.
    pub slot: u16,
    /// The claim has had a majority, so it sorts first and never yields.
    pub entered: bool,
    /// The holder's token, for listings.
    pub token: Option<Token>,
    /// Yields every vote up to this number.
    pub spent: VoteNumber,
    /// The vote of this very voter that the client is counting.
    pub kept: Option<Kept>,
}

/// A vote that a client counts. During a grace, this reclaims it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kept {
    /// Which vote.
    pub number: VoteNumber,
    /// The slot that it was for.
    pub slot: u16,
    /// A token to record, if the vote stands.
    pub record: Token,
    /// Start the claim's cooldown, if the vote stands.
    pub cool: bool,
}

/// A voter's reply to a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// Who answers.
    pub voter: VoterId,
    /// Its wall clock.
    pub wall: WallTime,
    /// The highest stamp that it has seen.
    pub latest: Stamp,
    /// What became of the batch.
    pub verdict: Verdict,
}

/// Whether a batch was applied.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It was.
    Applied {
        /// What is left of the voter's grace.
        grace: Micros,
        /// How the sender's claims stand.
        notices: Vec<Notice>,
    },
    /// It was not: the voter has other settings.
    Mismatch {
        /// The voter's settings.
        theirs: Settings,
        /// Nobody has used them for a grace, so they may be replaced.
        quiet: bool,
    },
}

/// How one claim stands at one voter. It comes in an answer, or is pushed.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// The lock.
    pub name: Name,
    /// The claim.
    pub ticket: Ticket,
    /// The `sent` of the latest batch that renewed the claim.
    pub sent: ClientTime,
    /// Its state.
    pub standing: Standing,
}

/// The state of a claim at a voter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// This vote stands.
    Voted(Vote),
    /// Queued, with no vote.
    Waiting {
        /// Why.
        obstacle: Obstacle,
        /// When time alone could remove the obstacle; zero if it cannot.
        retry: Micros,
    },
    /// The claim will not be renewed again.
    Revoked,
    /// Not queued: live claims on the name have this other limit.
    OtherLimit(u16),
    /// Not queued: the name has too many claims.
    Full,
}

/// Why a claim has no vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Only later tickets are in the way, and they have been asked to yield.
    Yields,
    /// An earlier or an entered claim is in the way.
    Behind,
    /// The last grant's cooldown is not over.
    Cooldown,
    /// The voter is in its grace.
    Grace,
}

/// A lease from one voter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    /// Above every token recorded for the name before.
    pub number: VoteNumber,
    /// The highest token recorded under this vote.
    pub recorded: Token,
    /// The slot, for a limited lock.
    pub slot: u16,
    /// The claim's cooldown was recorded under this vote.
    pub cooled: bool,
    /// An earlier ticket wants this vote back.
    pub asked: bool,
}
