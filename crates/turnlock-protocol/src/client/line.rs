//! Local requests that want the same thing wait in one line, and share its claims.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use super::claim::Phase;
use super::request::State;
use super::{Client, Failure, Patience, RequestId, remove_and_shrink};
use crate::{ClientTime, Mode, Name, Stamp, Terms};

/// The most claims that one line keeps waiting at the voters. It bounds their
/// queues by the number of processes rather than of tasks.
const CLAIMS_AT_ONCE: usize = 256;

/// The same for permits, unless that is under a quarter of the limit: each batch costs the voter a
/// pass over the whole queue, so a large limit must fill in few of them.
const PERMITS_AT_ONCE: usize = 32;

/// A line is known by the request that began it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LineId(RequestId);

#[derive(Debug)]
pub(super) struct Line {
    pub(super) name: Name,
    pub(super) terms: Terms,
    pub(super) patience: Patience,
    /// Oldest first, so in the order of their ids.
    pub(super) waiters: VecDeque<RequestId>,
    /// The claims that may yet serve them, oldest first.
    pub(super) claims: VecDeque<Stamp>,
    /// It waits at its name's gate to make a claim.
    pub(super) kept_back: bool,
}

impl Line {
    /// Whether one claim may serve several requests, one after another.
    pub(super) fn shares_turns(&self) -> bool {
        self.terms.mode == Mode::Exclusive && self.terms.cooldown.is_none() && self.patience == Patience::Wait
    }

    /// Whether its claims have to pass the name's gate.
    pub(super) fn is_gated(&self) -> bool {
        self.terms.label.is_some() && self.patience == Patience::Wait
    }

    fn claims_wanted(&self) -> usize {
        self.waiters.len().min(match self.terms.mode {
            Mode::Exclusive => 1,
            Mode::Shared => CLAIMS_AT_ONCE,
            Mode::Limited(limit) => {
                usize::from(limit / 4).clamp(PERMITS_AT_ONCE, CLAIMS_AT_ONCE).min(limit.into())
            }
        })
    }
}

impl Client {
    /// Puts a new request at the end of its line. A try always has a line to itself.
    pub(super) fn line_for(
        &mut self,
        request: RequestId,
        name: Name,
        terms: Terms,
        patience: Patience,
    ) -> LineId {
        let id = LineId(request);
        if patience == Patience::Wait {
            match self.open_lines.entry((name.clone(), terms.clone())) {
                Entry::Vacant(none) => _ = none.insert(id),
                Entry::Occupied(open) => {
                    if let Some(line) = self.lines.get_mut(open.get()) {
                        line.waiters.push_back(request);
                    }
                    return *open.get();
                }
            }
        }
        let (waiters, claims) = (VecDeque::from([request]), VecDeque::new());
        self.lines.insert(id, Line { name, terms, patience, waiters, claims, kept_back: false });
        id
    }

    /// Makes or withdraws claims until the line has as many as its waiters need.
    pub(super) fn balance(&mut self, id: LineId, now: ClientTime) {
        while let Some(line) = self.lines.get_mut(&id) {
            let (wanted, has) = (line.claims_wanted(), line.claims.len());
            if let Some(&stamp) = line.claims.front()
                && let Some(Phase::Serving(turn)) = self.claims.get(&stamp).map(|claim| &claim.phase)
            {
                // If the turn is a long one, the waiters need a place of their own in the queue.
                if wanted > 0 {
                    self.arm(stamp, turn.ends);
                }
                return;
            } else if has < wanted {
                if !self.passes_gate(id) {
                    return;
                }
                self.make_claim(id, now);
            } else if let Some(newest) = line.claims.pop_back_if(|_| has > wanted) {
                self.leave(newest, now);
                self.open_gate(id, now);
            } else {
                if wanted == 0
                    && let Some(line) = remove_and_shrink(&mut self.lines, &id)
                    && line.patience == Patience::Wait
                {
                    remove_and_shrink(&mut self.open_lines, &(line.name, line.terms));
                }
                return;
            }
        }
    }

    /// Takes a claim that will serve no more requests out of its line.
    pub(super) fn detach(&mut self, stamp: Stamp, now: ClientTime) {
        let Some(id) = self.claims.get_mut(&stamp).and_then(|claim| claim.line.take()) else { return };
        if let Some(line) = self.lines.get_mut(&id)
            && let Ok(at) = line.claims.binary_search(&stamp)
        {
            line.claims.remove(at);
            self.open_gate(id, now);
            self.balance(id, now);
        }
    }

    pub(super) fn step_out(&mut self, id: LineId, request: RequestId, now: ClientTime) {
        if let Some(line) = self.lines.get_mut(&id)
            && let Ok(at) = line.waiters.binary_search(&request)
        {
            line.waiters.remove(at);
            self.balance(id, now);
        }
    }

    /// Fails those of the line's requests that had been made by the time `asked`.
    pub(super) fn fail_line(&mut self, id: LineId, failure: Failure, asked: ClientTime, now: ClientTime) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        let is_older = |request: &RequestId| self.requests.get(request).is_none_or(|it| it.asked <= asked);
        let newer = line.waiters.split_off(line.waiters.partition_point(is_older));
        for request in std::mem::replace(&mut line.waiters, newer) {
            self.set_state(request, State::Ended(Err(failure)));
        }
        self.balance(id, now);
    }
}
