//! What a backend implements.
//!
//! A backend only carries the rule in [`protocol::voter`] to a store. Deadlines,
//! retries, reconnecting and counting votes are the engine's job.
//!
//! A backend's errors are of three kinds. [`Unreachable`](crate::ErrorKind::Unreachable)
//! is ridden out. [`Refused`](crate::ErrorKind::Refused) and
//! [`Misconfigured`](crate::ErrorKind::Misconfigured) fail the waiting requests
//! once they deny a majority. After any error the engine drops the link and
//! connects anew. It shows each message beside the voter's address, so a
//! message names the cause and the fix, and neither the address nor a password.

use std::fmt;
use std::sync::Arc;

pub use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use turnlock_protocol as protocol;
use turnlock_protocol::voter::Listing;
use turnlock_protocol::{Answer, Batch, ClientId, Name, Notice};

pub use crate::host::{Clock, host_now, random_id};
use crate::{Error, Finding};

/// One store that votes.
#[async_trait]
pub trait Voter: Send + Sync + 'static {
    /// Where the store is, with no password. It is shown in messages, and the
    /// clients of a quorum must agree on it.
    fn address(&self) -> String;

    /// How the engine must treat this store.
    fn nature(&self) -> Nature {
        Nature::Server
    }

    /// Opens a connection, on the current runtime.
    ///
    /// One client may have several at once, on different runtimes. The future
    /// may be dropped at any point.
    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error>;
}

/// What sort of store a voter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Nature {
    /// It may forget while its clients live on, so it needs a grace.
    Server,
    /// A server that this process runs. A first connection waits for the other voters to start.
    Embedded,
    /// It forgets only when all its clients are gone too, so it needs no grace.
    Host,
    /// It is inside this process, and follows tokio's clock, paused or not.
    Memory,
}

/// A connection to a voter. Dropping it closes it.
///
/// The engine drops a call's future only together with the link.
#[async_trait]
pub trait Link: Send + Sync + 'static {
    /// Has the voter apply a batch, and pushes what that gives rise to to other clients.
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error>;

    /// The same, for a store in parts of which some may be out of reach. The entries that
    /// did not arrive are taken out of `batch`, and the engine sends them again in time.
    fn exchange_reachable<'a>(&'a self, batch: &'a mut Batch) -> BoxFuture<'a, Result<Answer, Error>> {
        self.exchange(batch)
    }

    /// How many exchanges may be under way at once.
    fn width(&self) -> usize {
        1
    }

    /// What is live under one name.
    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error>;

    /// A page of the live names that begin with `prefix`, from the start or from an earlier
    /// page's [`next`](Page::next). Reading one must not stall other clients. Names may come in
    /// any order, and more than once.
    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error>;

    /// Checks what is particular to this store: its version, rights, wake-ups and settings.
    async fn check(&self) -> Result<Vec<Finding>, Error> {
        Ok(Vec::new())
    }
}

/// Part of a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    /// The names on this page, which may be none.
    pub listings: Vec<Listing>,
    /// Where the next page begins, if there is one.
    pub next: Option<String>,
}

/// Whom a link is for.
#[derive(Clone, Debug)]
pub struct Session {
    /// Locks in different namespaces have nothing to do with each other.
    /// It is 1 to 64 ASCII letters, digits, `_`, `-`, `.` and `:`.
    pub namespace: Arc<str>,
    /// The sender of all the link's batches.
    pub client: ClientId,
    /// The clock of [`Batch::sent`].
    pub clock: Clock,
    /// Where notices that are pushed to this client go. A link without one needs no wake-ups.
    pub inbox: Option<Inbox>,
}

/// Takes pushed notices. Losing one costs time, never safety, and repeating one costs nothing.
#[derive(Clone)]
pub struct Inbox(Arc<dyn Fn(Vec<Notice>) + Send + Sync>);

impl Inbox {
    /// An inbox that hands its notices to `deliver`.
    pub fn new(deliver: impl Fn(Vec<Notice>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(deliver))
    }

    /// Passes notices on, from any thread, without waiting.
    pub fn deliver(&self, notices: Vec<Notice>) {
        (self.0)(notices);
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}

#[async_trait]
impl Voter for Box<dyn Voter> {
    fn address(&self) -> String {
        (**self).address()
    }

    fn nature(&self) -> Nature {
        (**self).nature()
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        (**self).connect(session).await
    }
}
