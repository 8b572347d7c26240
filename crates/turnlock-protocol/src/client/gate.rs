//! Bounds the claims that labelled requests keep waiting for one name.
//!
//! Each label makes a line of its own, and a voter's work for a name grows with its queue. So past
//! a point, lines wait here for their turn to claim.

use std::collections::VecDeque;

use super::line::LineId;
use super::{Client, remove_and_shrink};
use crate::{ClientTime, Name};

/// The simulator's clients have two tasks each, which must be enough to fill a gate.
const CLAIMS_AT_ONCE: usize = if cfg!(test) { 1 } else { 64 };

#[derive(Debug, Default)]
pub(super) struct Gate {
    /// How many claims have passed, and are still in their lines.
    passed: usize,
    /// Oldest first. Some may have lost their waiters since.
    kept_back: VecDeque<LineId>,
}

impl Client {
    /// Whether the line may make a claim now. If not, it is balanced again once it may.
    pub(super) fn passes_gate(&mut self, id: LineId) -> bool {
        let Some(line) = self.lines.get_mut(&id) else { return false };
        if !line.is_gated() {
            return true;
        }
        let gate = self.gates.entry(line.name.clone()).or_default();
        if gate.passed < CLAIMS_AT_ONCE {
            gate.passed += 1;
            return true;
        }
        if !std::mem::replace(&mut line.kept_back, true) {
            gate.kept_back.push_back(id);
        }
        // Requests that time out behind a long hold would pile up.
        if gate.kept_back.len() > 2 * self.lines.len() {
            gate.kept_back.retain(|id| self.lines.contains_key(id));
        }
        false
    }

    /// Gives the place of a claim that has left the line `id` to the line that has waited longest.
    pub(super) fn open_gate(&mut self, id: LineId, now: ClientTime) {
        let Some(line) = self.lines.get(&id).filter(|line| line.is_gated()) else { return };
        let name = line.name.clone();
        if let Some(gate) = self.gates.get_mut(&name) {
            gate.passed -= 1;
        }
        while let Some(next) = self.next_through(&name) {
            if let Some(line) = self.lines.get_mut(&next) {
                line.kept_back = false;
                self.balance(next, now);
            }
        }
    }

    fn next_through(&mut self, name: &Name) -> Option<LineId> {
        let gate = self.gates.get_mut(name).filter(|gate| gate.passed < CLAIMS_AT_ONCE)?;
        let next = gate.kept_back.pop_front();
        if next.is_none() && gate.passed == 0 {
            remove_and_shrink(&mut self.gates, name);
        }
        next
    }
}
