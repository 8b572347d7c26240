//! What a simulated process does with its locks, through the public API alone.

use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::host::{Host, Thread};
use super::stage::referee::{self, Violation};
use super::stage::{COOLDOWN, LEASE};
use super::world::{Faults, World};
use crate::request::{Request, Single};
use crate::{Error, ErrorKind, Guard, Guards, Locks, Loss, Mode};

const TASKS: usize = 3;

fn one_in(count: u8) -> bool {
    fastrand::u8(..count) == 0
}

fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

/// A time below one of `bounds`, or none at all for a bound of zero.
fn up_to(bounds: &[u64]) -> Duration {
    Duration::from_micros(fastrand::u64(..=pick(bounds)))
}

/// Connects, and runs the process's tasks until each has been served after the healing.
pub(super) async fn main(world: Arc<World>) -> Locks {
    let locks = loop {
        if let Ok(locks) = world.backend.builder().connect().await {
            break locks;
        }
        sleep(Duration::from_millis(10)).await;
    };
    let host = Host::current().unwrap();
    let start = |task| {
        let worker = Worker { world: world.clone(), host: host.clone(), locks: locks.clone(), task };
        host.clone().spawn(Thread::Home, worker.run())
    };
    for task in (0..TASKS).map(start).collect::<Vec<_>>() {
        task.await.unwrap();
    }
    if one_in(2) {
        locks.close().await;
    }
    locks
}

#[derive(Debug)]
struct Wish {
    call: Call,
    mode: Mode,
    timeout: Option<Duration>,
    short_lease: bool,
    labelled: bool,
    cools: bool,
}

#[derive(Debug)]
enum Call {
    Lock(&'static str),
    Try(&'static str),
    All(Vec<&'static str>),
}

impl Wish {
    fn options<K>(&self, mut request: Request<K>) -> Request<K> {
        if let Some(timeout) = self.timeout {
            request = request.timeout(timeout);
        }
        if self.short_lease {
            request = request.lease(Duration::from_micros(LEASE / 2));
        }
        if self.mode == Mode::Shared {
            request = request.shared();
        }
        request.label(if self.labelled { "label" } else { "" })
    }

    fn single<K: Single>(&self, mut request: Request<K>) -> Request<K> {
        if let Mode::Limited(limit) = self.mode {
            request = request.limit(limit.into());
        }
        self.options(request).cooldown(Duration::from_micros(if self.cools { COOLDOWN } else { 0 }))
    }

    async fn ask(&self, locks: &Locks) -> Result<Option<Won>, Error> {
        Ok(match &self.call {
            Call::Lock(name) => Some(Won::One(self.single(locks.lock(name)).await?)),
            Call::Try(name) => self.single(locks.try_lock(name)).await?.map(Won::One),
            Call::All(names) => Some(Won::All(self.options(locks.lock_all(names)).await?)),
        })
    }

    fn names(&self) -> BTreeSet<&str> {
        match &self.call {
            Call::Lock(name) | Call::Try(name) => [*name].into(),
            Call::All(names) => names.iter().copied().collect(),
        }
    }
}

#[derive(Debug)]
enum Won {
    One(Guard),
    All(Guards),
}

/// What one task holds.
pub(super) struct Holding {
    pub(super) mode: Mode,
    won: Won,
    host: Arc<Host>,
    listens: AtomicBool,
}

impl Holding {
    pub(super) fn guards(&self) -> &[Guard] {
        match &self.won {
            Won::One(guard) => std::slice::from_ref(guard),
            Won::All(guards) => guards.iter().as_slice(),
        }
    }

    /// Whether its task waits in `lost`, and has had the time to run.
    pub(super) fn listens_since_before(&self, now: u64) -> bool {
        self.listens.load(Relaxed) && !self.has_just_woken(now)
    }

    pub(super) fn has_just_woken(&self, now: u64) -> bool {
        now <= self.host.stopped_until(Thread::Home).saturating_add(1000)
    }

    fn is_held(&self) -> bool {
        self.guards().iter().all(Guard::is_held)
    }

    async fn lost(&self) -> Loss {
        match &self.won {
            Won::One(guard) => guard.lost().await,
            Won::All(guards) => guards.lost().await,
        }
    }

    async fn release(self) -> Result<(), Error> {
        match self.won {
            Won::One(guard) => guard.release().await,
            Won::All(guards) => guards.release().await,
        }
    }
}

struct Worker {
    world: Arc<World>,
    host: Arc<Host>,
    locks: Locks,
    task: usize,
}

impl Worker {
    async fn run(self) {
        let scenario = self.world.scenario;
        while !self.world.is_healed() {
            sleep(up_to(&[0, LEASE / 4, LEASE])).await;
            if scenario.revokes && one_in(8) {
                let revoked = self.locks.revoke(pick(scenario.names)).await;
                self.note(format_args!("revoked {revoked:?}"));
            } else if scenario.revokes && one_in(16) {
                let listed = self.locks.list("").await;
                self.note(format_args!("listed {listed:?}"));
            } else if one_in(4) {
                self.cancel_somewhere(self.take(self.wish(true))).await;
            } else {
                self.take(self.wish(true)).await;
            }
        }
        while !self.take(self.wish(false)).await {
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn wish(&self, may_give_up: bool) -> Wish {
        let scenario = self.world.scenario;
        let mode = pick(scenario.modes);
        let call = if scenario.names.len() > 1 && !matches!(mode, Mode::Limited(_)) && one_in(2) {
            let mut names = scenario.names.to_vec();
            fastrand::shuffle(&mut names);
            names.truncate(fastrand::usize(2..=names.len()));
            names.extend(names.last().copied().filter(|_| one_in(4)));
            Call::All(names)
        } else if may_give_up && one_in(5) {
            Call::Try(pick(scenario.names))
        } else {
            Call::Lock(pick(scenario.names))
        };
        let timeout = (may_give_up && one_in(5)).then(|| up_to(&[0, LEASE / 50, LEASE]));
        let cools = scenario.cools && !matches!(call, Call::All(_)) && one_in(3);
        Wish { call, mode, timeout, short_lease: one_in(8), labelled: one_in(8), cools }
    }

    /// Asks, holds and lets go. Returns whether it was granted.
    async fn take(&self, wish: Wish) -> bool {
        let (World { journal, scenario, .. }, since) = (&*self.world, self.world.journal.now());
        self.note(format_args!("asks {wish:?}"));
        let outcome = wish.ask(&self.locks).await;
        self.note(format_args!("gets {outcome:?}"));
        let Ok(Some(won)) = outcome else {
            let refused = outcome.is_err_and(|error| error.kind() == ErrorKind::Refused);
            journal.require(
                refused || wish.timeout.is_some() || matches!(wish.call, Call::Try(_)),
                Violation::GaveUp,
            );
            return false;
        };
        let holding =
            Arc::new(Holding { mode: wish.mode, won, host: self.host.clone(), listens: false.into() });
        let mut names: Vec<_> = holding.guards().iter().map(Guard::name).collect();
        names.sort_unstable();
        journal.require(holding.is_held() && names.into_iter().eq(wish.names()), Violation::NotAll);
        // A voter that forgets may forget a cooldown too.
        let cools = wish.cools && scenario.faults != Faults::All;
        self.world.granted(&holding, if cools { referee::cooled_by(since) } else { 0 });
        self.hold(holding).await;
        true
    }

    async fn hold(&self, holding: Arc<Holding>) {
        let journal = &self.world.journal;
        let long = if self.world.is_healed() { 0 } else { 3 * LEASE };
        let time = up_to(&[0, 0, LEASE / 10, LEASE / 10, long]);
        if one_in(2) {
            holding.listens.store(true, Relaxed);
            let lost = timeout(time, holding.lost()).await;
            holding.listens.store(false, Relaxed);
            if let Ok(loss) = lost {
                self.note(format_args!("loses: {loss:?}"));
                sleep(up_to(&[0, long / 3])).await;
                journal.require(!holding.is_held(), Violation::HeldAfterLoss);
            }
        } else if !time.is_zero() {
            sleep(time).await;
        }
        let held = holding.is_held();
        journal
            .require(held || self.world.scenario.faults != Faults::BlockedRuntimes, Violation::NeedlessLoss);
        self.note(format_args!("lets go, held: {held}"));
        if one_in(2) {
            let released = Arc::into_inner(holding).unwrap().release().await;
            self.note(format_args!("released {released:?}"));
            let says_lost = released.is_err_and(|error| error.kind() == ErrorKind::Lost);
            journal.require(held || says_lost, Violation::HeldAfterLoss);
        }
    }

    /// Drops `work` after some time, or when it has just been woken, with its news unseen.
    async fn cancel_somewhere(&self, work: impl Future) {
        let (mut work, mut polls) = (pin!(work), 0..fastrand::u8(1..6));
        let some_polls = poll_fn(|cx| match polls.next() {
            Some(_) => work.as_mut().poll(cx).map(drop),
            None => Poll::Ready(()),
        });
        _ = timeout(up_to(&[LEASE / 100, LEASE, 4 * LEASE]), some_polls).await;
        self.note(format_args!("cancels"));
    }

    fn note(&self, event: Arguments<'_>) {
        self.world.journal.note(format_args!("task {}.{} {event}", self.host.index, self.task));
    }
}
