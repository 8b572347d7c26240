//! A backend of your own, made of public items only, and the conformance suite run on it.
//!
//! `cargo test -p turnlock-testkit --example own_voter`
//!
//! The store here is a map in this process. A real backend carries the batch to where a [`Table`]
//! is, or else loads the marker and the batch's queues, applies the rule, and saves them atomically.

use std::collections::HashMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use turnlock_core::voter::protocol::voter::{Listing, Table};
use turnlock_core::voter::protocol::{Answer, Batch, ClientId, Name, VoterId};
use turnlock_core::voter::{Inbox, Link, Page, Session, Voter, async_trait, host_now, random_id};
use turnlock_core::{Error, Locks};

#[derive(Clone, Default)]
struct Shelf(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    namespaces: HashMap<Arc<str>, Table>,
    inboxes: HashMap<ClientId, Inbox>,
}

#[async_trait]
impl Voter for Shelf {
    fn address(&self) -> String {
        "shelf://".into()
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        self.0.lock().inboxes.extend(session.inbox.map(|inbox| (session.client, inbox)));
        Ok(Box::new(ShelfLink { shelf: self.clone(), namespace: session.namespace }))
    }
}

struct ShelfLink {
    shelf: Shelf,
    namespace: Arc<str>,
}

impl ShelfLink {
    /// A namespace that is new, or was lost, gets a new table, which begins with a grace.
    fn with_table<T>(&self, call: impl FnOnce(&mut Table) -> T) -> T {
        let namespaces = &mut self.shelf.0.lock().namespaces;
        call(namespaces.entry(self.namespace.clone()).or_insert_with(|| Table::new(VoterId(random_id()))))
    }
}

#[async_trait]
impl Link for ShelfLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        let (answer, pushes) = self.with_table(|table| {
            table.sweep(2 * batch.entries.len(), host_now());
            table.apply(batch, host_now())
        });
        // Without this, waiters would still find out, within a second.
        for notice in pushes {
            let inbox = self.shelf.0.lock().inboxes.get(&notice.ticket.client).cloned();
            inbox.inspect(|inbox| inbox.deliver(vec![notice]));
        }
        Ok(answer)
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        Ok(self.list(name, None).await?.listings.into_iter().find(|listing| listing.name == *name))
    }

    async fn list(&self, prefix: &str, _cursor: Option<&str>) -> Result<Page, Error> {
        let listings = self.with_table(|table| {
            let names = table.listings(Bound::Included(prefix), host_now());
            names.take_while(|(name, _)| name.starts_with(prefix)).flat_map(|(_, listing)| listing).collect()
        });
        Ok(Page { listings, next: None })
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let locks = Locks::builder().voter(Shelf::default()).grace(Duration::from_secs(1)).connect().await?;
    println!("locked, with token {}", locks.lock("x").await?.token());
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::Result;
    use turnlock_testkit::conformance::Store;

    use super::*;

    turnlock_testkit::conformance!(shelf: Fixture => locks, servers, forgetting);

    /// One for each case. An address is a place in this list.
    static SHELVES: Mutex<Vec<Shelf>> = Mutex::new(Vec::new());

    struct Fixture(usize);

    impl Store for Fixture {
        fn start() -> Result<Self> {
            let mut shelves = SHELVES.lock();
            shelves.push(Shelf::default());
            Ok(Self(shelves.len() - 1))
        }

        fn voter(address: &str) -> Result<impl Voter> {
            Ok(SHELVES.lock()[address.parse::<usize>()?].clone())
        }

        fn addresses(&self) -> Vec<String> {
            vec![self.0.to_string()]
        }

        fn forget(&mut self) -> Result<()> {
            SHELVES.lock()[self.0].0.lock().namespaces.clear();
            Ok(())
        }
    }
}
