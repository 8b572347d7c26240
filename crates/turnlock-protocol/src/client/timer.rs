//! What a claim does when time passes: poll, renew, lapse, give up.

use super::claim::Phase;
use super::request::State;
use super::{Client, Failure, Patience, Readiness};
use crate::{ClientTime, Micros, Stamp};

/// How long a claim or a release goes unanswered before it is sent again.
pub(super) const RESEND: Micros = Micros::millis(250);

/// The longest gap between a waiter's polls, so that a lost push costs under a second.
const POLL: Micros = Micros::millis(750);

/// How long a try waits for yields.
const YIELD_WAIT: Micros = Micros::millis(1000);

/// How long a try or an awaited release waits for a majority to answer.
const ANSWER_WAIT: Micros = Micros::millis(3000);

impl Client {
    /// When [`Client::tick`] next has something to do.
    pub fn next_tick(&self) -> Option<ClientTime> {
        self.timers.first().map(|&(due, _)| due)
    }

    /// Does all that is due at `now`.
    pub fn tick(&mut self, now: ClientTime) {
        while let Some(&(due, stamp)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.remove(&(due, stamp));
            let Some(claim) = self.claims.get_mut(&stamp) else { continue };
            claim.due = None;
            self.check_loss(stamp, now);
            let next = match self.claims.get(&stamp).map(|claim| &claim.phase) {
                Some(Phase::Waiting { .. } | Phase::Won { .. }) => self.poll(stamp, now),
                Some(Phase::Serving(_)) => self.renew(stamp, now),
                Some(Phase::Revoked { .. }) => self.claims[&stamp].deadline(),
                Some(Phase::Leaving { .. }) => self.release_again(stamp, now),
                None => None,
            };
            if let Some(next) = next {
                self.arm(stamp, next);
            }
        }
    }

    /// Has the claim looked at by `due`.
    pub(super) fn arm(&mut self, stamp: Stamp, due: ClientTime) {
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        if claim.due.is_none_or(|armed| due < armed) {
            if let Some(armed) = claim.due.replace(due) {
                self.timers.remove(&(armed, stamp));
            }
            self.timers.insert((due, stamp));
        }
    }

    fn poll(&mut self, stamp: Stamp, now: ClientTime) -> Option<ClientTime> {
        let claim = self.claims.get_mut(&stamp)?;
        let mut gap = POLL.min(claim.terms.lease.part(4));
        if let Phase::Waiting { splits } = &mut claim.phase {
            *splits = 0;
        }
        if claim.patience != Patience::Wait {
            gap = gap.min(RESEND);
            let contested = claim.is_contested() && self.roster.readiness(now) == Readiness::Ready;
            if !contested && claim.patience == Patience::TryWhenReady {
                claim.since = now;
            }
            let (wait, failure) =
                if contested { (YIELD_WAIT, Failure::Busy) } else { (ANSWER_WAIT, Failure::Unreachable) };
            if let Some(line) = claim.line.filter(|_| now.since(claim.since) >= wait) {
                self.fail_line(line, failure, now, now);
                return None;
            }
        }
        self.tell_all(stamp);
        Some(now + gap)
    }

    /// Renews once a quarter of the lease has gone, and again until that is confirmed.
    fn renew(&mut self, stamp: Stamp, now: ClientTime) -> Option<ClientTime> {
        let claim = self.claims.get_mut(&stamp)?;
        let (deadline, lease) = (claim.deadline()?, claim.terms.lease);
        let Phase::Serving(turn) = &mut claim.phase else { return None };
        let (over, ends) = (now >= turn.ends, turn.ends);
        let misleads = over && std::mem::take(&mut turn.misleads);
        let spare = Micros(deadline.since(now).0.saturating_sub(lease.part(4).0 * 3));
        if over {
            self.detach(stamp, now);
        } else {
            self.arm(stamp, ends);
        }
        if spare > Micros::ZERO && !misleads {
            return Some(now + spare);
        }
        self.tell_all(stamp);
        Some(deadline.min(now + lease.part(8).min(Micros::millis(1000))))
    }

    fn release_again(&mut self, stamp: Stamp, now: ClientTime) -> Option<ClientTime> {
        let claim = self.claims.get_mut(&stamp)?;
        let Phase::Leaving { releaser, .. } = &mut claim.phase else { return None };
        let (waited, late) = (now.since(claim.since), claim.since + RESEND);
        let unconfirmed = releaser.take_if(|_| waited >= ANSWER_WAIT);
        if waited >= claim.terms.lease.max(ANSWER_WAIT) {
            // By now it has expired wherever it is left.
            claim.tally.seats.iter_mut().for_each(|seat| seat.present = false);
        }
        if let Some(releaser) = unconfirmed {
            let failure = self.roster.failure().unwrap_or(Failure::Unreachable);
            self.set_state(releaser, State::Ended(Err(failure)));
        }
        self.tell_all(stamp);
        self.check_left(stamp, now);
        Some(if now < late { late } else { now + RESEND.max(waited.part(4)) })
    }
}
