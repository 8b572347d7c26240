//! Asking all the sentinels, and counting their answers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use turnlock_core::voter::Session;
use turnlock_core::voter::protocol::{ClientTime, Micros};
use turnlock_core::{Error, ErrorKind, Finding};

use super::group::{Confirmation, Group};
use super::report::{self, Primary, Report};
use crate::address::Address;
use crate::error::{misconfigured, unreachable};
use crate::node::{Mode, Node};

/// How long a sentinel may take to answer, with the connecting.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The most addresses that one round asks.
const MAX_ASKED: usize = 64;

type Connection = Arc<tokio::sync::Mutex<Option<Node>>>;

/// One link's connections to the sentinels.
pub(super) struct Poller {
    pub(super) group: Arc<Group>,
    pub(super) session: Session,
    connections: Mutex<HashMap<Address, Connection>>,
}

/// The answers to one round of questions.
#[derive(Default)]
struct Round {
    reports: Vec<(Address, Report)>,
    faults: Vec<(Address, Error)>,
    /// How many sentinels there are at least, whatever the answers say.
    least: usize,
}

impl Poller {
    pub(super) fn new(group: Arc<Group>, session: Session) -> Self {
        Self { group, session, connections: Mutex::default() }
    }

    /// The primary that a majority names, and a time before they did. It asks again after `max_age`.
    pub(super) async fn confirm(&self, max_age: Micros) -> Result<(Primary, ClientTime), Error> {
        let asked = self.session.clock.now();
        if let Some(latest) = self.group.latest.lock().as_ref().filter(|it| asked.since(it.asked) < max_age) {
            return Ok((latest.primary.clone(), latest.asked));
        }
        let round = Box::pin(self.round(|round| round.winner().is_some())).await;
        round.check_listed_once(&self.group.seeds.addresses)?;
        let primary = round.winner().ok_or_else(|| round.failure(&self.group.seeds.addresses))?.clone();
        let others = round.reports.iter().flat_map(|(_, report)| &report.others);
        let members = BTreeSet::from_iter(others.map(|(_, address)| address.clone()));
        let members = Vec::from_iter(members.into_iter().take(MAX_ASKED));
        let mut latest = self.group.latest.lock();
        latest.take_if(|latest| latest.asked <= asked);
        let latest = latest.get_or_insert(Confirmation { primary, asked, size: round.told_size(), members });
        Ok((latest.primary.clone(), latest.asked))
    }

    pub(super) async fn check(&self, primary: &Primary) -> Finding {
        let round = self.round(|_| false).await;
        let (backers, size) = (round.backers(primary), round.size());
        let detail = format!("{backers} of {size} name {}{}", primary.address, round.each_fault());
        if let Err(twice) = round.check_listed_once(&self.group.seeds.addresses) {
            Finding::error("sentinels", detail, twice.to_string())
        } else if backers < size {
            let fix =
                "locks need a majority: start the others, or forget those that are gone with SENTINEL RESET";
            Finding::warning("sentinels", detail, fix)
        } else if size < 3 {
            Finding::warning("sentinels", detail, "run at least three: now each one is needed for every lock")
        } else {
            Finding::ok("sentinels", detail)
        }
    }

    /// Asks the sentinels that are listed, remembered or told of, until there is `enough`.
    async fn round(&self, enough: impl Fn(&Round) -> bool) -> Round {
        let mut next = self.group.seeds.addresses.clone();
        let mut round = Round { least: next.len(), ..Round::default() };
        if let Some(latest) = &*self.group.latest.lock() {
            round.least = round.least.max(latest.size);
            next.extend_from_slice(&latest.members);
        }
        let (mut asked, mut answers) = (HashSet::new(), FuturesUnordered::new());
        while !enough(&round) {
            for address in next.drain(..) {
                if asked.len() < MAX_ASKED && asked.insert(address.clone()) {
                    answers.push(self.ask(address));
                }
            }
            match answers.next().await {
                Some((address, Ok(report))) => {
                    next.extend(report.others.iter().map(|(_, other)| other.clone()));
                    round.reports.push((address, report));
                }
                Some((address, Err(error))) => round.faults.push((address, error)),
                None => break,
            }
        }
        self.connections.lock().retain(|address, _| asked.contains(address));
        round
    }

    fn ask(&self, address: Address) -> BoxFuture<'static, (Address, Result<Report, Error>)> {
        let connection = self.connections.lock().entry(address.clone()).or_default().clone();
        let (group, session) = (self.group.clone(), self.session.clone());
        let info = address.like(&group.seeds.info);
        let ask = async move {
            let mut slot = connection.lock().await;
            // A connection that is kept may have broken while it lay unused.
            if let Some(node) = slot.take()
                && let Ok(report) = report::ask(&node, &group.service).await
            {
                *slot = Some(node);
                return Ok(report);
            }
            let node = Node::open(&info, Mode::Sentinel, &session).await.map_err(name_the_options)?;
            report::ask(&node, &group.service).await.inspect(|_| *slot = Some(node))
        };
        // A task of its own lets a sentinel that is slower than the majority keep its connection.
        let task = tokio::spawn(tokio::time::timeout(PATIENCE, ask));
        Box::pin(async {
            let answer = task.await.ok().and_then(Result::ok);
            (address, answer.unwrap_or_else(|| Err(unreachable("no answer in time"))))
        })
    }
}

fn name_the_options(error: Error) -> Error {
    if error.kind() != ErrorKind::Refused || !error.to_string().contains("password") {
        return error;
    }
    let message =
        "it needs a password, or another; give it in sentinel_password=, and any user in sentinel_user=";
    Error::new(ErrorKind::Refused, message)
}

impl Round {
    /// How many sentinels the answers tell of.
    fn told_size(&self) -> usize {
        let reports = || self.reports.iter().map(|(_, report)| report);
        let ids = reports().flat_map(|it| it.others.iter().map(|(id, _)| id).chain([&it.id]));
        reports().map(|report| report.quorum).fold(BTreeSet::from_iter(ids).len(), usize::max)
    }

    fn size(&self) -> usize {
        self.told_size().max(self.least)
    }

    /// A sentinel that answers at two addresses counts once.
    fn backers(&self, primary: &Primary) -> usize {
        let backing = self.reports.iter().filter(|(_, report)| report.primary == *primary);
        BTreeSet::from_iter(backing.map(|(_, report)| &report.id)).len()
    }

    /// The primary that a majority names, unless some sentinel knows of a later failover.
    fn winner(&self) -> Option<&Primary> {
        let named = || self.reports.iter().map(|(_, report)| &report.primary);
        let epoch = named().map(|primary| primary.epoch).max()?;
        named().find(|primary| primary.epoch == epoch && self.backers(primary) > self.size() / 2)
    }

    fn check_listed_once(&self, listed: &[Address]) -> Result<(), Error> {
        let mut seen = HashMap::new();
        for (address, report) in self.reports.iter().filter(|(address, _)| listed.contains(address)) {
            if let Some(first) = seen.insert(&report.id, address) {
                return Err(misconfigured(format!(
                    "{first} and {address} are the same sentinel; list it once"
                )));
            }
        }
        Ok(())
    }

    /// Why there is no winner. It is worth waiting unless refusals alone deny a majority.
    fn failure(&self, listed: &[Address]) -> Error {
        let most = self.reports.iter().map(|(_, report)| self.backers(&report.primary)).max().unwrap_or(0);
        let (size, needed) = (self.size(), self.size() / 2 + 1);
        // A sentinel may also have been asked at the address by which the others know it.
        let kinds =
            self.faults.iter().filter(|(address, _)| listed.contains(address)).map(|(_, fault)| fault.kind());
        let kind = kinds.filter(|&kind| kind != ErrorKind::Unreachable).nth(size - needed);
        let count = if most < needed {
            format!("only {most} of {size} sentinels name one primary, and {needed} are needed")
        } else {
            "the sentinels are failing over".into()
        };
        Error::new(kind.unwrap_or(ErrorKind::Unreachable), count + &self.each_fault())
    }

    fn each_fault(&self) -> String {
        // Sentinels that are set up alike fail alike, so each cause is told once.
        let mut causes = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (address, fault) in &self.faults {
            causes.entry(fault.to_string()).or_default().push(address.to_string());
        }
        causes.into_iter().fold(String::new(), |mut text, (cause, addresses)| {
            _ = write!(text, " ({}: {cause})", addresses.join(", "));
            text
        })
    }
}
