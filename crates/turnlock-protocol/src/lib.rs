//! Turnlock's protocol, as two state machines that do no I/O and read no clock.
//!
//! - [`voter`] is the rule that every store carries out: a queue of expiring
//!   claims for each name, and a vote for whoever is first.
//! - [`client`] counts those votes, and decides what to send, who may enter,
//!   with which token, and when a lock is lost.
//!
//! They exchange a [`Batch`] for an [`Answer`]. Applications want the
//! `turnlock` crate instead.

pub mod client;
mod message;
mod mistake;
#[cfg(test)]
mod sim;
mod terms;
mod ticket;
mod time;
mod token;
pub mod voter;

pub use message::{
    Answer, Batch, Claim, Entry, Kept, Notice, Obstacle, Op, Settings, Standing, Verdict, Vote, VoterId,
};
pub use terms::{Mode, Name, Process, Terms};
pub use ticket::{ClientId, Stamp, Ticket};
pub use time::{ClientTime, Micros, VoterTime, WallTime};
pub use token::{Token, VoteNumber};
