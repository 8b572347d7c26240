//! Deleting the rows of names that are no longer in use.
//!
//! A release leaves its row in place: deleting it would mean writing the floor, which all share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use turnlock_core::Error;
use turnlock_core::voter::protocol::{Batch, Micros};

use super::link::LAST;
use super::rows::int;
use super::{Select, Shared, Snapshot, Sweep, plan};

/// How long a row stays after it has ended, since its name is likely to be used again.
pub(super) const LINGER: Micros = Micros::millis(1000);

/// From a write to the sweep that follows it.
const PAUSE: Duration = Duration::from_millis(1500);

/// The most rows that one step deletes.
const PAGE: usize = 512;

/// The most rows that one step passes over. The link's batches wait meanwhile.
const STRETCH: i64 = 2048;

/// A sweep by chance gives way after this many steps and this long, or the engine would drop the link.
const MOST_DELAY: (usize, Duration) = (4, Duration::from_secs(1));

#[derive(Default)]
pub(super) struct Sweeper {
    written: Notify,
    has_written: AtomicBool,
    /// A sweep has reached the end.
    caught_up: AtomicBool,
    /// Where the next sweep by chance begins.
    from: Mutex<String>,
}

impl Sweeper {
    pub(super) fn note_write(&self) {
        self.has_written.store(true, Relaxed);
        self.written.notify_one();
    }
}

/// How a step of a sweep went.
#[derive(Default)]
struct Step {
    /// It found a whole page of rows that had ended.
    full: bool,
    /// Where the next begins, unless this one reached the end.
    next: Option<String>,
}

impl Shared {
    /// A client may exit before its first sweep. So until then it sweeps, on average, more rows than it writes.
    pub(super) async fn sweep_by_chance(&self, batch: &Batch) {
        let sweeper = &self.sweeper;
        if sweeper.caught_up.load(Relaxed) || fastrand::usize(..PAGE / 2) >= batch.entries.len() {
            return;
        }
        // A new link may be the keeper's, or replace a broken one, and begin with renewals.
        let renews = batch.entries.iter().filter_map(plan::claim).any(|claim| claim.entered);
        let may_hold = renews || sweeper.has_written.load(Relaxed);
        let mut from = std::mem::take(&mut *sweeper.from.lock());
        let (mut steps, began) = (0, Instant::now());
        while let Step { full, next: Some(next) } = self.try_sweep(&from).await {
            steps += 1;
            // A client that holds nothing can afford to pass over many live rows.
            if full || may_hold || (steps >= MOST_DELAY.0 && began.elapsed() >= MOST_DELAY.1) {
                *sweeper.from.lock() = next;
                return;
            }
            from = next;
        }
        sweeper.caught_up.store(true, Relaxed);
    }

    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            self.sweeper.written.notified().await;
            sleep(PAUSE).await;
            let (mut next, mut in_vain) = (Some(String::new()), Duration::ZERO);
            while let Some(from) = next {
                let began = Instant::now();
                let step = self.try_sweep(&from).await;
                in_vain += if step.full { Duration::ZERO } else { began.elapsed() };
                next = step.next;
            }
            self.sweeper.caught_up.store(true, Relaxed);
            // Not in the middle of an exchange, which relies on the rows that it has read.
            let idle = self.database.lock().await;
            self.known.lock().shrink();
            drop(idle);
            // Keep passing over live rows a small cost.
            sleep((in_vain * 50).min(PAUSE * 10)).await;
        }
    }

    async fn try_sweep(&self, from: &str) -> Step {
        // If the trouble lasts, the next exchange reports it.
        let step = self.sweep(from.as_bytes()).await;
        step.inspect_err(|error| tracing::debug!(%error, "a sweep failed")).unwrap_or_default()
    }

    async fn sweep(&self, from: &[u8]) -> Result<Step, Error> {
        let database = &mut **self.database.lock().await;
        let beyond = Select::Range { from, to: &[LAST], ended: i64::MAX, skip: STRETCH, limit: 1 };
        let beyond = self.read(database, beyond).await?.rows.pop().map(|(name, _)| name.to_string());
        let to = beyond.as_ref().map_or(&[LAST][..], String::as_bytes);
        let ended = int(self.known.lock().clock.now().wall.0) - int(LINGER.0);
        let select = Select::Range { from, to, ended, skip: 0, limit: PAGE as i64 };
        let Snapshot { clock, head, rows } = self.read(database, select).await?;
        let Some(mut head) = head.filter(|head| head.intact) else { return Ok(Step::default()) };
        // An estimate will not do here, as no window checks it.
        let now = self.known.lock().clock.at_reading(clock);
        let last = rows.get(PAGE - 1).map(|(name, _)| format!("{name}\0"));
        let spent = rows.into_iter().filter_map(|(name, mut row)| {
            head.marker.retire(&mut row.queue, now).then_some((name, row.version))
        });
        let rows: Vec<_> = spent.collect();
        if !rows.is_empty() {
            database.sweep(&Sweep { era: head.era, floor: int(head.marker.floor.get()), rows }).await?;
        }
        Ok(Step { full: last.is_some(), next: last.or(beyond) })
    }
}
