//! The voter's rule, run in the client and stored by compare-and-swap.
//!
//! A link guesses the queues of a batch from what it last saw, applies the rule, and sends the
//! result in one [`Write`]. The database takes a queue only if the guess was right, so no row lock
//! outlasts a round trip. Names that were guessed wrong are read and tried again. Operations are
//! idempotent, so trying one again that did land does no harm.

mod clock;
mod crowd;
mod database;
mod exchange;
mod known;
mod link;
mod plan;
mod rows;
mod sweep;
mod wake;

pub(crate) use clock::Window;
pub(crate) use database::{Change, Database, Reservation, Reset, Select, Sweep, Write, Written};
pub(crate) use link::{Shared, SwapLink};
pub(crate) use rows::{Row, Snapshot, int};
