//! Turns the protocol's failures into errors that name the cause and the fix.

use std::fmt::Write;
use std::time::Duration;

use turnlock_protocol::ClientTime;
use turnlock_protocol::client::{Failure, Health, Readiness};
use turnlock_protocol::voter::MAX_CLAIMS;

use super::{Engine, State};
use crate::error::readable;
use crate::{Error, ErrorKind};

pub(super) fn is_out(health: Health) -> bool {
    matches!(health, Health::Down | Health::Refusing)
}

pub(crate) fn silent(waited: Duration) -> Error {
    Error::new(ErrorKind::Unreachable, format!("no answer within {}", readable(waited)))
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "these locks were closed; connect again to take more")
}

/// The error for a call that the voters in `faults` kept from a majority. `outcome` says what is left.
pub(crate) fn too_few(engine: &Engine, faults: &[(usize, Error)], outcome: &str) -> Error {
    let voters = &engine.config.voters;
    let spare = voters.len() - engine.config.majority();
    let refusals =
        faults.iter().map(|(_, fault)| fault.kind()).filter(|&kind| kind != ErrorKind::Unreachable);
    let kind = refusals.clone().nth(spare).unwrap_or(ErrorKind::Unreachable);
    if let ([voter], [(_, fault)]) = (&voters[..], faults) {
        return Error::new(kind, format!("{}: {fault}; {outcome}", voter.address()));
    }
    let (all, working) = (voters.len(), voters.len() - faults.len());
    let mut message =
        format!("only {working} of {all} voters work, and {} are needed; {outcome}", all - spare);
    for (voter, fault) in faults {
        _ = write!(message, "\n  {}  {fault}", voters[*voter].address());
    }
    Error::new(kind, message)
}

impl Engine {
    /// The error for `failure`. `outcome` says what is left, as in `"x" was not taken`.
    pub(crate) fn explain(&self, failure: Failure, outcome: &str) -> Error {
        let (kind, cause) = match failure {
            Failure::Closed => return closed(),
            Failure::Unreachable | Failure::Refused => {
                return self.with(|state, now| too_few(self, &state.faults(failure, now), outcome));
            }
            Failure::Busy => {
                (ErrorKind::TimedOut, "others have the lock, or its cooldown is not over".into())
            }
            Failure::Recovering => (ErrorKind::Recovering, self.with(|state, now| state.grace(now))),
            Failure::SetUp => (ErrorKind::Misconfigured, self.with(|state, _| self.disagreement(state))),
            Failure::OtherLimit(limit) => {
                let cause = format!("others use this lock with a limit of {limit}, and all must agree");
                (ErrorKind::Misconfigured, cause)
            }
            Failure::Full => {
                let cause = format!(
                    "the lock has the most claims allowed ({MAX_CLAIMS}), or on peers this client or its \
                     namespace has; hold or wait for fewer at once"
                );
                (ErrorKind::Refused, cause)
            }
        };
        Error::new(kind, format!("{outcome}: {cause}"))
    }

    /// Why the voters and this client do not agree on the set-up.
    pub(crate) fn disagreement(&self, state: &State) -> String {
        let (ours, address) = (self.config.settings, |voter: usize| self.config.voters[voter].address());
        let describe = |(voter, health): (usize, &Health)| match *health {
            Health::Twin(twin) => Some(format!(
                "{} and {} are the same server, which must not vote twice; list it once",
                address(twin),
                address(voter),
            )),
            Health::Mismatch { theirs, .. } => {
                let difference = if theirs.voters == ours.voters {
                    let [theirs, ours] = [theirs.grace, ours.grace].map(readable);
                    format!("has a grace of {theirs}, not {ours}; use grace={theirs}")
                } else {
                    "is used with another list of voters; use the same list (or, if only the \
                     spelling differs, the same set=NAME)"
                        .into()
                };
                Some(format!(
                    "{} {difference}, or another namespace. To change it, stop every client, wait {}, \
                     and start them again while all the voters are up",
                    address(voter),
                    readable(theirs.grace),
                ))
            }
            _ => None,
        };
        let found = state.client.roster().health().iter().enumerate().find_map(describe);
        found.unwrap_or_else(|| "the voters had another grace or list of voters".into())
    }
}

impl State {
    fn faults(&self, failure: Failure, now: ClientTime) -> Vec<(usize, Error)> {
        let roster = self.client.roster();
        let seen_out = roster.health().iter().filter(|health| is_out(**health)).count();
        let explained = roster.health().len() - seen_out < roster.majority();
        // By the time that a refused task runs, the voters may be up again, or down.
        let was_refused = failure == Failure::Refused && roster.readiness(now) != Readiness::Failed(failure);
        let voters = roster.health().iter().zip(&self.news).enumerate();
        let faults = voters.filter_map(|(voter, (&health, news))| {
            let refusal = news.refusal.clone().filter(|_| was_refused);
            let fault = refusal.or_else(|| news.fault.clone().filter(|_| is_out(health)));
            // A voter that is silent may not be down yet.
            let quiet = health == Health::Unknown || (failure == Failure::Unreachable && !explained);
            let recent = now.since(news.heard) < super::STRAGGLERS.into();
            let unanswered = || Error::new(ErrorKind::Unreachable, "no answer in time");
            Some((voter, fault.or_else(|| (quiet && (!recent || self.news.len() == 1)).then(unanswered))?))
        });
        faults.collect()
    }

    fn grace(&self, now: ClientTime) -> String {
        let left = match self.client.roster().readiness(now) {
            Readiness::Grace(left) => format!(", in {}", readable(left)),
            _ => String::new(),
        };
        format!(
            "the store is new or may have forgotten its locks, and grants none until its grace ends{left}"
        )
    }
}
