//! The voter's rule.
//!
//! A store keeps one [`Marker`] for a namespace and one [`Queue`] for each name
//! in use. For each batch it calls [`Marker::admit`], then [`Queue::apply`] and
//! [`Marker::retire`] for each name, then [`Marker::answer`]. [`Table`] does
//! just that in memory.

mod listing;
mod marker;
mod queue;
mod table;
#[cfg(test)]
mod transcripts;
mod voting;

pub use listing::{Listed, Listing};
pub use marker::{LEAD, Marker, Now};
pub use queue::{Cooldown, MAX_CLAIMS, Queue, Queued};
pub use table::Table;

use crate::{ClientId, Notice};

/// The notices that one batch gave rise to.
#[derive(Debug)]
pub struct Outbox {
    sender: ClientId,
    /// Those for the sender of the batch.
    pub answers: Vec<Notice>,
    /// Those to push to other clients.
    pub pushes: Vec<Notice>,
}

impl Outbox {
    /// An empty outbox for a batch from `sender`.
    pub fn new(sender: ClientId) -> Self {
        Self { sender, answers: Vec::new(), pushes: Vec::new() }
    }

    fn post(&mut self, notice: Notice) {
        if notice.ticket.client == self.sender {
            self.answers.push(notice);
        } else {
            self.pushes.push(notice);
        }
    }
}
