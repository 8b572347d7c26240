//! Deleting the rows of names that are no longer in use.
//!
//! A release leaves its row in place: deleting it would mean writing the floor, which all share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::sleep;
use turnlock_core::Error;
use turnlock_core::voter::protocol::{Micros, Name};

use super::link::LAST;
use super::rows::int;
use super::{Select, Shared, Snapshot, Sweep};

/// How long a row stays after it has ended, since its name is likely to be used again.
const LINGER: Micros = Micros::millis(1000);

/// From a write to the sweep that follows it.
const PAUSE: Duration = Duration::from_millis(1500);

const PAGE: usize = 512;

/// Clients that exit before their first sweep do a share of the work too: one in this many does a page.
const CHANCE: u32 = 64;

#[derive(Default)]
pub(super) struct Sweeper(Notify);

impl Sweeper {
    pub(super) fn note_write(&self) {
        self.0.notify_one();
    }
}

impl Shared {
    pub(super) async fn sweep_by_chance(&self) {
        if fastrand::u32(..CHANCE) == 0 {
            self.try_sweep("").await;
        }
    }

    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            self.sweeper.0.notified().await;
            sleep(PAUSE).await;
            let (mut from, mut began) = (String::new(), Instant::now());
            while let Some(last) = self.try_sweep(&from).await {
                (from, began) = (format!("{last}\0"), Instant::now());
            }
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
