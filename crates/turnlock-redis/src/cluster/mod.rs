//! The link to a Cluster: one voter, whose names are spread over a fixed number of hashes.
//!
//! Each hash has a marker of its own, so for its names it is a whole voter. One that moves to
//! another node, by a reshard or a failover, meets another replication id and begins a grace.

mod check;
mod hashes;
mod map;
mod nodes;
mod router;
mod survey;

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;
use turnlock_core::voter::protocol::voter::Listing;
use turnlock_core::voter::protocol::{Answer, Batch, ClientTime, Entry, Name, Op, Verdict, VoterId};
use turnlock_core::voter::{Link, Page, Session, async_trait};
use turnlock_core::{Error, ErrorKind, Finding};

pub(crate) use self::nodes::Cluster;
use self::nodes::Nodes;
use self::router::Router;
use self::survey::{Agreement, merge, part};
use crate::error::unreachable;
use crate::single::WIDTH;

pub(crate) struct ClusterLink {
    id: VoterId,
    router: Arc<Router>,
    agreement: Mutex<Agreement>,
    _mender: JoinSet<()>,
}

/// The hashes that a batch did not reach, and why.
type Missed = Vec<(usize, Error)>;

impl ClusterLink {
    pub(crate) async fn open(cluster: Arc<Cluster>, session: Session) -> Result<Self, Error> {
        let (hasty, start) = (cluster.has_been_reached(), Instant::now());
        let nodes = Nodes::new(cluster, session);
        let map = nodes.map().await?;
        let id = map.id;
        let (router, _mender) = Router::start(nodes, map, start.elapsed(), hasty).await;
        router.check_majority()?;
        Ok(Self { id, router, agreement: Mutex::default(), _mender })
    }

    fn now(&self) -> ClientTime {
        self.router.session().clock.now()
    }

    async fn apply(&self, batch: &Batch) -> Result<(Answer, Missed), Error> {
        if batch.entries.is_empty() || !self.agreement.lock().holds(batch) {
            let answer = Box::pin(self.survey(batch)).await?;
            if batch.entries.is_empty() || matches!(answer.verdict, Verdict::Mismatch { .. }) {
                return Ok((answer, Missed::new()));
            }
        }
        match self.scatter(batch).await? {
            // Whether other settings may be replaced is for all the hashes to say.
            (Answer { verdict: Verdict::Mismatch { .. }, .. }, _) => {
                match Box::pin(self.survey(batch)).await? {
                    Answer { verdict: Verdict::Applied { .. }, .. } => {
                        Err(unreachable("its settings are changing"))
                    }
                    mismatch => Ok((mismatch, Missed::new())),
                }
            }
            applied => Ok(applied),
        }
    }

    /// Sends each hash its part of a batch that has entries.
    async fn scatter(&self, batch: &Batch) -> Result<(Answer, Missed), Error> {
        let first = hashes::of(&batch.entries[0].name);
        if batch.by_name().skip(1).all(|run| hashes::of(&run[0].name) == first) {
            return self.gather([(first, self.send(first, batch).await)]);
        }
        let mut entries: [Vec<Entry>; hashes::COUNT] = Default::default();
        batch.by_name().for_each(|run| entries[hashes::of(&run[0].name)].extend_from_slice(run));
        let parts = entries.into_iter().enumerate().filter(|(_, entries)| !entries.is_empty());
        let sends =
            parts.map(|(hash, entries)| async move { (hash, self.send(hash, &part(batch, entries)).await) });
        self.gather(join_all(sends).await)
    }

    async fn send(&self, hash: usize, batch: &Batch) -> Result<Answer, Error> {
        let call =
            self.router.call(hash, |route| async move { route.table.exchange(batch, batch.sent).await });
        // A refusal fails the requests that wait on every shard, so it is told only to one that it concerns.
        let waits = |entry: &Entry| matches!(&entry.op, Op::Claim(claim) if !claim.entered);
        let concerns_nobody = || !batch.entries.is_empty() && !batch.entries.iter().any(waits);
        call.await.map_err(|error| match error.kind() {
            ErrorKind::Refused if concerns_nobody() && self.agreement.lock().holds(batch) => {
                unreachable(error.to_string())
            }
            _ => error,
        })
    }

    /// One answer for those of a batch's parts.
    fn gather(
        &self,
        results: impl IntoIterator<Item = (usize, Result<Answer, Error>)>,
    ) -> Result<(Answer, Missed), Error> {
        let (mut whole, mut missed) = (None, Missed::new());
        for (hash, result) in results {
            match result {
                Ok(answer) => whole = Some(whole.into_iter().fold(answer, merge)),
                Err(error) => missed.push((hash, error)),
            }
        }
        let answer = self.agreement.lock().note(whole, self.id, self.now());
        let refusal =
            missed.iter().map(|(_, error)| error).find(|error| error.kind() != ErrorKind::Unreachable);
        let fault =
            refusal.cloned().or_else(|| missed.first().and_then(|_| self.router.check_majority().err()));
        let Some(fault) = fault else { return Ok((answer, missed)) };
        // The locks on the other shards are renewed all the same.
        if let (Some(inbox), Verdict::Applied { notices, .. }) =
            (&self.router.session().inbox, answer.verdict)
        {
            inbox.deliver(notices);
        }
        Err(fault)
    }
}

#[async_trait]
impl Link for ClusterLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        let (answer, mut missed) = self.apply(batch).await?;
        missed.pop().map_or(Ok(answer), |(_, error)| Err(error))
    }

    fn exchange_reachable<'a>(&'a self, batch: &'a mut Batch) -> BoxFuture<'a, Result<Answer, Error>> {
        Box::pin(async {
            let (answer, missed) = self.apply(batch).await?;
            for (hash, _) in missed {
                batch.entries.retain(|entry| hashes::of(&entry.name) != hash);
            }
            Ok(answer)
        })
    }

    fn width(&self) -> usize {
        WIDTH
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        self.router.insist(hashes::of(name), |route| async move { route.table.status(name).await }).await
    }

    /// A cursor is the place in each hash, with an empty one for a hash that has been read.
    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        let places = cursor.map_or_else(|| vec!["0"; hashes::COUNT], |cursor| cursor.split(' ').collect());
        let pages =
            places.into_iter().zip(0..hashes::COUNT).map(|(place, hash)| self.page(hash, prefix, place));
        let (mut listings, mut places) = (Vec::new(), Vec::new());
        for page in join_all(pages).await {
            let page = page?;
            listings.extend(page.listings);
            places.push(page.next.unwrap_or_default());
        }
        Ok(Page { listings, next: Some(places.join(" ")).filter(|next| !next.trim().is_empty()) })
    }

    async fn check(&self) -> Result<Vec<Finding>, Error> {
        Ok(check::shards(&self.router).await)
    }
}

impl ClusterLink {
    /// A place is `CURSOR@NODE`. A cursor means nothing at another node, so a hash that has moved is read again.
    async fn page(&self, hash: usize, prefix: &str, place: &str) -> Result<Page, Error> {
        if place.is_empty() {
            return Ok(Page::default());
        }
        let read = |route: Arc<router::Route>| async move {
            let here = format!("@{}", route.address);
            let page = route.table.list(prefix, place.strip_suffix(&here)).await?;
            Ok(Page { next: page.next.map(|next| next + &here), ..page })
        };
        self.router.insist(hash, read).await
    }
}
