//! The link to a primary that sentinels watch.
//!
//! Sentinel does not stop a primary that it has replaced. So a batch counts as sent no later than
//! when a majority of all the sentinels last named its primary. The next primary's grace begins
//! after a majority has named that one, and so outlasts every vote of the old one.

mod group;
mod poll;
mod report;

use std::sync::Arc;
use std::time::Duration;

use turnlock_core::voter::protocol::voter::Listing;
use turnlock_core::voter::protocol::{Answer, Batch, ClientTime, Micros, Name, Op};
use turnlock_core::voter::{Link, Page, Session, async_trait};
use turnlock_core::{Error, Finding};

pub(crate) use self::group::Group;
use self::poll::Poller;
use self::report::Primary;
use crate::check;
use crate::error::{Fault, at, unreachable};
use crate::node::{Mode, Node};
use crate::single::WIDTH;
use crate::table::Table;

/// The age at which a confirmation is renewed, unless a lease needs a younger one.
const MAX_AGE: Micros = Micros::millis(1000);

/// How often the sentinels are asked while the primary is silent.
const WATCH: Duration = Duration::from_millis(200);

pub(crate) struct SentinelLink {
    follower: Follower,
    table: Table,
}

/// Keeps a link to one primary for as long as the sentinels name it.
struct Follower {
    poller: Poller,
    primary: Primary,
}

impl SentinelLink {
    pub(crate) async fn open(group: Arc<Group>, plain_key: bool, session: Session) -> Result<Self, Error> {
        let poller = Poller::new(group, session);
        let (primary, _) = poller.confirm(Micros::ZERO).await?;
        let follower = Follower { poller, primary };
        let Follower { poller, primary } = &follower;
        let info = poller.group.primary_info(&primary.address);
        let open = async {
            let node = Node::open(&info, Mode::Standalone, &poller.session).await?;
            if node.hello.is_primary { Ok(node) } else { Err(unreachable("it is still a replica").into()) }
        };
        let node = follower.unless_replaced(open).await?;
        // A primary that was cut off and is then promoted again has kept its replication id.
        let table =
            Table { term: primary.epoch.saturating_add(1), ..Table::whole(node, &poller.session, plain_key) };
        Ok(Self { follower, table })
    }
}

impl Follower {
    /// When a majority last named this primary, which is at most `max_age` ago.
    async fn confirmed(&self, max_age: Micros) -> Result<ClientTime, Error> {
        match self.poller.confirm(max_age).await? {
            (primary, asked) if primary == self.primary => Ok(asked),
            (primary, _) => {
                Err(unreachable(format!("the sentinels have failed over to {}", primary.address)))
            }
        }
    }

    /// Awaits a call on the primary, but not beyond a failover.
    async fn unless_replaced<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Error> {
        let replaced = async {
            loop {
                tokio::time::sleep(WATCH).await;
                if let Err(error) = self.confirmed(Micros::from(WATCH).part(2)).await {
                    return error;
                }
            }
        };
        tokio::select! {
            biased;
            result = call => {
                result.map_err(|fault| at(format!("the primary {}", self.primary.address), &fault.into()))
            }
            error = replaced => Err(error),
        }
    }

    async fn read<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Error> {
        self.confirmed(MAX_AGE).await?;
        self.unless_replaced(call).await
    }
}

#[async_trait]
impl Link for SentinelLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        // A confirmation's age comes off the leases, and a renewal is due when a quarter has gone.
        let max_age = batch.entries.iter().fold(MAX_AGE, |age, entry| match &entry.op {
            Op::Claim(claim) => age.min(claim.terms.lease.part(10)),
            _ => age,
        });
        // The voter stores this time, and echoes it in the votes that it pushes too.
        let sent = batch.sent.min(self.follower.confirmed(max_age).await?);
        self.follower.unless_replaced(self.table.exchange(batch, sent)).await
    }

    fn width(&self) -> usize {
        WIDTH
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        self.follower.read(self.table.status(name)).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        self.follower.read(self.table.list(prefix, cursor)).await
    }

    async fn check(&self) -> Result<Vec<Finding>, Error> {
        let Follower { poller, primary } = &self.follower;
        let mut findings = vec![poller.check(primary).await];
        findings.extend(self.follower.read(check::server(&self.table, &poller.session)).await?);
        findings.push(self.follower.read(check::replicas(&self.table)).await?);
        Ok(findings)
    }
}
