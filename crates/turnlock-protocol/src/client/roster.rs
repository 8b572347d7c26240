//! What a client knows of its voters, and whether they agree on the set-up.

use super::Failure;
use super::tally::majority;
use crate::mistake::Mistake;
use crate::{Answer, ClientTime, Micros, Settings, Verdict, VoterId};

/// The latest news of one voter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// None yet.
    Unknown,
    /// It answers, and votes from this time on.
    Up {
        /// The end of its grace.
        from: ClientTime,
    },
    /// It does not answer.
    Down,
    /// It answers with an error.
    Refusing,
    /// It has other settings.
    Mismatch {
        /// Those settings.
        theirs: Settings,
        /// They may be replaced.
        quiet: bool,
    },
    /// It is this other voter again.
    Twin(usize),
}

/// Whether locks can be granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// A majority votes.
    Ready,
    /// A majority answers, and votes after this long.
    Grace(Micros),
    /// Too few have answered.
    Pending,
    /// Waiting will not help.
    Failed(Failure),
}

/// The health of all of a client's voters.
#[derive(Debug)]
pub struct Roster {
    health: Vec<Health>,
    ids: Vec<Option<VoterId>>,
}

impl Roster {
    pub(super) fn new(voters: usize) -> Self {
        Self { health: vec![Health::Unknown; voters], ids: vec![None; voters] }
    }

    /// The health of each voter.
    pub fn health(&self) -> &[Health] {
        &self.health
    }

    /// How many voters make a majority.
    pub fn majority(&self) -> usize {
        majority(self.health.len())
    }

    /// Whether locks can be granted at `now`.
    pub fn readiness(&self, now: ClientTime) -> Readiness {
        if let Some(failure) = self.failure() {
            return Readiness::Failed(failure);
        }
        let starts = self.health.iter().filter_map(|health| match health {
            Health::Up { from } => Some(from.since(now)),
            _ => None,
        });
        let mut starts: Vec<_> = starts.collect();
        starts.sort_unstable();
        match starts.get(self.majority() - 1) {
            Some(&Micros::ZERO) if self.agrees() => Readiness::Ready,
            Some(&left) if self.agrees() => Readiness::Grace(left),
            _ => Readiness::Pending,
        }
    }

    /// Whether some voters have other settings, and these may be replaced:
    /// every voter has answered, and those that differ are quiet.
    pub fn may_replace(&self) -> bool {
        let fine =
            |health: &Health| matches!(health, Health::Up { .. } | Health::Mismatch { quiet: true, .. });
        !self.agrees() && self.health.iter().all(fine)
    }

    /// One voter that disagrees is enough to stop all grants: it may be the
    /// only one that two different voter lists have in common.
    pub(super) fn agrees(&self) -> bool {
        self.count(|health| matches!(health, Health::Mismatch { .. } | Health::Twin(_))) == 0
    }

    pub(super) fn failure(&self) -> Option<Failure> {
        let blocks_replacing = |health: &Health| {
            matches!(
                health,
                Health::Down | Health::Refusing | Health::Twin(_) | Health::Mismatch { quiet: false, .. }
            )
        };
        if !self.agrees() && self.count(blocks_replacing) > 0 {
            Some(Failure::SetUp)
        } else {
            self.denies(self.count(|health| *health == Health::Refusing)).then_some(Failure::Refused)
        }
    }

    /// Whether no majority is left without so many voters.
    pub(super) fn denies(&self, voters: usize) -> bool {
        self.health.len() - voters < self.majority()
    }

    pub(super) fn is_out(&self, voter: usize) -> bool {
        matches!(self.health[voter], Health::Down | Health::Refusing)
    }

    pub(super) fn set(&mut self, voter: usize, health: Health) {
        self.health[voter] = health;
    }

    /// Notes an answer, and returns the voter's health after it.
    pub(super) fn hear(&mut self, voter: usize, answer: &Answer, now: ClientTime) -> Health {
        self.ids[voter] = None;
        let twin = self.ids.iter().position(|id| *id == Some(answer.voter) && !Mistake::TwinVotes.is_made());
        self.ids[voter] = twin.is_none().then_some(answer.voter);
        self.health[voter] = match (twin, &answer.verdict) {
            (Some(twin), _) => Health::Twin(twin),
            (None, &Verdict::Mismatch { theirs, quiet }) => Health::Mismatch { theirs, quiet },
            (None, &Verdict::Applied { grace: Micros::ZERO, .. }) => Health::Up { from: ClientTime(0) },
            (None, &Verdict::Applied { grace, .. }) => Health::Up { from: now + grace },
        };
        self.health[voter]
    }

    /// Whether this voter is known to be distinct from all the others.
    pub(super) fn is_distinct(&self, voter: usize) -> bool {
        self.ids[voter].is_some()
    }

    fn count(&self, test: impl Fn(&Health) -> bool) -> usize {
        self.health.iter().filter(|health| test(health)).count()
    }
}
