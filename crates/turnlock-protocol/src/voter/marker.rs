//! What a voter keeps for a whole namespace.

use serde::{Deserialize, Serialize};

use super::Queue;
use crate::mistake::Mistake;
use crate::{
    Answer, Batch, Micros, Notice, Op, Settings, Stamp, Token, Verdict, VoterId, VoterTime, WallTime,
};

/// How far tokens may run ahead of a voter's wall clock. Within it, voters
/// whose clocks differ still number their votes alike, which saves a round.
pub const LEAD: Micros = Micros::millis(100);

/// A voter's two clocks, read together.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Times leases.
    pub time: VoterTime,
    /// Seeds tokens.
    pub wall: WallTime,
}

impl Now {
    /// The highest token that a vote reserves by choice.
    pub fn ceiling(self) -> Token {
        Token::new((self.wall + LEAD).0)
    }
}

/// A voter's settings, grace and token floor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// The voter's identity.
    pub id: VoterId,
    /// What its clients agreed on.
    pub settings: Settings,
    /// Rises each time that the voter forgets. Claims of other epochs are void.
    pub epoch: u64,
    /// No new vote is cast before this.
    pub grace_until: VoterTime,
    /// At least every token recorded for a name that has no queue now.
    pub floor: Token,
    /// The highest stamp seen.
    pub latest: Stamp,
    /// From then on, no claim is live and none was made for a grace.
    pub quiet_at: VoterTime,
}

impl Marker {
    /// The marker of a store that has none. It cannot know whom it replaced, so it starts a grace.
    pub fn first_use(id: VoterId, settings: Settings, now: Now) -> Self {
        let mut marker = Self {
            id,
            settings,
            epoch: 0,
            grace_until: now.time,
            floor: Token::default(),
            latest: Stamp::default(),
            quiet_at: now.time,
        };
        marker.forget(now);
        marker
    }

    /// Voids all claims and starts a grace, because some state may have been lost.
    pub fn forget(&mut self, now: Now) {
        let grace = self.settings.grace;
        self.epoch += 1;
        // With no grace, a clock that reads lower later must not find one.
        let none = grace == Micros::ZERO || Mistake::NoGrace.is_made();
        self.grace_until = if none { VoterTime::default() } else { now.time + grace };
        // Other settings could cut this grace short, and would leave the floor ahead of the clock.
        self.quiet_at = self.quiet_at.max(self.grace_until);
        // The ceiling at the end of the grace is above any token that was forgotten.
        if !Mistake::NoFloor.is_made() {
            self.floor = self.floor.max(Now { wall: now.wall + grace, ..now }.ceiling());
        }
    }

    /// Checks a batch's settings, and notes its stamps and leases.
    ///
    /// # Errors
    ///
    /// The answer to send if the settings differ; the batch must not be applied.
    pub fn admit(&mut self, batch: &Batch, now: Now) -> Result<(), Answer> {
        if batch.settings != self.settings && !Mistake::AnySettings.is_made() {
            let quiet = now.time >= self.quiet_at;
            if !(quiet && batch.replace) {
                return Err(self.reply(now, Verdict::Mismatch { theirs: self.settings, quiet }));
            }
            self.settings = batch.settings;
            // The last tokens of the old voter list may be known only to other voters.
            self.forget(now);
        }
        for entry in &batch.entries {
            let mut busy = self.settings.grace;
            if let Op::Claim(claim) = &entry.op {
                self.latest = self.latest.max(claim.stamp);
                busy = busy.max(claim.terms.lease);
            }
            self.quiet_at = self.quiet_at.max(now.time + busy);
        }
        Ok(())
    }

    /// Whether `queue` has nothing left to keep. If so, the floor now covers
    /// its tokens, and the store deletes it.
    pub fn retire(&mut self, queue: &mut Queue, now: Now) -> bool {
        queue.expire(self, now);
        let spent = queue.claims.is_empty() && queue.cooldown.is_none();
        if spent && !Mistake::RetireForgets.is_made() {
            self.floor = self.floor.max(queue.recorded);
        }
        spent
    }

    /// The answer to an admitted batch.
    pub fn answer(&self, notices: Vec<Notice>, now: Now) -> Answer {
        self.reply(now, Verdict::Applied { grace: self.grace_left(now), notices })
    }

    /// What is left of the grace.
    pub fn grace_left(&self, now: Now) -> Micros {
        self.grace_until.since(now.time)
    }

    fn reply(&self, now: Now, verdict: Verdict) -> Answer {
        Answer { voter: self.id, wall: now.wall, latest: self.latest, verdict }
    }
}
