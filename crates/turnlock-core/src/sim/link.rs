//! The backend: links whose messages cross the simulated network to the simulated stores.

use std::sync::{Arc, Weak};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout, timeout_at};
use turnlock_protocol::voter::Listing;
use turnlock_protocol::{Answer, Batch, Name, Notice, Verdict};

use super::flaw::Flaw;
use super::host::{FOR_EVER, Host, Thread};
use super::journal::Journal;
use super::stage::LEASE;
use super::stage::network::{Message, Network, Packet};
use super::stage::store::Store;
use crate::voter::{Inbox, Link, Page, Session, Voter, async_trait};
use crate::{Builder, Error, ErrorKind};

type Call = mpsc::UnboundedSender<Answer>;

/// Everything between the clients.
pub(super) struct Backend {
    pub(super) network: Mutex<Network<Call>>,
    pub(super) stores: Mutex<Vec<Store>>,
    /// Every exchange fails with this.
    pub(super) outage: Mutex<Option<ErrorKind>>,
    journal: Arc<Journal>,
    flaw: Option<Flaw>,
    /// Links send a batch again until it is answered, and carry several at once, as over UDP.
    datagrams: bool,
    ends: Mutex<Vec<Weak<End>>>,
    sent: Notify,
}

/// A link's end at its client.
struct End {
    host: Arc<Host>,
    thread: Thread,
    voter: usize,
    inbox: Option<Inbox>,
}

impl Backend {
    pub(super) fn start(
        voters: usize,
        datagrams: bool,
        flaw: Option<Flaw>,
        journal: Arc<Journal>,
    ) -> Arc<Self> {
        let (network, stores) =
            (Network::new(Rng::new()).into(), Store::several(voters, &mut Rng::new()).into());
        let (outage, ends, sent) = Default::default();
        let backend = Arc::new(Self { network, stores, outage, journal, flaw, datagrams, ends, sent });
        tokio::spawn(backend.clone().carry());
        backend
    }

    pub(super) fn builder(self: &Arc<Self>) -> Builder {
        let voters = (0..self.stores.lock().len()).map(|voter| SimulatedVoter(self.clone(), voter));
        voters.fold(Builder::new(), Builder::voter).grace(Duration::from_micros(LEASE))
    }

    /// Delivers each packet at its time.
    async fn carry(self: Arc<Self>) {
        loop {
            let now = self.journal.now();
            while let Some(packet) = self.receive(now) {
                self.deliver(packet, now);
            }
            let next = self.network.lock().next_arrival();
            match next {
                Some(next) => _ = timeout_at(self.journal.instant(next), self.sent.notified()).await,
                None => self.sent.notified().await,
            }
        }
    }

    fn receive(&self, now: u64) -> Option<Packet<Call>> {
        self.network.lock().receive(now)
    }

    fn deliver(&self, packet: Packet<Call>, now: u64) {
        let Packet { client, voter, .. } = packet;
        match packet.message {
            Message::Batch(batch, call) => {
                self.journal
                    .note(format_args!("{client} -> voter {voter}: {:?} {:?}", batch.sent, batch.entries));
                let store = &mut self.stores.lock()[voter];
                self.flaw.inspect(|flaw| flaw.at_voter(store, &batch, now));
                store.serve(batch, call, now).for_each(|packet| self.network.lock().send(packet, now));
            }
            Message::Answer(batch, call, answer) => {
                self.journal.note(format_args!("{client} <- voter {voter}: {:?} {answer:?}", batch.sent));
                _ = call.send(answer);
            }
            Message::Push(ref notice) => {
                self.journal.note(format_args!("{client} <- voter {voter}: {notice:?}"));
                let ends: Vec<_> = self.ends.lock().iter().filter_map(Weak::upgrade).collect();
                let mut next_read = FOR_EVER;
                for end in ends.iter().filter(|end| (end.host.index, end.voter) == (client, voter)) {
                    let Some(inbox) = &end.inbox else { continue };
                    match end.host.stopped_until(end.thread) {
                        until if now < until => next_read = next_read.min(until),
                        _ => inbox.deliver(self.heard(vec![notice.clone()], &end.host)),
                    }
                }
                // A thread that is stopped finds the push when it runs again.
                if next_read != FOR_EVER {
                    self.network.lock().deliver_at(packet, next_read);
                }
            }
        }
    }

    fn heard(&self, mut notices: Vec<Notice>, host: &Host) -> Vec<Notice> {
        if let Some(flaw) = self.flaw {
            notices.iter_mut().for_each(|notice| flaw.at_client(notice, host.now()));
        }
        notices
    }
}

struct SimulatedVoter(Arc<Backend>, usize);

#[async_trait]
impl Voter for SimulatedVoter {
    fn address(&self) -> String {
        format!("voter {}", self.1)
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        let (host, thread) = (Host::current().expect("a simulated task connects"), Thread::current());
        let end = Arc::new(End { host, thread, voter: self.1, inbox: session.inbox });
        let mut ends = self.0.ends.lock();
        ends.retain(|end| end.strong_count() > 0);
        ends.push(Arc::downgrade(&end));
        Ok(Box::new(SimulatedLink { backend: self.0.clone(), end }))
    }
}

struct SimulatedLink {
    backend: Arc<Backend>,
    end: Arc<End>,
}

impl SimulatedLink {
    /// An error does not mean that the batch was not applied.
    fn send(&self, batch: &Batch, call: Call) -> Result<(), Error> {
        let (client, voter) = (self.end.host.index, self.end.voter);
        let mut network = self.backend.network.lock();
        let message = Message::Batch(batch.clone(), call);
        network.send(Packet { client, voter, message }, self.backend.journal.now());
        self.backend.sent.notify_one();
        let breaks = fastrand::u16(..400) < network.trouble.into();
        let kind = || if fastrand::u8(..4) == 0 { ErrorKind::Refused } else { ErrorKind::Unreachable };
        let Some(kind) = self.backend.outage.lock().or(breaks.then(kind)) else { return Ok(()) };
        self.backend.journal.note(format_args!("{client} -> voter {voter}: {kind:?}"));
        Err(Error::new(kind, "the link broke"))
    }

    /// Reads bypass the network: no lock depends on them.
    async fn read(&self) -> Vec<Listing> {
        sleep(Duration::from_millis(fastrand::u64(..5))).await;
        self.backend.stores.lock()[self.end.voter].listings(self.backend.journal.now()).collect()
    }
}

#[async_trait]
impl Link for SimulatedLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        let (call, mut answers) = mpsc::unbounded_channel();
        let mut patience = if self.backend.datagrams { Duration::from_millis(20) } else { Duration::MAX };
        loop {
            self.send(batch, call.clone())?;
            if let Ok(Some(mut answer)) = timeout(patience, answers.recv()).await {
                if let Verdict::Applied { notices, .. } = &mut answer.verdict {
                    *notices = self.backend.heard(std::mem::take(notices), &self.end.host);
                }
                return Ok(answer);
            }
            patience = patience.saturating_mul(2);
        }
    }

    /// Now and then one name's part goes missing, on the way there or back, as on a Cluster.
    fn exchange_reachable<'a>(&'a self, batch: &'a mut Batch) -> BoxFuture<'a, Result<Answer, Error>> {
        let misses = fastrand::u16(..400) < self.backend.network.lock().trouble.into();
        let missed = misses.then(|| fastrand::choice(&batch.entries)).flatten();
        let Some(missed) = missed.map(|entry| entry.name.clone()) else { return self.exchange(batch) };
        Box::pin(async move {
            let whole = batch.clone();
            batch.entries.retain(|entry| entry.name != missed);
            let mut answer = self.exchange(if fastrand::bool() { &whole } else { batch }).await?;
            if let Verdict::Applied { notices, .. } = &mut answer.verdict {
                notices.retain(|notice| notice.name != missed);
            }
            Ok(answer)
        })
    }

    fn width(&self) -> usize {
        if self.backend.datagrams { 4 } else { 1 }
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        Ok(self.read().await.into_iter().find(|listing| listing.name == *name))
    }

    async fn list(&self, prefix: &str, _: Option<&str>) -> Result<Page, Error> {
        let mut listings = self.read().await;
        listings.retain(|listing| listing.name.starts_with(prefix));
        Ok(Page { listings, next: None })
    }
}
