//! Tasks that contend for a lock in the background while a test injects faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use turnlock_core::{Error, ErrorKind, Locks, Mode};

use super::History;
use super::expect::eventually;

/// Tasks that each take and release the lock [`Load::NAME`] over and over, into one [`History`].
#[derive(Debug, Default)]
pub struct Load {
    shared: Arc<Shared>,
    turns: Vec<Arc<AtomicUsize>>,
    tasks: JoinSet<()>,
}

#[derive(Debug, Default)]
struct Shared {
    history: History,
    errors: Mutex<Vec<Error>>,
    stopping: AtomicBool,
}

impl Load {
    /// The lock that the tasks contend for.
    pub const NAME: &str = "contended";

    /// Starts `tasks` tasks on each client, which all want the lock exclusively.
    pub fn exclusive(clients: &[Locks], tasks: usize) -> Self {
        let mut load = Self::default();
        for locks in clients {
            (0..tasks).for_each(|_| load.add(locks, Mode::Exclusive));
        }
        load
    }

    /// Starts one more task.
    pub fn add(&mut self, locks: &Locks, mode: Mode) {
        self.add_slow(locks, mode, Duration::ZERO);
    }

    /// Starts a task that keeps the lock for `hold` each time, unless it loses it.
    pub(super) fn add_slow(&mut self, locks: &Locks, mode: Mode, hold: Duration) {
        let (locks, shared) = (locks.clone(), Arc::clone(&self.shared));
        let turns = Arc::<AtomicUsize>::default();
        self.turns.push(Arc::clone(&turns));
        self.tasks.spawn(async move {
            while !shared.stopping.load(Relaxed) {
                let request = locks.lock(Self::NAME);
                let request = match mode {
                    Mode::Exclusive => request,
                    Mode::Shared => request.shared(),
                    Mode::Limited(limit) => request.limit(limit.into()),
                };
                match request.await {
                    Ok(guard) => {
                        shared.history.hold_for(&guard, mode, hold).await;
                        turns.fetch_add(1, Relaxed);
                    }
                    Err(error) => {
                        shared.errors.lock().push(error);
                        tokio::time::sleep(Duration::from_millis(20)).await;
                    }
                }
            }
        });
    }

    /// Waits until every task has had the lock `more` more times, so that none is starving.
    pub async fn progress(&self, more: usize) -> Result<()> {
        let counts = || self.turns.iter().map(|turns| turns.load(Relaxed));
        let before: Vec<_> = counts().collect();
        let all_moved = async || Ok(counts().zip(&before).all(|(now, then)| now >= then + more));
        eventually("every task has had its turns", all_moved).await.map_err(|error| {
            let (now, errors) = (counts().collect::<Vec<_>>(), self.shared.errors.lock());
            error.context(format!("turns went from {before:?} to {now:?}; {:?}", errors.last()))
        })
    }

    /// Forgets the refusals so far: a store may refuse writes while it evicts.
    pub(super) fn forgive_refusals(&self) {
        self.shared.errors.lock().retain(|error| error.kind() != ErrorKind::Refused);
    }

    /// Stops the tasks. Fails if one met an error, or the history breaks the contract.
    pub async fn finish(mut self) -> Result<History> {
        self.shared.stopping.store(true, Relaxed);
        while let Some(ended) = self.tasks.join_next().await {
            ended?;
        }
        self.shared.history.check()?;
        let error = self.shared.errors.lock().pop();
        match error {
            Some(error) => Err(anyhow::Error::new(error).context("an acquisition failed")),
            None => Ok(self.shared.history.clone()),
        }
    }
}
