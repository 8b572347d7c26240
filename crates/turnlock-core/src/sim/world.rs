//! One schedule: processes, the faults that befall them, and the checks at each grant and at the end.

use std::sync::{Arc, Weak};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::runtime;
use tokio::task::JoinHandle;
use tokio::time::{sleep, sleep_until};

use super::flaw::Flaw;
use super::host::{FOR_EVER, Host, Thread};
use super::journal::Journal;
use super::link::Backend;
use super::stage::referee::{self, Grant, Violation};
use super::stage::store::Store;
use super::stage::{HEALS_AT, LEASE, seeds};
use super::worker::{self, Holding};
use crate::{Locks, Mode};

const PROCESSES: usize = 3;

/// The longest that a courier waits on a link that lost a message just before the healing.
const SILENCE: u64 = 5_000_000;

/// After that, packets held up, a pause, a grace and a dead claim can each still be in the way.
const RECOVERY: u64 = SILENCE + 10 * LEASE;

#[derive(Clone, Copy)]
pub(super) struct Scenario {
    pub(super) voters: usize,
    pub(super) names: &'static [&'static str],
    pub(super) modes: &'static [Mode],
    pub(super) faults: Faults,
    pub(super) cools: bool,
    pub(super) revokes: bool,
    pub(super) flaw: Option<Flaw>,
    pub(super) traced: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Faults {
    All,
    AllButForgetting,
    /// No lock may be lost to these, and no claim left to expire.
    BlockedRuntimes,
}

pub(super) struct World {
    pub(super) scenario: Scenario,
    pub(super) journal: Arc<Journal>,
    pub(super) backend: Arc<Backend>,
    holdings: Mutex<Vec<Weak<Holding>>>,
    history: Mutex<Vec<Grant>>,
}

struct Process {
    host: Arc<Host>,
    /// Ends when all the process's tasks have been served.
    main: JoinHandle<Locks>,
}

/// Runs a schedule to its end. Returns the trace, if the scenario asks for one.
pub(super) fn run(scenario: Scenario, seed: u64) -> Result<Vec<String>, Violation> {
    // The couriers' jitter comes from this generator too.
    fastrand::seed(seed);
    let replayed = seeds::replayed().is_some();
    let runtime = runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let journal = Arc::new(Journal::new(scenario.traced || replayed));
        let backend = Backend::start(scenario.voters, fastrand::bool(), scenario.flaw, journal.clone());
        let (holdings, history) = Default::default();
        let world = Arc::new(World { scenario, journal, backend, holdings, history });
        world.check_the_end(world.do_harm().await).await;
        let trace = world.journal.take_trace();
        if replayed {
            trace.iter().for_each(|line| println!("{line}"));
        }
        world.journal.violation().map_or(Ok(trace), Err)
    })
}

impl World {
    /// Starts the processes, and has faults befall them until the healing. Returns those alive then.
    async fn do_harm(self: &Arc<Self>) -> Vec<Process> {
        let mut hosts = (0..).map(|index| Host::new(index, self.journal.clone()));
        let mut start = || {
            let host = hosts.next().unwrap();
            Process { main: host.clone().spawn(Thread::Home, worker::main(self.clone())), host }
        };
        let mut processes: Vec<_> = (0..PROCESSES).map(|_| start()).collect();

        // A claim that is overtaken by its own release may be left to expire.
        self.backend.network.lock().steady = self.scenario.faults == Faults::BlockedRuntimes;
        // A first connection would spend most of the schedule on one lost message.
        let trouble = std::mem::take(&mut self.backend.network.lock().trouble);
        sleep_until(self.journal.instant(LEASE)).await;
        if self.scenario.faults != Faults::BlockedRuntimes {
            self.backend.network.lock().trouble = trouble;
        }
        let longest_calm = [LEASE / 2, LEASE, 3 * LEASE][fastrand::usize(..3)];
        while !self.is_healed() {
            let process = &mut processes[fastrand::usize(..PROCESSES)];
            self.fault(&process.host);
            if process.host.stopped_until(Thread::Home) == FOR_EVER {
                *process = start();
            }
            let next = self.journal.now() + fastrand::u64(..longest_calm);
            sleep_until(self.journal.instant(next.min(HEALS_AT))).await;
        }
        self.journal.note(format_args!("healed"));
        self.backend.network.lock().heal();
        processes
    }

    fn fault(&self, host: &Host) {
        let (now, voter) = (self.journal.now(), fastrand::usize(..self.scenario.voters));
        let (until, store) = (now + fastrand::u64(..2 * LEASE), &mut self.backend.stores.lock()[voter]);
        let stop_both = |until| [Thread::Home, Thread::Keeper].map(|thread| host.stop(thread, until));
        let note = |what| self.journal.note(format_args!("voter {voter} {what}"));
        match (self.scenario.faults, fastrand::u8(..16)) {
            (Faults::BlockedRuntimes, _) | (_, 0..=1) => host.stop(Thread::Home, until),
            (_, 2..=3) => _ = stop_both(until),
            (_, 4) => _ = stop_both(FOR_EVER),
            (Faults::All, 5..=6) => {
                note(format_args!("restarts empty"));
                store.restart_empty(&mut Rng::new());
            }
            (Faults::All, 7) => {
                note(format_args!("goes back to its copy"));
                store.restore(now);
            }
            (_, 8) => store.back_up(),
            _ => {
                self.journal.note(format_args!(
                    "{} is cut from voter {voter} until {}",
                    host.index,
                    until / 1000
                ));
                self.backend.network.lock().cut(host.index, voter, until);
            }
        }
    }

    async fn check_the_end(&self, processes: Vec<Process>) {
        let all_served = || processes.iter().all(|process| process.main.is_finished());
        self.require_within(RECOVERY, all_served, Violation::Starved).await;
        if self.journal.violation().is_some() {
            return;
        }
        let (mut hosts, mut clients) = (Vec::new(), Vec::new());
        for Process { host, main } in processes {
            hosts.push(host);
            clients.push(main.await.unwrap());
        }
        let nothing_claimed = || {
            let is_empty = |store: &Store| store.listings(self.journal.now()).next().is_none();
            clients.iter().all(|locks| locks.engine().with(|state, _| state.client.is_idle()))
                && self.backend.stores.lock().iter().all(is_empty)
        };
        let limit = if self.scenario.faults == Faults::BlockedRuntimes { LEASE / 4 } else { RECOVERY };
        self.require_within(limit, nothing_claimed, Violation::LeftBehind).await;
        drop(clients);
        self.require_within(RECOVERY, || !hosts.iter().any(|host| host.has_tasks()), Violation::LeftBehind)
            .await;
    }

    async fn require_within(&self, limit: u64, test: impl Fn() -> bool, otherwise: Violation) {
        let end = self.journal.now() + limit;
        while !test() && self.journal.violation().is_none() {
            self.journal.require(self.journal.now() < end, otherwise);
            sleep(Duration::from_micros(LEASE / 4)).await;
        }
    }

    pub(super) fn is_healed(&self) -> bool {
        self.journal.now() >= HEALS_AT
    }

    /// Asks every other guard, those of stopped and dead processes too, whether it is held.
    pub(super) fn granted(&self, holding: &Arc<Holding>, cools_until: u64) {
        let (mut holdings, mut history) = (self.holdings.lock(), self.history.lock());
        holdings.retain(|other| other.strong_count() > 0);
        let (mode, at) = (holding.mode, self.journal.now());
        for guard in holding.guards() {
            let name = *self.scenario.names.iter().find(|name| **name == guard.name()).unwrap();
            let mut held = Vec::new();
            for other in holdings.iter().filter_map(Weak::upgrade) {
                let Some(rival) = other.guards().iter().find(|rival| rival.name() == name) else { continue };
                if rival.is_held() {
                    held.push(other.mode);
                } else if referee::conflict(other.mode, mode) {
                    self.journal.require(!other.listens_since_before(at), Violation::LossUntold);
                }
            }
            let grant = Grant { name, mode, token: guard.token(), at, cools_until };
            match referee::check(grant, &held, &history) {
                // It was granted while its task was stopped, and others have joined it since.
                Err(Violation::GrantInCooldown) if mode != Mode::Exclusive && holding.has_just_woken(at) => {}
                Err(violation) => self.journal.require(false, violation),
                Ok(()) => {}
            }
            history.push(grant);
        }
        holdings.push(Arc::downgrade(holding));
    }
}
