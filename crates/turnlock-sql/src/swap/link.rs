//! A link to any of the databases.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use tokio::task::JoinSet;
use turnlock_core::voter::protocol::voter::Listing;
use turnlock_core::voter::protocol::{Answer, Batch, Name};
use turnlock_core::voter::{Link, Nature, Page, Session, async_trait};
use turnlock_core::{Error, Finding};

use super::clock::Clock;
use super::exchange::Exchange;
use super::known::Known;
use super::sweep::Sweeper;
use super::wake::Waker;
use super::{Database, Select, Snapshot};

const PAGE: usize = 1000;

/// No UTF-8 has this byte, so it sorts after every continuation of a name.
pub(super) const LAST: u8 = 0xff;

pub(crate) struct SwapLink {
    shared: Arc<Shared>,
    /// Dropping the link ends them.
    tasks: JoinSet<()>,
}

/// What a link shares with its background tasks.
pub(crate) struct Shared {
    pub(super) database: AsyncMutex<Box<dyn Database>>,
    pub(super) known: Mutex<Known>,
    pub(super) waker: Waker,
    pub(super) sweeper: Sweeper,
}

impl SwapLink {
    /// A link that looks at the names that it waits for after `first_poll`, and then ever less often.
    pub(crate) fn open(
        database: impl Database,
        nature: Nature,
        session: &Session,
        first_poll: Duration,
    ) -> Self {
        let clock = if nature == Nature::Host { Clock::Host } else { Clock::of_server() };
        let shared = Arc::new(Shared {
            database: AsyncMutex::new(Box::new(database)),
            known: Mutex::new(Known::new(session.client, clock)),
            waker: Waker::new(session.inbox.clone(), first_poll),
            sweeper: Sweeper::default(),
        });
        let mut link = Self { shared, tasks: JoinSet::new() };
        link.tasks.spawn(Arc::clone(&link.shared).keep_sweeping());
        link.wake_by(Shared::keep_polling);
        link
    }

    /// Runs a source of wake-ups for as long as the link lives, if it has an inbox.
    pub(crate) fn wake_by<F>(&mut self, task: impl FnOnce(Arc<Shared>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if self.shared.waker.has_inbox() {
            self.tasks.spawn(task(Arc::clone(&self.shared)));
        }
    }

    async fn listings(&self, select: Select<'_>) -> Result<(Vec<Listing>, Option<Name>), Error> {
        let Snapshot { head, rows, .. } =
            self.shared.read(&mut **self.shared.database.lock().await, select).await?;
        let Some(head) = head else { return Ok((Vec::new(), None)) };
        let now = self.shared.known.lock().clock.now();
        let marker = head.current(now);
        let last = rows.get(PAGE - 1).map(|(name, _)| name.clone());
        let listings = rows.into_iter().filter_map(|(name, row)| row.queue.into_listing(name, &marker, now));
        Ok((listings.collect(), last))
    }
}

impl Shared {
    /// Reads, and sets the clock by the answer.
    pub(super) async fn read(
        &self,
        database: &mut dyn Database,
        select: Select<'_>,
    ) -> Result<Snapshot, Error> {
        let asked = Instant::now();
        let snapshot = database.read(select).await?;
        self.known.lock().clock.hear(snapshot.clock, asked);
        Ok(snapshot)
    }
}

#[async_trait]
impl Link for SwapLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        let shared = &*self.shared;
        shared.sweep_by_chance(batch).await;
        let mut database = shared.database.lock().await;
        let answer = Exchange::new(shared, &mut **database, batch).run().await?;
        let mut known = shared.known.lock();
        known.trim();
        if !known.waiting.is_empty() {
            shared.waker.expect_news();
        }
        if !batch.entries.is_empty() {
            shared.sweeper.note_write();
        }
        Ok(answer)
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        Ok(self.listings(Select::Names(std::slice::from_ref(name))).await?.0.pop())
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        let (from, to) = (cursor.unwrap_or(prefix).as_bytes(), &[prefix.as_bytes(), &[LAST]].concat());
        let select = Select::Range { from, to, ended: i64::MAX, skip: 0, limit: PAGE as i64 };
        let (listings, last) = self.listings(select).await?;
        Ok(Page { listings, next: last.map(|name| format!("{name}\0")) })
    }

    async fn check(&self) -> Result<Vec<Finding>, Error> {
        self.shared.database.lock().await.check().await
    }
}
