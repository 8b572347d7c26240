//! Passing on the news that other clients' writes hold for this one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use turnlock_core::voter::Inbox;
use turnlock_core::voter::protocol::Name;

use super::{Row, Select, Shared};

/// Polls get rarer until they are this far apart, unless they began rarer still.
const SLOWEST_POLL: Duration = Duration::from_millis(100);

/// The most names in one poll. The client's own renewals find out about the rest.
const MOST_NAMES: usize = 512;

pub(super) struct Waker {
    inbox: Option<Inbox>,
    first_poll: Mutex<Duration>,
    expecting: Notify,
}

impl Waker {
    pub(super) fn new(inbox: Option<Inbox>, first_poll: Duration) -> Self {
        Self { inbox, first_poll: Mutex::new(first_poll), expecting: Notify::new() }
    }

    pub(super) fn has_inbox(&self) -> bool {
        self.inbox.is_some()
    }

    pub(super) fn expect_news(&self) {
        self.expecting.notify_waiters();
    }
}

impl Shared {
    /// Reads `names`, and passes on any news.
    pub(crate) async fn look(&self, names: &[Name]) {
        let database = &mut **self.database.lock().await;
        let snapshot = match self.read(database, Select::Names(names)).await {
            Ok(snapshot) => snapshot,
            // If the trouble lasts, the next exchange reports it.
            Err(error) => return tracing::debug!(%error, "looking for news failed"),
        };
        self.announce(&snapshot.rows);
        let mut known = self.known.lock();
        known.trim();
        known.learn(names, snapshot);
    }

    /// Takes in a row of `era` that came by another connection. That spares the next write a read.
    pub(crate) fn hear(&self, era: i64, row: (Name, Row)) {
        if self.known.lock().head.as_ref().is_some_and(|head| head.era == era) {
            self.announce(std::slice::from_ref(&row));
            self.known.lock().keep(row.0, row.1);
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn set_first_poll(&self, first_poll: Duration) {
        *self.waker.first_poll.lock() = first_poll;
    }

    /// Returns once this client waits for something.
    pub(crate) async fn expects_news(&self) {
        let expecting = self.waker.expecting.notified();
        if self.known.lock().waiting.is_empty() {
            expecting.await;
        }
    }

    /// The names that this client has been waiting for since `least` ago, or longer.
    pub(crate) fn awaited(&self, least: Duration) -> Vec<Name> {
        let (known, now) = (self.known.lock(), Instant::now());
        let due = known.waiting.iter().filter(|(_, since)| now - **since >= least);
        due.map(|(name, _)| name.clone()).take(MOST_NAMES).collect()
    }

    /// Stands in for wake-ups that are lost, or that cannot be had.
    pub(super) async fn keep_polling(self: Arc<Self>) {
        loop {
            self.expects_news().await;
            let first = *self.waker.first_poll.lock();
            let waited = self.known.lock().waiting.values().max().map(Instant::elapsed).unwrap_or_default();
            sleep((waited / 4).min(SLOWEST_POLL).max(first)).await;
            let names = self.awaited(first);
            if !names.is_empty() {
                let began = Instant::now();
                self.look(&names).await;
                // Leave most of the connection's time to exchanges, and the server's to those in front.
                let ahead = self.known.lock().least_ahead(&names).saturating_sub(1);
                sleep((began.elapsed() * (2 + 8 * ahead)).min(SLOWEST_POLL * ahead.clamp(1, 10))).await;
            }
        }
    }

    fn announce(&self, rows: &[(Name, Row)]) {
        let client = self.known.lock().client;
        let news = rows.iter().flat_map(|(name, row)| {
            let ours = row.queue.claims.iter().filter(move |claim| claim.ticket.client == client);
            ours.filter_map(|claim| claim.news(name))
        });
        let news: Vec<_> = news.collect();
        if let Some(inbox) = self.waker.inbox.as_ref().filter(|_| !news.is_empty()) {
            inbox.deliver(news);
        }
    }
}
