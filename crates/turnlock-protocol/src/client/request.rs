//! One task's wish for a lock, from asking to leaving.

use std::fmt;
use std::task::{Poll, Waker};

use super::line::LineId;
use super::{Client, Readiness, remove_and_shrink};
use crate::{ClientTime, Micros, Name, Stamp, Terms, Token};

/// A shorter silence than this is no evidence that the voters are out of reach.
const ANSWER_TIME: Micros = Micros::millis(100);

/// Identifies a request. Later requests have higher ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(u64);

/// What a request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Anything.
    Wait,
    /// Graces and outages, but not other claims.
    TryWhenReady,
    /// Nothing but the voters' answers.
    Try,
}

/// Why a request did not get its lock, or a release was not confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Somebody else has or wants the lock, or its cooldown is not over.
    Busy,
    /// Too many voters are in their grace.
    Recovering,
    /// Too few voters answer.
    Unreachable,
    /// Too many voters answer with an error.
    Refused,
    /// The voters do not agree with this client on the set-up.
    SetUp,
    /// Live claims on the name have this other limit.
    OtherLimit(u16),
    /// The name has too many claims.
    Full,
    /// The client takes no more requests.
    Closed,
}

/// Why a lock was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The lease ran out before a majority of the voters renewed it.
    Expired,
    /// Somebody revoked it.
    Revoked,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Expired => "its lease ran out before it could be renewed",
            Self::Revoked => "it was revoked",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum State {
    Waiting(LineId),
    /// It has the lock. It may not have been told yet.
    Served {
        claim: Stamp,
        token: Token,
    },
    /// The lock is gone. A revoked claim stays queued until the request ends.
    Lost {
        claim: Stamp,
        loss: Loss,
    },
    Releasing,
    Ended(Result<(), Failure>),
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) state: State,
    pub(super) asked: ClientTime,
    waker: Option<Waker>,
}

impl Client {
    /// Asks for a lock. Every request must be ended with [`Client::finish`].
    pub fn request(&mut self, name: Name, terms: Terms, patience: Patience, now: ClientTime) -> RequestId {
        self.last_request.0 += 1;
        let id = self.last_request;
        let line = self.line_for(id, name, terms, patience);
        self.requests.insert(id, Request { state: State::Waiting(line), asked: now, waker: None });
        self.balance(line, now);
        id
    }

    /// The request's token, once it has the lock. `Ok(None)` means that it had
    /// the lock and lost it unseen, and must be made again.
    pub fn poll_grant(
        &mut self,
        id: RequestId,
        waker: &Waker,
        now: ClientTime,
    ) -> Poll<Result<Option<Token>, Failure>> {
        match self.state(id) {
            State::Waiting(_) | State::Releasing => {
                self.listen(id, waker);
                Poll::Pending
            }
            State::Served { token, .. } => Poll::Ready(Ok(self.remaining(id, now).is_ok().then_some(token))),
            State::Lost { .. } => Poll::Ready(Ok(None)),
            State::Ended(result) => Poll::Ready(result.map(|()| None)),
        }
    }

    /// How long a granted lock is sure to be held.
    ///
    /// # Errors
    ///
    /// Why it is not held. That is final.
    pub fn remaining(&self, id: RequestId, now: ClientTime) -> Result<Micros, Loss> {
        match self.state(id) {
            State::Served { claim, .. } => {
                let deadline = self.claims.get(&claim).and_then(|claim| claim.deadline());
                deadline
                    .filter(|&deadline| now < deadline)
                    .map(|deadline| deadline.since(now))
                    .ok_or(Loss::Expired)
            }
            State::Lost { loss, .. } => Err(loss),
            _ => Err(Loss::Expired),
        }
    }

    /// Has `waker` woken at the request's next change, in place of any earlier one.
    pub fn listen(&mut self, id: RequestId, waker: &Waker) {
        match self.requests.get_mut(&id).map(|request| &mut request.waker) {
            Some(Some(old)) => old.clone_from(waker),
            Some(none) => *none = Some(waker.clone()),
            None => {}
        }
    }

    /// What keeps a waiting request from its lock, for when it times out.
    pub fn obstacle(&self, id: RequestId, now: ClientTime) -> Failure {
        let unanswered = || {
            let State::Waiting(line) = self.state(id) else { return None };
            let claim = self.claims.get(self.lines.get(&line)?.claims.front()?)?;
            let silent = !claim.is_serving() && claim.count_said(|_| true) < self.roster.majority();
            Some(silent && now.since(claim.since) >= ANSWER_TIME)
        };
        match self.roster.readiness(now) {
            Readiness::Ready if unanswered() != Some(true) => Failure::Busy,
            Readiness::Ready | Readiness::Pending => Failure::Unreachable,
            Readiness::Grace(_) => Failure::Recovering,
            Readiness::Failed(failure) => failure,
        }
    }

    /// Gives a lock up, and keeps the request for [`Client::poll_release`].
    pub fn release(&mut self, id: RequestId, now: ClientTime) {
        let state = self.state(id);
        if let Some(request) = self.requests.get_mut(&id) {
            (request.state, request.waker) = (State::Releasing, None);
        }
        self.vacate(id, state, now);
    }

    /// Ready once a majority has removed the claim, or the next local request has the lock.
    pub fn poll_release(&mut self, id: RequestId, waker: &Waker) -> Poll<Result<(), Failure>> {
        if let State::Ended(result) = self.state(id) {
            return Poll::Ready(result);
        }
        self.listen(id, waker);
        Poll::Pending
    }

    /// Ends a request in any state: withdraws it, or gives its lock up.
    pub fn finish(&mut self, id: RequestId, now: ClientTime) {
        if let Some(request) = remove_and_shrink(&mut self.requests, &id) {
            self.vacate(id, request.state, now);
        }
    }

    /// Fails every waiting request that had been made by the time `asked`.
    pub fn fail_waiting(&mut self, failure: Failure, asked: ClientTime, now: ClientTime) {
        let mut lines: Vec<_> = self.lines.keys().copied().collect();
        lines.sort_unstable();
        for line in lines {
            self.fail_line(line, failure, asked, now);
        }
    }

    fn vacate(&mut self, id: RequestId, state: State, now: ClientTime) {
        match state {
            State::Waiting(line) => self.step_out(line, id, now),
            State::Served { claim, .. } | State::Lost { claim, .. } => self.pass_on(claim, id, now),
            State::Releasing | State::Ended(_) => {}
        }
    }

    pub(super) fn state(&self, id: RequestId) -> State {
        self.requests.get(&id).map_or(State::Ended(Err(Failure::Closed)), |request| request.state)
    }

    pub(super) fn set_state(&mut self, id: RequestId, state: State) {
        if let Some(request) = self.requests.get_mut(&id) {
            request.state = state;
            self.woken.extend(request.waker.take());
        }
    }
}
