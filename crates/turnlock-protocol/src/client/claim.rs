//! A claim as its owner sees it: made, waiting, and at last released.

use super::line::LineId;
use super::request::State;
use super::tally::{Seat, Tally};
use super::timer::RESEND;
use super::turn::Turn;
use super::{Client, Failure, Health, Patience, RequestId, Roster, remove_and_shrink};
use crate::{ClientTime, Mode, Name, Obstacle, Stamp, Standing, Terms, Token};

#[derive(Debug)]
pub(super) enum Phase {
    /// `splits` counts the slots tried since the last poll.
    Waiting {
        splits: u8,
    },
    /// It has a majority, and waits for `record` or its cooldown to be recorded.
    Won {
        record: Token,
    },
    Serving(Turn),
    /// It keeps its place, unrenewed, until its holder lets go or its votes lapse.
    Revoked {
        holder: RequestId,
    },
    /// `blocking` until a majority has removed it.
    Leaving {
        releaser: Option<RequestId>,
        blocking: bool,
    },
}

#[derive(Debug)]
pub(super) struct LocalClaim {
    pub(super) name: Name,
    pub(super) terms: Terms,
    /// The line that it may still serve.
    pub(super) line: Option<LineId>,
    pub(super) patience: Patience,
    pub(super) phase: Phase,
    /// When it began to wait, or to leave.
    pub(super) since: ClientTime,
    pub(super) slot: u16,
    pub(super) tally: Tally,
    /// Its entry in the client's timers.
    pub(super) due: Option<ClientTime>,
}

impl LocalClaim {
    pub(super) fn deadline(&self) -> Option<ClientTime> {
        self.tally.deadline(self.slot)
    }

    pub(super) fn is_serving(&self) -> bool {
        matches!(self.phase, Phase::Serving(_))
    }

    /// How many voters last said something that passes `test`.
    pub(super) fn count_said(&self, test: impl Fn(Standing) -> bool) -> usize {
        self.tally.seats.iter().filter(|seat| seat.said.is_some_and(&test)).count()
    }

    /// Whether another claim, or a cooldown, is known to be in its way.
    pub(super) fn is_contested(&self) -> bool {
        let in_the_way =
            |said| matches!(said, Standing::Waiting { obstacle, .. } if obstacle != Obstacle::Grace);
        let split = || self.tally.votes().count() >= self.tally.majority();
        matches!(self.phase, Phase::Waiting { .. }) && (self.count_said(in_the_way) > 0 || split())
    }

    /// Why waiting any longer is of no use, if that is so.
    pub(super) fn denial(&self, roster: &Roster) -> Option<Failure> {
        let (mut out, mut grace, mut busy, mut refusing, mut refusal) = (0, 0, 0, 0, None);
        for (voter, seat) in self.tally.seats.iter().enumerate() {
            match seat.said {
                Some(Standing::OtherLimit(limit)) => {
                    (refusing, refusal) = (refusing + 1, Some(Failure::OtherLimit(limit)))
                }
                Some(Standing::Full) => (refusing, refusal) = (refusing + 1, Some(Failure::Full)),
                _ if roster.is_out(voter) => out += 1,
                Some(Standing::Waiting { obstacle: Obstacle::Grace, .. }) => grace += 1,
                Some(Standing::Waiting { obstacle: Obstacle::Behind | Obstacle::Cooldown, .. }) => busy += 1,
                _ => {}
            }
        }
        if refusing > 0 && roster.denies(out + refusing) {
            refusal
        } else if self.patience == Patience::Wait || roster.denies(out) {
            None
        } else if roster.denies(out + grace) {
            (self.patience == Patience::Try).then_some(Failure::Recovering)
        } else {
            (busy > 0 && roster.denies(out + grace + busy + refusing)).then_some(Failure::Busy)
        }
    }
}

impl Client {
    pub(super) fn make_claim(&mut self, id: LineId, now: ClientTime) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        let stamp = self.clock.issue(now);
        line.claims.push_back(stamp);
        let slot = match line.terms.mode {
            // Scattered first choices seldom meet, so the voters pick alike.
            Mode::Limited(limit) => {
                let scattered = (stamp.0 ^ self.id.0).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48;
                scattered as u16 % limit.max(1)
            }
            Mode::Exclusive | Mode::Shared => 0,
        };
        let (name, terms, patience) = (line.name.clone(), line.terms.clone(), line.patience);
        self.add_claim(stamp, name, terms, now);
        if let Some(claim) = self.claims.get_mut(&stamp) {
            (claim.line, claim.patience, claim.slot) = (Some(id), patience, slot);
        }
        self.tell_all(stamp);
    }

    pub(super) fn add_claim(&mut self, stamp: Stamp, name: Name, terms: Terms, now: ClientTime) {
        let due = now + RESEND.min(terms.lease.part(8));
        let claim = LocalClaim {
            name,
            terms,
            line: None,
            patience: Patience::Wait,
            phase: Phase::Waiting { splits: 0 },
            since: now,
            slot: 0,
            tally: Tally::new(self.unsent.len()),
            due: Some(due),
        };
        self.claims.insert(stamp, claim);
        self.timers.insert((due, stamp));
    }

    /// Releases a claim. Its line, if it has waiters left, claims anew.
    pub(super) fn leave(&mut self, stamp: Stamp, now: ClientTime) {
        self.leave_for(stamp, None, now);
    }

    /// The same, and tells `releaser` when a majority has removed it.
    pub(super) fn leave_for(&mut self, stamp: Stamp, releaser: Option<RequestId>, now: ClientTime) {
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        claim.phase = Phase::Leaving { releaser, blocking: true };
        claim.since = now;
        self.leaving.blocking += 1;
        self.leaving.lingering += 1;
        self.tell_all(stamp);
        self.arm(stamp, now + RESEND);
        self.detach(stamp, now);
        self.check_left(stamp, now);
    }

    /// Confirms a release at a majority, and forgets a claim that no voter has.
    pub(super) fn check_left(&mut self, stamp: Stamp, now: ClientTime) {
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        let Phase::Leaving { releaser, blocking } = &mut claim.phase else { return };
        let present = claim.tally.seats.iter().filter(|seat| seat.present).count();
        let (mut confirmed, due) = (None, claim.due);
        // A voter that is down never had the claim, but it cannot vote for the next one either. One in its
        // grace, or too far behind to have had the claim, may not yet: the others get time to answer first.
        let late = now.since(claim.since) >= RESEND;
        let is_free = |(seat, health): &(&Seat, &Health)| {
            !seat.present && matches!(health, Health::Up { from } if late || (seat.removed && *from <= now))
        };
        let free = claim.tally.seats.iter().zip(self.roster.health()).filter(is_free).count();
        if *blocking && (present == 0 || free >= self.roster.majority()) {
            *blocking = false;
            self.leaving.blocking -= 1;
            confirmed = releaser.take();
        }
        if let Some(releaser) = confirmed {
            self.set_state(releaser, State::Ended(Ok(())));
        }
        if present == 0 {
            self.leaving.lingering -= 1;
            remove_and_shrink(&mut self.claims, &stamp);
            if let Some(due) = due {
                self.timers.remove(&(due, stamp));
            }
        }
    }
}
