//! Deleting the rows of names that are no longer in use.
//!
//! A release leaves its row in place: deleting it would mean writing the floor, which all share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::sleep;
use turnlock_core::Error;
use turnlock_core::voter::protocol::{Micros, Name};

use super::link::LAST;
use super::rows::int;
use super::{Select, Shared, Snapshot, Sweep};

/// How long a row stays after it has ended, since its name is likely to be used again.
pub(super) const LINGER: Micros = Micros::millis(1000);

/// From a write to the sweep that follows it.
const PAUSE: Duration = Duration::from_millis(1500);

const PAGE: usize = 512;

#[derive(Default)]
pub(super) struct Sweeper {
    written: Notify,
    /// A sweep has reached the end.
    caught_up: AtomicBool,
}

impl Sweeper {
    pub(super) fn note_write(&self) {
        self.written.notify_one();
    }
}

impl Shared {
    /// A client may exit before its first sweep. So until then it sweeps, on average, more rows than it writes.
    pub(super) async fn sweep_by_chance(&self, operations: usize) {
        if !self.sweeper.caught_up.load(Relaxed) && fastrand::usize(..PAGE / 2) < operations {
            self.sweeper.caught_up.fetch_or(self.try_sweep("").await.is_none(), Relaxed);
        }
    }

    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            self.sweeper.written.notified().await;
            sleep(PAUSE).await;
            let (mut from, mut began) = (String::new(), Instant::now());
            while let Some(last) = self.try_sweep(&from).await {
                (from, began) = (format!("{last}\0"), Instant::now());
            }
            self.sweeper.caught_up.store(true, Relaxed);
            // The last page passed over all the live rows that were left. Keep that a small cost.
            sleep((began.elapsed() * 50).min(PAUSE * 10)).await;
        }
    }

    async fn try_sweep(&self, from: &str) -> Option<Name> {
        // If the trouble lasts, the next exchange reports it.
        self.sweep(from).await.inspect_err(|error| tracing::debug!(%error, "a sweep failed")).ok()?
    }

    /// Sweeps one page. Returns its last name, if there may be another page.
    async fn sweep(&self, from: &str) -> Result<Option<Name>, Error> {
        let database = &mut **self.database.lock().await;
        if self.known.lock().head.is_none() {
            self.read(database, Select::Names(&[])).await?;
        }
        let ended = int(self.known.lock().clock.now().wall.0) - int(LINGER.0);
        let select = Select::Range { from: from.as_bytes(), to: &[LAST], ended, limit: PAGE as i64 };
        let Snapshot { clock, head, rows } = self.read(database, select).await?;
        let Some(mut head) = head.filter(|head| head.intact) else { return Ok(None) };
        // An estimate will not do here, as no window checks it.
        let now = self.known.lock().clock.at_reading(clock);
        let last = rows.get(PAGE - 1).map(|(name, _)| name.clone());
        let spent = rows.into_iter().filter_map(|(name, mut row)| {
            head.marker.retire(&mut row.queue, now).then_some((name, row.version))
        });
        let rows: Vec<_> = spent.collect();
        if !rows.is_empty() {
            database.sweep(&Sweep { era: head.era, floor: int(head.marker.floor.get()), rows }).await?;
        }
        Ok(last)
    }
}
