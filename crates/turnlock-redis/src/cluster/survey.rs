//! Making the hashes act as one voter: one set of settings, and graces that run together.

use futures_util::future::{join_all, try_join_all};
use turnlock_core::voter::protocol::{
    Answer, Batch, ClientTime, Entry, Micros, Op, Stamp, Verdict, VoterId, WallTime,
};
use turnlock_core::{Error, ErrorKind};

use super::{ClusterLink, hashes};

/// What a link has heard from the hashes.
#[derive(Default)]
pub(super) struct Agreement {
    /// When a survey began that found no other settings.
    surveyed: Option<ClientTime>,
    /// The end of the grace that last led to a survey.
    grace_ends: ClientTime,
    /// The latest clock reading, and when it came.
    clock: (WallTime, ClientTime),
}

impl Agreement {
    /// Whether `batch` may go to its own hashes alone.
    ///
    /// A hash that has lost its marker takes the first settings that it is offered, so a client
    /// must have seen that the others have no different ones. One look is good for a grace: for
    /// that long, a hash that this client set up wrongly would cast no vote.
    pub(super) fn holds(&self, batch: &Batch) -> bool {
        !batch.replace && self.surveyed.is_some_and(|then| batch.sent.since(then) < batch.settings.grace)
    }

    /// Takes in what the hashes said to a batch, if any did, and makes it the voter's answer.
    pub(super) fn note(&mut self, heard: Option<Answer>, voter: VoterId, now: ClientTime) -> Answer {
        let Some(mut answer) = heard else {
            let verdict = Verdict::Applied { grace: self.grace_ends.since(now), notices: Vec::new() };
            return Answer { voter, wall: self.clock.0 + now.since(self.clock.1), latest: Stamp(0), verdict };
        };
        (answer.voter, self.clock) = (voter, (answer.wall, now));
        match answer.verdict {
            Verdict::Mismatch { .. } => self.surveyed = None,
            // Others may have forgotten as well, and their graces begin only when they are touched.
            Verdict::Applied { grace, .. } if grace > Micros::ZERO && now >= self.grace_ends => {
                (self.grace_ends, self.surveyed) = (now + grace, None);
            }
            Verdict::Applied { .. } => {}
        }
        answer
    }
}

impl ClusterLink {
    /// Probes every hash that is up, but writes to none while another has other settings.
    pub(super) async fn survey(&self, batch: &Batch) -> Result<Answer, Error> {
        let began = self.now();
        let answer = match self.objection(batch).await? {
            Some(Answer { verdict: Verdict::Mismatch { quiet: true, .. }, .. }) if batch.replace => None,
            objection => objection,
        };
        let answer = if answer.is_some() {
            answer
        } else {
            // Any operation has a hash sweep some dead names, which one that is seldom used would keep.
            let idle = |entry: &Entry| Entry { name: entry.name.clone(), op: Op::Release(Stamp(0)) };
            let probe = part(batch, batch.entries.first().map(idle).into_iter().collect());
            let answers = most(join_all((0..hashes::COUNT).map(|hash| self.send(hash, &probe))).await)?;
            answers.into_iter().map(|(_, answer)| answer).reduce(merge)
        };
        let mut agreement = self.agreement.lock();
        let answer = agreement.note(answer, self.id, self.now());
        if let Verdict::Applied { .. } = answer.verdict {
            agreement.surveyed = Some(began);
        }
        Ok(answer)
    }

    /// The answer of the hashes that have other settings. It is quiet only if no hash is down.
    async fn objection(&self, batch: &Batch) -> Result<Option<Answer>, Error> {
        let read = |hash| self.router.call(hash, |route| async move { route.table.marker().await });
        let markers = most(join_all((0..hashes::COUNT).map(read)).await)?;
        let probe = Batch { replace: false, ..part(batch, Vec::new()) };
        let mut asks = Vec::new();
        for (hash, marker) in &markers {
            if marker.as_ref().is_some_and(|marker| marker.settings != batch.settings) {
                asks.push(self.send(*hash, &probe));
            }
        }
        let mut answer = try_join_all(asks).await?.into_iter().reduce(merge);
        let Some(Answer { verdict: Verdict::Mismatch { quiet, .. }, .. }) = &mut answer else {
            return Ok(None);
        };
        *quiet &= markers.len() == hashes::COUNT;
        Ok(answer)
    }
}

/// The hashes that gave a result, with it. They must be a majority, and none may be of another format.
fn most<T>(results: Vec<Result<T, Error>>) -> Result<Vec<(usize, T)>, Error> {
    let (mut values, mut fault) = (Vec::new(), None::<Error>);
    for (hash, result) in results.into_iter().enumerate() {
        match result {
            Ok(value) => values.push((hash, value)),
            Err(error) if error.kind() == ErrorKind::Misconfigured => return Err(error),
            Err(error) => fault = Some(error),
        }
    }
    fault.filter(|_| values.len() <= hashes::COUNT / 2).map_or(Ok(values), Err)
}

/// `batch` with other entries.
pub(super) fn part(batch: &Batch, entries: Vec<Entry>) -> Batch {
    let &Batch { client, ref process, sent, settings, replace, .. } = batch;
    Batch { client, process: process.clone(), sent, settings, replace, entries }
}

pub(super) fn merge(a: Answer, b: Answer) -> Answer {
    let verdict = match (a.verdict, b.verdict) {
        (Verdict::Applied { grace, notices: mut more }, Verdict::Applied { grace: other, mut notices }) => {
            if more.len() > notices.len() {
                std::mem::swap(&mut more, &mut notices);
            }
            notices.append(&mut more);
            Verdict::Applied { grace: grace.max(other), notices }
        }
        (Verdict::Mismatch { theirs, quiet }, Verdict::Mismatch { quiet: too, .. }) => {
            Verdict::Mismatch { theirs, quiet: quiet && too }
        }
        (mismatch @ Verdict::Mismatch { .. }, _) | (_, mismatch) => mismatch,
    };
    Answer { voter: a.voter, wall: a.wall.max(b.wall), latest: a.latest.max(b.latest), verdict }
}
