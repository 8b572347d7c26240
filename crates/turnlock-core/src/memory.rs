//! A voter inside this process.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use turnlock_protocol::voter::{Listing, Now, Table};
use turnlock_protocol::{Answer, Batch, ClientTime, Name, VoterId, VoterTime};

use crate::Error;
use crate::voter::{Link, Nature, Page, Session, Voter, async_trait, host_now, random_id};

const PAGE: usize = 1000;

/// A sweep looks at this many names, after half as many operations.
const SWEEP: usize = 512;

static STORES: Mutex<BTreeMap<Arc<str>, Arc<Mutex<Store>>>> = Mutex::new(BTreeMap::new());

/// The voter of `memory://`, for tests. All clients of a namespace in one process share it.
///
/// It follows tokio's clock, paused or not. Tests that pause different clocks
/// should use different names or namespaces. To lose a lock on demand,
/// [`revoke`](crate::Locks::revoke) it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MemoryVoter;

impl MemoryVoter {
    /// The voter.
    pub fn new() -> Self {
        Self
    }
}

struct Store {
    table: Table,
    sessions: Vec<Arc<Session>>,
    unswept: usize,
}

struct MemoryLink {
    store: Arc<Mutex<Store>>,
    session: Arc<Session>,
}

fn at(time: ClientTime) -> Now {
    Now { time: VoterTime(time.0), ..host_now() }
}

#[async_trait]
impl Voter for MemoryVoter {
    fn address(&self) -> String {
        "memory://".into()
    }

    fn nature(&self) -> Nature {
        Nature::Memory
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        let new = || Store { table: Table::new(VoterId(random_id())), sessions: Vec::new(), unswept: 0 };
        let session = Arc::new(session);
        let store = STORES
            .lock()
            .entry(session.namespace.clone())
            .or_insert_with(|| Arc::new(Mutex::new(new())))
            .clone();
        store.lock().sessions.push(session.clone());
        Ok(Box::new(MemoryLink { store, session }))
    }
}

#[async_trait]
impl Link for MemoryLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        let mut store = self.store.lock();
        let (answer, pushes) = store.table.apply(batch, at(self.session.clock.now()));
        store.unswept += batch.entries.len();
        if store.unswept >= SWEEP / 2 {
            // Paused clocks differ, and a claim is dead only if it is so on the slowest.
            let slowest = store.sessions.iter().map(|session| session.clock.now()).min().unwrap_or_default();
            store.table.sweep(SWEEP, at(slowest));
            store.unswept = 0;
        }
        let mut deliveries = Vec::new();
        for session in store.sessions.iter().take_while(|_| !pushes.is_empty()) {
            let notices: Vec<_> =
                pushes.iter().filter(|push| push.ticket.client == session.client).cloned().collect();
            deliveries
                .extend(session.inbox.clone().filter(|_| !notices.is_empty()).map(|inbox| (inbox, notices)));
        }
        drop(store);
        deliveries.into_iter().for_each(|(inbox, notices)| inbox.deliver(notices));
        Ok(answer)
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        let store = self.store.lock();
        let first = store.table.listings(Bound::Included(name), at(self.session.clock.now())).next();
        Ok(first.filter(|(found, _)| *found == name).and_then(|(_, listing)| listing))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        let store = self.store.lock();
        let start = cursor.map_or(Bound::Included(prefix), Bound::Excluded);
        let names = store.table.listings(start, at(self.session.clock.now()));
        let mut page = Page::default();
        for (count, (name, listing)) in (1..=PAGE).zip(names.take_while(|(name, _)| name.starts_with(prefix)))
        {
            page.listings.extend(listing);
            page.next = (count == PAGE).then(|| name.to_string());
        }
        Ok(page)
    }
}

impl Drop for MemoryLink {
    fn drop(&mut self) {
        self.store.lock().sessions.retain(|session| !Arc::ptr_eq(session, &self.session));
    }
}
