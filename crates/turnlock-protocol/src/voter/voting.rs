//! Who gets a vote, and who is asked to give one back.

use std::collections::BTreeMap;

use super::{Marker, Now, Queue, Queued};
use crate::{Mode, Token, Vote, VoteNumber};

/// A summary of the votes that stand, so that a run of readers costs one pass.
#[derive(Default)]
struct Cast {
    /// The mode of all who have a vote. A mixture counts as exclusive.
    mode: Option<Mode>,
    /// One of them has yet to start its cooldown.
    uncooled: bool,
    /// Who has each slot.
    slots: BTreeMap<u16, usize>,
}

impl Cast {
    fn add(&mut self, at: usize, claim: &Queued) {
        let Some(vote) = claim.vote else { return };
        let mode = claim.terms.mode;
        self.mode = Some(if self.mode.is_none_or(|all| all == mode) { mode } else { Mode::Exclusive });
        self.uncooled |= is_uncooled(claim);
        if let Mode::Limited(_) = mode {
            self.slots.insert(vote.slot, at);
        }
    }
}

fn is_uncooled(claim: &Queued) -> bool {
    claim.terms.cooldown.is_some() && claim.vote.is_some_and(|vote| !vote.cooled)
}

/// A claim that has won, but whose guard is not out yet, may still count a new vote towards its
/// cooldown. So it heeds other cooldowns as a waiter does.
fn is_yet_to_cool(claim: &Queued) -> bool {
    claim.terms.cooldown.is_some() && claim.token.is_none()
}

/// Whether `claim` must wait for votes in `mode`, slots aside.
fn conflicts(claim: &Queued, mode: Mode, uncooled: bool) -> bool {
    mode == Mode::Exclusive || mode != claim.terms.mode || (uncooled && is_yet_to_cool(claim))
}

/// Whether `holder` keeps its vote against `claim`. A lone voter's vote is a
/// majority, so there the holder has entered already.
fn is_firm(holder: &Queued, claim: &Queued, marker: &Marker) -> bool {
    marker.settings.voters == 0 || holder.entered || (!claim.entered && holder.ticket < claim.ticket)
}

impl Queue {
    /// Votes for the compatible run at the front, entered claims first.
    /// Returns the claim, if any, that waits only for yields.
    pub(super) fn cast_votes(&mut self, marker: &Marker, now: Now) -> Option<usize> {
        let waits = |claim: &Queued| claim.vote.is_none() && !claim.revoked;
        if now.time < marker.grace_until || !self.claims.iter().any(waits) {
            return None;
        }
        let mut cast = Cast::default();
        for (at, claim) in self.claims.iter().enumerate() {
            cast.add(at, claim);
        }
        for entered in [true, false] {
            if !entered && self.cooldown.is_some() {
                break;
            }
            for at in 0..self.claims.len() {
                let claim = &self.claims[at];
                if !waits(claim)
                    || claim.entered != entered
                    || (self.cooldown.is_some() && is_yet_to_cool(claim))
                {
                    continue;
                }
                if cast.mode.is_some_and(|mode| conflicts(claim, mode, cast.uncooled)) {
                    return self.ask_for_yields(at, marker).then_some(at);
                }
                let slot = self.slot_for(at, &cast, marker)?;
                if let Some(&holder) = cast.slots.get(&slot) {
                    self.ask(holder);
                    return Some(at);
                }
                self.vote_for(at, slot, now);
                cast.add(at, &self.claims[at]);
            }
        }
        None
    }

    /// The first slot, from the claim's own on, that is free or can be asked
    /// for. Voters that know the same holders pick the same one.
    fn slot_for(&self, at: usize, cast: &Cast, marker: &Marker) -> Option<u16> {
        let claim = &self.claims[at];
        let Mode::Limited(limit) = claim.terms.mode else { return Some(0) };
        let tries = if claim.entered { 1 } else { usize::from(limit) };
        let open = |slot: &u16| {
            cast.slots.get(slot).is_none_or(|&holder| !is_firm(&self.claims[holder], claim, marker))
        };
        (claim.slot..limit).chain(0..claim.slot).take(tries).find(open)
    }

    /// Asks all who are in the way of a claim and may yield. Returns whether that is all of them.
    fn ask_for_yields(&mut self, at: usize, marker: &Marker) -> bool {
        let mut all = true;
        for other in 0..self.claims.len() {
            let (holder, claim) = (&self.claims[other], &self.claims[at]);
            if holder.vote.is_some() && conflicts(claim, holder.terms.mode, is_uncooled(holder)) {
                if is_firm(holder, claim, marker) {
                    all = false;
                } else {
                    self.ask(other);
                }
            }
        }
        all
    }

    fn ask(&mut self, at: usize) {
        let holder = &mut self.claims[at];
        if let Some(vote) = holder.vote.as_mut().filter(|vote| !vote.asked) {
            vote.asked = true;
            holder.tell = true;
        }
    }

    fn vote_for(&mut self, at: usize, slot: u16, now: Now) {
        let claim = &mut self.claims[at];
        // Starting from the stamp makes all voters pick the same number. The
        // ceiling keeps tokens from outrunning the clock that replaces them.
        let ceiling = now.ceiling().get();
        let number = self.recorded.next().get().max(claim.ticket.stamp.0.min(ceiling));
        let last = number.saturating_add(claim.span.saturating_sub(1).into());
        self.recorded = Token::new(last.min(ceiling).max(number));
        claim.vote =
            Some(Vote { number: VoteNumber(number), recorded: self.recorded, slot, ..Vote::default() });
        claim.since = now.time;
        claim.tell = true;
    }
}
