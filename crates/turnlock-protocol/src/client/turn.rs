//! From a majority of votes to a turn, and on to its end or its loss.

use super::claim::Phase;
use super::request::State;
use super::tally::is_for;
use super::{Client, Loss, Patience, RequestId};
use crate::mistake::Mistake;
use crate::{ClientTime, Micros, Mode, Obstacle, Stamp, Standing, Token};

/// How long a claim goes on serving local requests.
const TURN: Micros = Micros::millis(5);

/// How many slots a limited claim tries between two polls.
const SPLITS: u8 = 3;

/// A run of local requests that one claim serves, one after another.
#[derive(Debug)]
pub(super) struct Turn {
    pub(super) holder: RequestId,
    pub(super) token: Token,
    last_token: Token,
    /// The last request that was waiting when the turn began.
    last_waiter: RequestId,
    pub(super) ends: ClientTime,
    /// A listing would show another token than the holder's.
    pub(super) misleads: bool,
}

impl Client {
    /// Stops counting lapsed votes. Returns whether the claim is still in play.
    pub(super) fn check_loss(&mut self, stamp: Stamp, now: ClientTime) -> bool {
        let Some(claim) = self.claims.get_mut(&stamp) else { return false };
        claim.tally.lapse(now);
        match &claim.phase {
            Phase::Waiting { .. } => return true,
            Phase::Leaving { .. } => return false,
            _ if claim.deadline().is_some() => return true,
            &Phase::Serving(Turn { holder, .. }) => {
                self.set_state(holder, State::Lost { claim: stamp, loss: Loss::Expired });
            }
            Phase::Won { .. } | Phase::Revoked { .. } => {}
        }
        self.leave(stamp, now);
        false
    }

    pub(super) fn revoked(&mut self, stamp: Stamp, now: ClientTime) {
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        match claim.phase {
            Phase::Serving(Turn { holder, .. }) => {
                claim.phase = Phase::Revoked { holder };
                self.set_state(holder, State::Lost { claim: stamp, loss: Loss::Revoked });
                self.detach(stamp, now);
            }
            Phase::Waiting { .. } | Phase::Won { .. } => self.leave(stamp, now),
            Phase::Revoked { .. } | Phase::Leaving { .. } => {}
        }
    }

    /// Takes whatever step the claim's votes now allow.
    pub(super) fn advance(&mut self, stamp: Stamp, now: ClientTime) {
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        if let Phase::Waiting { .. } = claim.phase {
            match claim.tally.won_slot().filter(|_| self.roster.agrees()) {
                Some(slot) => (claim.slot, claim.phase) = (slot, Phase::Won { record: Token::default() }),
                None => return self.keep_waiting(stamp, now),
            }
        }
        let slot = claim.slot;
        if let Phase::Won { record } = &mut claim.phase {
            let lowest = claim.tally.lowest_token(slot).unwrap_or_default();
            let mut tokens = claim.tally.tokens(slot);
            if Mistake::RecordWithoutVote.is_made()
                && *record >= lowest
                && claim.tally.votes().count() < claim.tally.seats.iter().flat_map(|seat| seat.said).count()
            {
                tokens = Some(lowest..=lowest);
            }
            let cooled = claim.terms.cooldown.is_none()
                || claim.tally.is_cooled(slot)
                || Mistake::UnrecordedCooldown.is_made();
            if let Some(tokens) = tokens.filter(|_| cooled) {
                self.begin_turn(stamp, *tokens.start(), *tokens.end(), now);
            } else if *record < lowest {
                // Record what that voter reserved, which its ceiling allowed.
                let reserved = claim.tally.votes().filter(|vote| vote.number.token() == lowest);
                *record = reserved.map(|vote| vote.recorded).fold(lowest, Token::max);
                self.tell_all(stamp);
            }
        }
        self.give_back(stamp, |vote| !is_for(slot, &vote));
    }

    /// Without a majority: yields what is asked for, and gives up if that is the thing to do.
    fn keep_waiting(&mut self, stamp: Stamp, now: ClientTime) {
        self.give_back(stamp, |vote| vote.asked);
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        if let (Some(failure), Some(line)) = (claim.denial(&self.roster), claim.line) {
            return self.fail_line(line, failure, now, now);
        }
        let enough = claim.tally.votes().count() >= claim.tally.majority();
        if let (Mode::Limited(limit), Phase::Waiting { splits }) = (claim.terms.mode, &mut claim.phase)
            && enough
            && *splits < SPLITS
        {
            // Each voter gave the first free slot from ours on, so none before the furthest is free at all.
            *splits += 1;
            let from = claim.slot;
            let steps = |slot: &u16| {
                (u32::from(*slot) + u32::from(limit) - u32::from(from)) % u32::from(limit.max(1))
            };
            let slot = claim.tally.votes().map(|vote| vote.slot).max_by_key(steps).unwrap_or(from);
            claim.slot = slot;
            self.give_back(stamp, |vote| !is_for(slot, &vote));
        } else if claim.patience != Patience::Wait
            && claim.count_said(|said| matches!(said, Standing::Waiting { obstacle: Obstacle::Yields, .. }))
                > 0
        {
            // If the other has entered instead of yielding, no push will say so.
            let backed_off = now.since(claim.since).max(Micros::millis(2));
            self.arm(stamp, now + backed_off);
        }
    }

    fn begin_turn(&mut self, stamp: Stamp, token: Token, last_token: Token, now: ClientTime) {
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        if !worth_handing_out(claim.deadline(), claim.terms.lease, now) {
            return;
        }
        let Some((id, line)) = claim.line.and_then(|id| Some((id, self.lines.get_mut(&id)?))) else { return };
        let (Some(&last_waiter), Some(holder)) = (line.waiters.back(), line.waiters.front().copied()) else {
            return;
        };
        line.waiters.pop_front();
        let misleads = claim.tally.votes().any(|vote| vote.number.token() != token);
        let ends = now + TURN;
        claim.phase = Phase::Serving(Turn { holder, token, last_token, last_waiter, ends, misleads });
        if line.shares_turns() {
            self.balance(id, now);
        } else {
            self.detach(stamp, now);
        }
        if misleads {
            self.arm(stamp, ends);
        }
        self.set_state(holder, State::Served { claim: stamp, token });
    }

    /// Takes the lock from `leaver`, and gives it to the next request of the turn or releases it.
    pub(super) fn pass_on(&mut self, stamp: Stamp, leaver: RequestId, now: ClientTime) {
        let Some(claim) = self.claims.get_mut(&stamp) else {
            return self.set_state(leaver, State::Ended(Ok(())));
        };
        let (line, deadline) = (claim.line.and_then(|id| self.lines.get_mut(&id)), claim.deadline());
        match &mut claim.phase {
            Phase::Serving(turn) if turn.holder == leaver => {
                let goes_on = now < turn.ends
                    && turn.token < turn.last_token
                    && worth_handing_out(deadline, claim.terms.lease, now);
                let in_turn = |next: &mut RequestId| goes_on && *next <= turn.last_waiter;
                let Some(next) = line.and_then(|line| line.waiters.pop_front_if(in_turn)) else {
                    return self.leave_for(stamp, Some(leaver), now);
                };
                let token = turn.token.next();
                (turn.holder, turn.token, turn.misleads) = (next, token, true);
                self.set_state(next, State::Served { claim: stamp, token });
                self.set_state(leaver, State::Ended(Ok(())));
            }
            Phase::Revoked { holder } if *holder == leaver => self.leave_for(stamp, Some(leaver), now),
            _ => self.set_state(leaver, State::Ended(Ok(()))),
        }
    }
}

/// A lock that is about to lapse is of no use to anybody: its renewal comes first.
fn worth_handing_out(deadline: Option<ClientTime>, lease: Micros, now: ClientTime) -> bool {
    deadline.is_some_and(|deadline| deadline.since(now) > lease.part(3))
}
