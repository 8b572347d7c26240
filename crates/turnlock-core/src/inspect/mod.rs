//! Looking at other clients' locks, and revoking them.

mod merge;
mod readers;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use turnlock_protocol::client::Failure;
use turnlock_protocol::voter::Listing;
use turnlock_protocol::{Batch, Entry, Name, Op, Ticket, Verdict};

pub(crate) use self::readers::Readers;
pub use self::watch::Watch;
use crate::{Error, Locks, Mode, Token, limits};

/// The most revocations in a batch.
const BATCH_SIZE: usize = 512;

/// A lock, as a majority of the voters show it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockInfo {
    /// Its name.
    pub name: String,
    /// Who holds it, by token.
    pub holders: Vec<Holder>,
    /// How many claims are queued behind them. Tasks of one process may share a claim.
    pub waiters: usize,
    /// What is left of its cooldown.
    pub cooldown: Option<Duration>,
}

/// One holder of a lock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The label of its request, or nothing.
    pub label: String,
    /// The host that it runs on.
    pub host: String,
    /// Its process id there.
    pub pid: u32,
    /// Its token. While tasks of one process pass a lock among themselves, this may lag by a few milliseconds.
    pub token: Token,
    /// The kind of lock.
    pub mode: Mode,
    /// How long it has held the lock.
    pub age: Duration,
    /// It was revoked, and has yet to let go.
    pub revoked: bool,
    ticket: Ticket,
}

pub(crate) async fn status(locks: &Locks, name: Name) -> Result<LockInfo, Error> {
    limits::check_name(&name)?;
    let (outcome, wanted) = (format!("{name:?} was not read"), name.clone());
    let answers = locks.readers().ask_all(&outcome, move |reader| {
        let name = wanted.clone();
        async move { reader.call(&name, |link, name| link.status(name)).await }
    });
    let answers = answers.await?;
    let quorum = merge::Quorum::new(locks, answers.len());
    Ok(quorum.merge(&name, answers.into_iter().flatten()))
}

pub(crate) async fn list(locks: &Locks, prefix: Arc<str>) -> Result<Vec<LockInfo>, Error> {
    let answers =
        locks.readers().ask_all("nothing was listed", move |reader| read_pages(reader, prefix.clone()));
    let answers = answers.await?;
    let quorum = merge::Quorum::new(locks, answers.len());
    let mut listings: Vec<_> = answers.into_iter().flatten().collect();
    listings.sort_by(|a, b| a.name.cmp(&b.name));
    let mut listings = listings.into_iter().peekable();
    let mut locks = Vec::new();
    while let Some(name) = listings.peek().map(|listing| listing.name.clone()) {
        let lock = quorum.merge(&name, std::iter::from_fn(|| listings.next_if(|next| next.name == name)));
        if !lock.holders.is_empty() || lock.waiters > 0 || lock.cooldown.is_some() {
            locks.push(lock);
        }
        // This may be the task of a runtime that also renews locks.
        tokio::task::coop::consume_budget().await;
    }
    Ok(locks)
}

async fn read_pages(reader: readers::Reader, prefix: Arc<str>) -> Result<Vec<Listing>, Error> {
    let (mut listings, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let page = (prefix.clone(), cursor);
        let page = reader.call(&page, |link, (prefix, cursor)| link.list(prefix, cursor.as_deref())).await?;
        listings.extend(page.listings);
        cursor = page.next;
        if cursor.is_none() {
            listings.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            listings.dedup_by(|a, b| a.name == b.name);
            return Ok(listings);
        }
        tokio::task::yield_now().await;
    }
}

pub(crate) async fn revoke(locks: &Locks, name: Name) -> Result<Vec<Holder>, Error> {
    let mut holders = status(locks, name.clone()).await?.holders;
    let (engine, outcome) = (locks.engine(), format!("{name:?} may not have been revoked"));
    for holders in holders.chunks_mut(BATCH_SIZE) {
        let entries =
            holders.iter().map(|holder| Entry { name: name.clone(), op: Op::Revoke(holder.ticket) });
        let batch = Arc::new(Batch {
            entries: entries.collect(),
            ..engine.with(|state, now| state.client.probe(now))
        });
        let answers = locks.readers().ask_all(&outcome, move |reader| {
            let batch = batch.clone();
            async move {
                let answer = reader.call(&*batch, |link, batch| link.exchange(batch)).await?;
                let Verdict::Applied { notices, .. } = answer.verdict else { return Ok(false) };
                // These are for this client's own guards.
                reader.inbox().deliver(notices);
                Ok(true)
            }
        });
        if answers.await?.contains(&false) {
            return Err(engine.explain(Failure::SetUp, &outcome));
        }
        holders.iter_mut().for_each(|holder| holder.revoked = true);
    }
    Ok(holders)
}
