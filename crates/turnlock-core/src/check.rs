//! The checks behind `turnlock doctor`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::timeout;
use turnlock_protocol::client::Health;
use turnlock_protocol::{Answer, Verdict};

use crate::engine::{Engine, silent};
use crate::error::readable;
use crate::voter::{Link, host_now};
use crate::{Error, ErrorKind};

const PATIENCE: Duration = Duration::from_secs(5);
const PROBES: usize = 5;

/// What [`Builder::check`](crate::Builder::check) found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// About each voter.
    pub voters: Vec<VoterReport>,
    /// About the voters together.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether locks can be taken, at least once any grace is over.
    pub fn works(&self) -> bool {
        is_sound(&self.findings)
    }
}

/// What was found about one voter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VoterReport {
    /// Where it is.
    pub address: String,
    /// The result of each check.
    pub findings: Vec<Finding>,
}

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked, in a word or two.
    pub check: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub fix: Option<String>,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// All is well.
    Ok,
    /// Locks work, but more slowly or with less margin than they might.
    Warning,
    /// The voter, or the voters together, cannot grant locks.
    Error,
}

impl Finding {
    /// A check that passed.
    pub fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, severity: Severity::Ok, detail: detail.into(), fix: None }
    }

    /// Something that should be fixed.
    pub fn warning(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    /// Something that must be fixed.
    pub fn error(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Error, ..Self::warning(check, detail, fix) }
    }
}

fn is_sound(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| finding.severity < Severity::Error)
}

pub(crate) async fn run(engine: &Arc<Engine>) -> Report {
    let checks = engine.config.voters.iter().enumerate().map(async |(at, voter)| {
        let mut findings = Vec::new();
        let checked = timeout(PATIENCE, check_voter(engine, at, &mut findings)).await;
        if let Err(error) = checked.unwrap_or_else(|_| Err(silent(PATIENCE))) {
            let (check, fix) = match error.kind() {
                ErrorKind::Unreachable => {
                    ("reachability", "check the address, and that the server is running")
                }
                _ => ("access", "change the URL or the server's settings to remove that cause"),
            };
            findings.push(Finding::error(check, error.to_string(), fix));
        }
        VoterReport { address: voter.address(), findings }
    });
    let voters = join_all(checks).await;
    Report { findings: check_together(engine, &voters), voters }
}

async fn check_voter(engine: &Arc<Engine>, at: usize, findings: &mut Vec<Finding>) -> Result<(), Error> {
    let link = engine.config.voters[at].connect(engine.listening_session(at)).await?;
    let (mut round_trip, mut answer) = probe(engine, at, &*link).await?;
    for _ in 1..PROBES {
        let (time, next) = probe(engine, at, &*link).await?;
        (round_trip, answer) = (round_trip.min(time), next);
    }
    let apart = Duration::from_micros(answer.wall.0.abs_diff(host_now().wall.0));
    findings.push(Finding::ok("reachability", "it answers"));

    findings.extend(check_times(round_trip, apart, engine.config.lease));
    if let Verdict::Applied { grace, .. } = answer.verdict {
        findings.push(if grace.0 > 0 {
            Finding::warning(
                "grace",
                "it is new or may have forgotten its locks",
                format!("wait {}", readable(grace)),
            )
        } else {
            Finding::ok("grace", "over")
        });
    }
    findings.extend(link.check().await?);
    Ok(())
}

/// `apart` is how far the voter's clock is from this host's.
fn check_times(round_trip: Duration, apart: Duration, lease: Duration) -> [Finding; 2] {
    let judge = |check, is_bad, detail: String, fix: &str| {
        if is_bad { Finding::warning(check, detail, fix) } else { Finding::ok(check, detail) }
    };
    let longer = "use a lease and a grace of at least ten round trips";
    let ntp = "run NTP: tokens rise only while the stores' clocks agree within the grace";
    [
        judge("round trip", round_trip > lease / 10, format!("{round_trip:.1?}"), longer),
        judge("clock", apart > lease / 2, format!("{} from this host's", readable(apart)), ntp),
    ]
}

async fn probe(engine: &Engine, at: usize, link: &dyn Link) -> Result<(Duration, Answer), Error> {
    let (batch, start) = (engine.with(|state, now| state.client.probe(now)), Instant::now());
    let answer = link.exchange(&batch).await?;
    let round_trip = start.elapsed();
    engine.with(|state, now| state.client.answered(at, &batch, answer.clone(), now));
    Ok((round_trip, answer))
}

fn check_together(engine: &Engine, voters: &[VoterReport]) -> Vec<Finding> {
    let (majority, set_up) = engine.with(|state, _| {
        let roster = state.client.roster();
        let differs = |health: &Health| matches!(health, Health::Mismatch { .. } | Health::Twin(_));
        let set_up = if roster.may_replace() {
            let detail = "the voters have another grace or list of voters, which nobody has used of late";
            Some(Finding::warning("set-up", detail, "none, if that is meant: the first lock replaces them"))
        } else if roster.health().iter().any(differs) {
            Some(Finding::error("set-up", "a voter disagrees with this client", engine.disagreement(state)))
        } else {
            let heard = roster.health().iter().any(|health| *health != Health::Unknown);
            heard.then(|| Finding::ok("set-up", "the voters that answer agree with this client"))
        };
        (roster.majority(), set_up)
    });
    let working = voters.iter().filter(|voter| is_sound(&voter.findings)).count();
    let detail = format!("{working} of {} voters work, and a lock needs {majority}", voters.len());
    let quorum = if working < majority {
        Finding::error("quorum", detail, "mend the voters that fail")
    } else if working < voters.len() {
        Finding::warning("quorum", detail, "mend the voters that fail")
    } else if voters.len().is_multiple_of(2) {
        Finding::warning("quorum", detail, "use an odd number: one voter fewer survives as many failures")
    } else {
        Finding::ok("quorum", detail)
    };
    [quorum].into_iter().chain(set_up).collect()
}

#[cfg(test)]
mod tests {
    use super::Severity::{Ok, Warning};
    use super::*;

    #[test]
    fn a_distant_voter_or_a_wrong_clock_gets_a_warning() {
        let severities = |round_trip, apart| {
            let [round_trip, apart, lease] = [round_trip, apart, 10_000].map(Duration::from_millis);
            check_times(round_trip, apart, lease).map(|finding| finding.severity)
        };
        assert_eq!(severities(1_000, 5_000), [Ok, Ok]);
        assert_eq!(severities(1_001, 0), [Warning, Ok]);
        assert_eq!(severities(0, 5_001), [Ok, Warning]);
    }
}
