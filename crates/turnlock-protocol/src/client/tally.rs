//! Counting one claim's votes. Exclusion and rising tokens rest on this file.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::mistake::Mistake;
use crate::{ClientTime, Kept, Micros, Standing, Token, Vote, VoteNumber};

/// The part of a lease that a client does not rely on, for clocks that run at different rates.
fn drift(lease: Micros) -> Micros {
    if Mistake::NoDrift.is_made() { Micros::ZERO } else { Micros(lease.part(100).0 + 2_000) }
}

pub(super) fn is_for(slot: u16, vote: &Vote) -> bool {
    vote.slot == slot || Mistake::AnySlot.is_made()
}

pub(super) fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

/// What one voter has given to, and been told about, one claim.
#[derive(Clone, Debug, Default)]
pub(super) struct Seat {
    /// The vote that counts, and until when.
    counted: Option<(Vote, ClientTime)>,
    /// No vote up to this number ever counts again.
    spent: VoteNumber,
    /// What the voter last said.
    pub(super) said: Option<Standing>,
    /// The claim is in this voter's `unsent` queue.
    pub(super) unsent: bool,
    /// The voter may have the claim.
    pub(super) present: bool,
    /// The voter has answered its release.
    pub(super) removed: bool,
}

impl Seat {
    pub(super) fn vote(&self) -> Option<Vote> {
        self.counted.map(|(vote, _)| vote)
    }

    pub(super) fn spent(&self) -> VoteNumber {
        self.spent
    }

    /// Stops counting the vote, for good. The next message to the voter yields it.
    pub(super) fn give_up(&mut self) {
        if let Some((vote, _)) = self.counted.take() {
            self.spent = vote.number;
        }
    }

    /// Takes in what the voter says, with the `sent` that it echoes. Returns
    /// whether it named a vote that does not count, and so is owed a yield.
    pub(super) fn hear(
        &mut self,
        standing: Standing,
        sent: ClientTime,
        lease: Micros,
        now: ClientTime,
    ) -> bool {
        self.said = Some(standing);
        // Count from when we sent, not when we heard: the reply may have sat in a queue.
        let from = if Mistake::CountFromHearing.is_made() { now } else { sent };
        let until = from + Micros(lease.0.saturating_sub(drift(lease).0));
        let Standing::Voted(vote) = standing else {
            if let Some((_, old)) = self.counted.as_mut().filter(|_| Mistake::RenewalExtends.is_made()) {
                *old = until.max(*old);
            }
            return false;
        };
        match &mut self.counted {
            Some((known, old)) if known.number == vote.number => {
                *old = until.max(*old);
                known.recorded = known.recorded.max(vote.recorded);
                known.cooled |= vote.cooled;
                known.asked |= vote.asked;
                false
            }
            _ if vote.number <= self.spent && !Mistake::ReviveVote.is_made() => true,
            _ if until <= now => {
                self.counted = None;
                self.spent = vote.number;
                true
            }
            _ => {
                self.counted = Some((vote, until));
                self.spent = VoteNumber(vote.number.0.saturating_sub(1));
                false
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Tally {
    pub(super) seats: SmallVec<[Seat; 1]>,
}

impl Tally {
    pub(super) fn new(voters: usize) -> Self {
        Self { seats: smallvec::smallvec![Seat::default(); voters] }
    }

    pub(super) fn majority(&self) -> usize {
        majority(self.seats.len())
    }

    /// Stops counting the votes whose time is up. This comes before any reply is applied.
    pub(super) fn lapse(&mut self, now: ClientTime) {
        for seat in &mut self.seats {
            if seat.counted.is_some_and(|(_, until)| until <= now) {
                seat.give_up();
            }
        }
    }

    pub(super) fn votes(&self) -> impl Iterator<Item = Vote> {
        self.seats.iter().filter_map(Seat::vote)
    }

    /// The slot that a majority has voted for. Only limited locks have more than slot 0.
    pub(super) fn won_slot(&self) -> Option<u16> {
        let backers = |slot| self.votes().filter(|vote| is_for(slot, vote)).count();
        self.votes().map(|vote| vote.slot).find(|&slot| backers(slot) >= self.majority())
    }

    /// When fewer than a majority of the votes for `slot` will count.
    pub(super) fn deadline(&self, slot: u16) -> Option<ClientTime> {
        self.best_of_majority(slot, |_, until| std::cmp::Reverse(until)).map(|until| until.0)
    }

    /// The lowest token that a majority has voted at or below.
    pub(super) fn lowest_token(&self, slot: u16) -> Option<Token> {
        self.best_of_majority(slot, |vote, _| vote.number.token())
    }

    /// The tokens that may be used: a majority has also recorded them, under votes that count.
    pub(super) fn tokens(&self, slot: u16) -> Option<RangeInclusive<Token>> {
        let last = self.best_of_majority(slot, |vote, _| std::cmp::Reverse(vote.recorded))?.0;
        Some(self.lowest_token(slot)?..=last).filter(|tokens| !tokens.is_empty())
    }

    pub(super) fn is_cooled(&self, slot: u16) -> bool {
        self.best_of_majority(slot, |vote, _| !vote.cooled) == Some(false)
    }

    /// What to tell `voter` of the vote that we have from it.
    pub(super) fn kept(&self, voter: usize, record: Token, cool: bool, entered: bool) -> Option<Kept> {
        let borrow = Mistake::ReclaimAnywhere.is_made() || Mistake::RecordWithoutVote.is_made();
        let borrowed = || self.votes().max_by_key(|vote| vote.number).filter(|_| borrow && entered);
        let vote = self.seats[voter].vote().or_else(borrowed)?;
        Some(Kept { number: vote.number, slot: vote.slot, record: record.max(vote.recorded), cool })
    }

    /// The least value that a majority of the votes for `slot` are at or below.
    fn best_of_majority<T: Ord + Copy>(&self, slot: u16, value: impl Fn(Vote, ClientTime) -> T) -> Option<T> {
        let counted = self.seats.iter().filter_map(|seat| seat.counted);
        let mut values: SmallVec<[T; 9]> =
            counted.filter(|(vote, _)| is_for(slot, vote)).map(|(vote, until)| value(vote, until)).collect();
        values.sort_unstable();
        values.get(self.majority() - 1).copied()
    }
}
