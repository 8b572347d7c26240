//! One name's claims at one voter, and the operations on them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Marker, Now, Outbox};
use crate::mistake::Mistake;
use crate::{
    Batch, Claim, ClientTime, Entry, Kept, Micros, Mode, Name, Notice, Obstacle, Op, Process, Standing,
    Terms, Ticket, Token, Vote, VoterTime, WallTime,
};

/// The most claims that a voter queues for one name.
pub const MAX_CLAIMS: usize = 20_000;

/// All that a voter keeps for one name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    /// The marker's epoch when this was last touched.
    pub epoch: u64,
    /// The highest token recorded for the name.
    pub recorded: Token,
    /// No vote is cast before this ends, except for a claim that has entered and needs no cooldown recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cooldown: Option<Cooldown>,
    /// In ticket order.
    pub claims: Vec<Queued>,
}

/// The end of a cooldown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cooldown {
    /// On the clock that times it.
    pub until: VoterTime,
    /// On the wall clock, the only one that means the same after a reboot.
    pub wall: WallTime,
}

/// A claim as a voter keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    /// Its identity and place.
    pub ticket: Ticket,
    /// What it asks for.
    pub terms: Terms,
    /// Where its owner runs.
    pub process: Arc<Process>,
    /// When it got its vote, or else when it joined.
    pub since: VoterTime,
    /// It expires a lease after this.
    pub renewed: VoterTime,
    /// The `sent` of the batch that last renewed it.
    pub sent: ClientTime,
    /// See [`Claim::span`].
    pub span: u16,
    /// See [`Claim::slot`].
    pub slot: u16,
    /// See [`Claim::entered`].
    pub entered: bool,
    /// It is renewed no more.
    pub revoked: bool,
    /// See [`Claim::token`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    /// The vote that it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vote: Option<Vote>,
    /// Its owner is due a notice. Never set between batches.
    #[serde(skip)]
    pub tell: bool,
}

impl Queued {
    /// When the claim is dropped unless it is renewed.
    pub fn expires(&self) -> VoterTime {
        self.renewed + self.terms.lease
    }

    /// The notice of its vote or its revocation, if it has either.
    pub fn news(&self, name: &Name) -> Option<Notice> {
        let standing = if self.revoked { Standing::Revoked } else { Standing::Voted(self.vote?) };
        Some(self.notice(name, standing))
    }

    fn notice(&self, name: &Name, standing: Standing) -> Notice {
        Notice { name: name.clone(), ticket: self.ticket, sent: self.sent, standing }
    }
}

impl Queue {
    /// The queue of a name that has none.
    pub fn new(marker: &Marker) -> Self {
        Self { epoch: marker.epoch, recorded: marker.floor, cooldown: None, claims: Vec::new() }
    }

    /// Applies `entries`, all on this name, and votes for whoever is then first.
    pub fn apply(&mut self, entries: &[Entry], batch: &Batch, marker: &Marker, now: Now, out: &mut Outbox) {
        let Some(Entry { name, .. }) = entries.first() else { return };
        self.expire(marker, now);
        for entry in entries {
            let ticket = |stamp| Ticket { stamp, client: batch.client };
            match &entry.op {
                Op::Claim(claim) => match self.join(ticket(claim.stamp), claim, batch, now) {
                    Ok(at) => self.renew(at, claim, batch.sent, marker, now),
                    Err(standing) => out.post(Notice {
                        name: name.clone(),
                        ticket: ticket(claim.stamp),
                        sent: batch.sent,
                        standing,
                    }),
                },
                Op::Release(stamp) => {
                    if let Ok(at) = self.find(ticket(*stamp)) {
                        self.claims.remove(at);
                    }
                }
                Op::Revoke(ticket) if Mistake::RevokeRemoves.is_made() => {
                    self.claims.retain(|claim| claim.ticket != *ticket);
                }
                Op::Revoke(ticket) => {
                    if let Ok(at) = self.find(*ticket) {
                        self.claims[at].revoked = true;
                        self.claims[at].tell = true;
                    }
                }
            }
        }
        let awaits_yields = self.cast_votes(marker, now);
        self.tell_owners(name, awaits_yields, marker, now, out);
    }

    /// When nothing will be left to keep, unless somebody renews.
    pub fn lasts_until(&self) -> VoterTime {
        let cooldown = self.cooldown.map(|cooldown| cooldown.until);
        self.claims.iter().map(Queued::expires).chain(cooldown).max().unwrap_or_default()
    }

    pub(super) fn expire(&mut self, marker: &Marker, now: Now) {
        if self.epoch != marker.epoch {
            self.epoch = marker.epoch;
            self.recorded = self.recorded.max(marker.floor);
            self.claims.clear();
            if let Some(cooldown) = &mut self.cooldown {
                cooldown.until = now.time + cooldown.wall.since(now.wall);
            }
        }
        self.claims.retain(|claim| claim.expires() > now.time);
        self.cooldown.take_if(|cooldown| cooldown.until <= now.time);
    }

    fn find(&self, ticket: Ticket) -> Result<usize, usize> {
        self.claims.binary_search_by_key(&ticket, |claim| claim.ticket)
    }

    fn join(&mut self, ticket: Ticket, claim: &Claim, batch: &Batch, now: Now) -> Result<usize, Standing> {
        let at = match self.find(ticket) {
            Ok(at) => return Ok(at),
            Err(at) => at,
        };
        // A holder is never turned away: its claim can only block.
        if !claim.entered {
            if self.claims.len() >= MAX_CLAIMS {
                return Err(Standing::Full);
            }
            let limit = |terms: &Terms| match terms.mode {
                Mode::Limited(limit) => Some(limit),
                Mode::Exclusive | Mode::Shared => None,
            };
            if let Some(ours) = limit(&claim.terms)
                && let Some(theirs) = self.claims.iter().find_map(|other| limit(&other.terms))
                && theirs != ours
            {
                return Err(Standing::OtherLimit(theirs));
            }
        }
        let queued = Queued {
            ticket,
            terms: claim.terms.clone(),
            process: batch.process.clone(),
            since: now.time,
            renewed: now.time,
            sent: batch.sent,
            span: claim.span,
            slot: claim.slot,
            entered: false,
            revoked: false,
            token: None,
            vote: None,
            tell: false,
        };
        self.claims.insert(at, queued);
        Ok(at)
    }

    fn renew(&mut self, at: usize, claim: &Claim, sent: ClientTime, marker: &Marker, now: Now) {
        let queued = &mut self.claims[at];
        queued.tell = true;
        // An overtaken message has nothing to add to the one that overtook it.
        if queued.revoked || sent < queued.sent {
            return;
        }
        queued.renewed = now.time;
        queued.sent = sent;
        queued.span = claim.span;
        queued.slot = claim.slot;
        queued.entered |= claim.entered;
        queued.token = queued.token.max(claim.token);
        queued.vote.take_if(|vote| vote.number <= claim.spent);
        if let Some(vote) = &mut queued.vote {
            vote.asked &= !queued.entered;
        }

        let Some(Kept { number, slot, record, cool }) = claim.kept else { return };
        if queued.vote.is_none() && now.time < marker.grace_until && !Mistake::RenewalExtends.is_made() {
            queued.vote = Some(Vote { number, slot, ..Vote::default() });
        }
        if Mistake::RecordWithoutVote.is_made() {
            self.recorded = self.recorded.max(record);
        }
        let Some(vote) = queued.vote.as_mut().filter(|vote| vote.number == number) else { return };
        vote.recorded = vote.recorded.max(record);
        self.recorded = self.recorded.max(record);
        if let Some(gap) = queued.terms.cooldown.filter(|_| cool && !vote.cooled) {
            vote.cooled = true;
            if self.cooldown.is_none_or(|cooldown| cooldown.until < now.time + gap) {
                self.cooldown = Some(Cooldown { until: now.time + gap, wall: now.wall + gap });
            }
        }
    }

    fn tell_owners(
        &mut self,
        name: &Name,
        awaits_yields: Option<usize>,
        marker: &Marker,
        now: Now,
        out: &mut Outbox,
    ) {
        let (obstacle, until) = if now.time < marker.grace_until {
            (Obstacle::Grace, Some(marker.grace_until))
        } else if let Some(cooldown) = self.cooldown {
            (Obstacle::Cooldown, Some(cooldown.until))
        } else {
            let voted = self.claims.iter().filter(|claim| claim.vote.is_some());
            (Obstacle::Behind, voted.map(Queued::expires).min())
        };
        let retry = until.map_or(Micros::ZERO, |until| until.since(now.time));
        for (at, claim) in self.claims.iter_mut().enumerate() {
            if std::mem::take(&mut claim.tell) {
                let obstacle = if awaits_yields == Some(at) { Obstacle::Yields } else { obstacle };
                let waiting = || claim.notice(name, Standing::Waiting { obstacle, retry });
                out.post(claim.news(name).unwrap_or_else(waiting));
            }
        }
    }
}
