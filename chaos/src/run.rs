//! One backend's chaos run: rounds of faults, healing, recovery and calm.

use std::ops::Range;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use turnlock_testkit::conformance::now;
use turnlock_testkit::wait;

use crate::client::{Habit, Job, Subject};
use crate::faults::{self, Fault, Victim};
use crate::resource::{Resource, Visit};
use crate::stores::{Kind, Store};
use crate::{checker, timeline};

pub(crate) const HEADINGS: &[&str] = &[
    "Minutes",
    "Faults",
    "Grants",
    "Late writes fenced",
    "Pairs in order",
    "Recovery, median",
    "Recovery, worst",
];

pub(crate) const CLIENTS: usize = 4;

/// The lease and the grace.
const LEASE: Duration = Duration::from_secs(2);

/// What a dead holder, a voter that forgot and a lost wake-up may cost together.
const RECOVERY: Duration = Duration::from_secs(2 * LEASE.as_secs() + 1);

/// After a recovery, the time in which every claim has been sent to every voter again.
const SETTLING: Duration = Duration::from_millis(800);

const CALM: Duration = Duration::from_millis(1500);

const BRISK: [&str; 3] = ["a", "b", "c"];
pub(crate) const SLOW: &str = "slow";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Chooses the faults and their lengths [default: random]
    #[arg(long, default_value_t = fastrand::u64(..1 << 32), hide_default_value = true)]
    pub seed: u64,
    /// How long to go on
    #[arg(long, default_value = "1", value_parser = minutes)]
    minutes: Duration,
    /// The lock to test; all but turnlock should fail
    #[arg(long, default_value = "turnlock", ignore_case = true)]
    lock: Subject,
    /// Inject only these faults, named as in the progress lines
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// The folder for the timelines
    #[arg(long, default_value = "target/chaos")]
    out: PathBuf,
}

fn minutes(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(60.0 * text.trim().parse::<f64>()?)?)
}

struct Run<'a> {
    kind: Kind,
    options: &'a Options,
    rng: Rng,
    // Declared before the store and the resource, so that they end first.
    victims: Vec<Victim>,
    store: Box<dyn Store>,
    resource: Resource,
    faults: Vec<Fault>,
    calms: Vec<Range<Duration>>,
    recoveries: Vec<Duration>,
}

/// Returns the cells under [`HEADINGS`], unless the contract was broken.
pub(crate) fn run(kind: Kind, options: &Options) -> Result<Vec<String>> {
    let mut run = Run::start(kind, options)?;
    let start = now();
    let outcome = run.rounds(start + options.minutes);
    run.victims.clear();
    let (ledger, picture) = (run.resource.ledger(), options.out.join(format!("{kind}.svg")));
    timeline::draw(&ledger.visits, &run.faults, start..now(), &picture)?;
    eprintln!("{kind}: the timeline is in {}", picture.display());
    outcome.and_then(|()| checker::safety(&ledger))?;
    let pairs = checker::order(&ledger.visits, SLOW, &run.calms)?;

    run.recoveries.sort_unstable();
    let recovery =
        |at: usize| run.recoveries.get(at).map_or("none".into(), |it| format!("{:.2} s", it.as_secs_f64()));
    let counts = [run.faults.len(), ledger.visits.len(), ledger.fenced, pairs].map(|count| count.to_string());
    let times = [run.recoveries.len() / 2, run.recoveries.len().saturating_sub(1)].map(recovery);
    Ok([format!("{:.1}", (now() - start).as_secs_f64() / 60.0)]
        .into_iter()
        .chain(counts)
        .chain(times)
        .collect())
}

impl<'a> Run<'a> {
    fn start(kind: Kind, options: &'a Options) -> Result<Self> {
        let fits = match options.lock {
            Subject::Turnlock | Subject::NoGrace => true,
            Subject::Rslock => matches!(kind, Kind::Redis | Kind::Redlock),
            Subject::LeaseRow => kind == Kind::Postgres,
        };
        ensure!(fits, "that lock does not run on this backend; see --help");
        let (store, resource) = (kind.start()?, Resource::start()?);
        let known = Vec::from_iter(store.harms().into_iter().chain(faults::HARMS.iter().map(|harm| harm.0)));
        if let Some(unknown) = options.only.iter().find(|name| !known.contains(&name.as_str())) {
            anyhow::bail!("it has no fault {unknown:?}, only {}", known.join(", "));
        }
        let mut rng = Rng::with_seed(options.seed.wrapping_add(kind as u64));
        // Two tasks on one name share their turns.
        let mut tasks =
            Vec::from_iter(BRISK.iter().chain(&BRISK[..1]).map(|&name| (name.into(), Habit::Brisk)));
        tasks.push((SLOW.into(), Habit::Slow));
        if matches!(options.lock, Subject::Turnlock | Subject::NoGrace) {
            tasks.push(("mixed".into(), Habit::Mixed));
        }
        let (subject, url, tcp_servers) = (options.lock, store.url(), store.tcp_servers());
        let job = Job {
            client: 0,
            subject,
            url,
            tcp_servers,
            lease: LEASE,
            resource: resource.path(),
            tasks,
            seed: 0,
        };
        let victims =
            (0..CLIENTS).map(|client| Victim::start(Job { client, seed: rng.u64(..), ..job.clone() }));
        let victims = victims.collect::<Result<_>>()?;
        let (faults, calms, recoveries) = Default::default();
        Ok(Self { kind, options, rng, victims, store, resource, faults, calms, recoveries })
    }

    fn rounds(&mut self, end: Duration) -> Result<()> {
        self.recover(now())?;
        while now() < end {
            let first = self.faults.len();
            self.strike()?;
            let names = Vec::from_iter(self.faults[first..].iter().map(|fault| fault.name)).join(", ");
            let healed = self.heal(first).with_context(|| format!("after {names}"))?;
            let recovery = self.recover(healed).with_context(|| format!("after {names}"))?;
            self.recoveries.push(recovery);
            let (left, count) = (end.saturating_sub(now()).as_secs(), self.faults.len());
            eprintln!(
                "{}: {names}; recovered in {recovery:.2?}; {count} faults so far, {left} s left",
                self.kind
            );
            checker::safety(&self.resource.ledger()).with_context(|| format!("after {names}"))?;
            if self.options.lock == Subject::Turnlock {
                ensure!(recovery <= RECOVERY, "recovering from {names} took {recovery:?}, over {RECOVERY:?}");
                let start = now() + SETTLING;
                sleep(SETTLING + CALM);
                self.calms.push(start..now());
            }
        }
        Ok(())
    }

    /// Harms up to two clients, and most often the store, at nearly the same time.
    fn strike(&mut self) -> Result<()> {
        let allowed =
            |name: &str| self.options.only.is_empty() || self.options.only.iter().any(|it| it == name);
        let for_clients = Vec::from_iter(faults::HARMS.iter().filter(|harm| allowed(harm.0)));
        let for_store =
            Vec::from_iter(self.store.harms().into_iter().enumerate().filter(|harm| allowed(harm.1)));
        let (first, mut targets) = (self.rng.usize(..CLIENTS), Vec::new());
        if !for_clients.is_empty() {
            targets.extend((0..self.rng.usize(1..=2)).map(|at| Some((first + at) % CLIENTS)));
        }
        if !for_store.is_empty() && (targets.is_empty() || self.rng.u8(..5) > 0) {
            targets.push(None);
        }
        self.rng.shuffle(&mut targets);
        for client in targets {
            let start = now();
            let (name, outcome) = if let Some(client) = client {
                let (name, harm) = for_clients[self.rng.usize(..for_clients.len())];
                (*name, harm(&mut self.victims[client], &mut self.rng))
            } else {
                let (harm, name) = for_store[self.rng.usize(..for_store.len())];
                (name, self.store.harm(harm, &mut self.rng))
            };
            outcome.with_context(|| format!("cannot inject {name}"))?;
            self.faults.push(Fault { name, client, span: start..now() });
            sleep(Duration::from_millis(self.rng.u64(..200)));
        }
        sleep(LEASE.mul_f32(self.rng.f32() * 1.5));
        Ok(())
    }

    /// Ends the faults from `first` on. Returns when all was well again.
    fn heal(&mut self, first: usize) -> Result<Duration> {
        for fault in &mut self.faults[first..] {
            match fault.client {
                Some(client) => self.victims[client].heal()?,
                None => self.store.heal()?,
            }
            fault.span.end = now();
        }
        Ok(now())
    }

    /// Waits until every client has been served since `healed`. Returns how long until every brisk name was.
    fn recover(&self, healed: Duration) -> Result<Duration> {
        let mut recovery = None;
        wait::until("every client is served", || {
            let ledger = self.resource.ledger();
            let recent = || ledger.visits.iter().rev().take(2000).filter(|visit| visit.from >= healed);
            let first_of =
                |name| recent().filter(|it: &&Visit| it.name == name).map(|it| it.from - healed).min();
            recovery =
                recovery.or(BRISK.map(first_of).into_iter().try_fold(Duration::ZERO, |a, b| Some(a.max(b?))));
            Ok(recovery.is_some() && (0..CLIENTS).all(|client| recent().any(|visit| visit.client == client)))
        })?;
        recovery.context("no recovery")
    }
}
