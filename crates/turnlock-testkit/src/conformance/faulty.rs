//! A wrapper that acts out a [`Proxy`](crate::Proxy)'s faults for a voter that is no TCP server.

use std::future::pending;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;
use turnlock_core::voter::protocol::voter::Listing;
use turnlock_core::voter::protocol::{Answer, Batch, Name, Notice};
use turnlock_core::voter::{Inbox, Link, Nature, Page, Session, Voter, async_trait};
use turnlock_core::{Error, ErrorKind, Finding};

/// What the way to one voter is doing wrong at present.
#[derive(Clone, Copy, Default)]
pub(super) struct Faults {
    pub(super) dropping: bool,
    pub(super) swallowing: bool,
    pub(super) refusing: bool,
    pub(super) reply_delay: Duration,
    pub(super) dropping_pushes: bool,
    /// Links of an earlier generation carry nothing more.
    pub(super) generation: u64,
}

impl Faults {
    pub(super) fn heal(&mut self) {
        *self =
            Self { dropping_pushes: self.dropping_pushes, generation: self.generation, ..Self::default() };
    }
}

/// The way from one client to one voter.
#[derive(Default)]
pub(super) struct Wire {
    faults: watch::Sender<Faults>,
    attempts: Mutex<Vec<Instant>>,
}

impl Wire {
    pub(super) fn change(&self, change: impl FnOnce(&mut Faults)) {
        self.faults.send_modify(change);
    }

    /// When the client tried to connect.
    pub(super) fn attempts(&self) -> Vec<Instant> {
        self.attempts.lock().clone()
    }
}

/// One connection's share of a wire.
#[derive(Clone)]
struct Strand {
    wire: Arc<Wire>,
    generation: u64,
}

impl Strand {
    fn is_passable(&self, faults: &Faults) -> bool {
        !faults.dropping && faults.generation == self.generation
    }

    async fn until(&self, condition: impl FnMut(&Faults) -> bool) -> Faults {
        let mut faults = self.wire.faults.subscribe();
        *faults.wait_for(condition).await.expect("the wire outlives its strands")
    }

    /// Takes a call to the voter and its reply back, as far as the faults allow.
    async fn carry<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let round_trip = async {
            self.until(|faults| self.is_passable(faults)).await;
            let reply = call.await;
            let faults = *self.wire.faults.borrow();
            if faults.swallowing {
                return pending().await;
            }
            if !faults.reply_delay.is_zero() {
                tokio::time::sleep(faults.reply_delay).await;
            }
            self.until(|faults| self.is_passable(faults)).await;
            reply
        };
        tokio::select! {
            biased;
            _ = self.until(|faults| faults.refusing) => Err(Error::new(ErrorKind::Unreachable, "connection reset")),
            reply = round_trip => reply,
        }
    }

    fn push(&self, inbox: &Inbox, notices: Vec<Notice>) {
        let faults = *self.wire.faults.borrow();
        if faults.dropping_pushes || faults.swallowing || faults.refusing || !self.is_passable(&faults) {
            return;
        }
        if faults.reply_delay.is_zero() {
            return inbox.deliver(notices);
        }
        // A push may come from a thread that has no runtime.
        let inbox = inbox.clone();
        thread::spawn(move || {
            thread::sleep(faults.reply_delay);
            inbox.deliver(notices);
        });
    }
}

/// A voter at the far end of a [`Wire`].
pub(super) struct Faulty {
    voter: Box<dyn Voter>,
    wire: Arc<Wire>,
}

impl Faulty {
    pub(super) fn new(voter: Box<dyn Voter>, wire: Arc<Wire>) -> Self {
        Self { voter, wire }
    }
}

#[async_trait]
impl Voter for Faulty {
    fn address(&self) -> String {
        self.voter.address()
    }

    fn nature(&self) -> Nature {
        self.voter.nature()
    }

    async fn connect(&self, mut session: Session) -> Result<Box<dyn Link>, Error> {
        self.wire.attempts.lock().push(Instant::now());
        let strand =
            Strand { wire: Arc::clone(&self.wire), generation: self.wire.faults.borrow().generation };
        session.inbox = session.inbox.map(|inbox| {
            let strand = strand.clone();
            Inbox::new(move |notices| strand.push(&inbox, notices))
        });
        let link = strand.carry(self.voter.connect(session)).await?;
        Ok(Box::new(FaultyLink { link, strand }))
    }
}

struct FaultyLink {
    link: Box<dyn Link>,
    strand: Strand,
}

#[async_trait]
impl Link for FaultyLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        self.strand.carry(self.link.exchange(batch)).await
    }

    fn width(&self) -> usize {
        self.link.width()
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        self.strand.carry(self.link.status(name)).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        self.strand.carry(self.link.list(prefix, cursor)).await
    }

    async fn check(&self) -> Result<Vec<Finding>, Error> {
        self.strand.carry(self.link.check()).await
    }
}
