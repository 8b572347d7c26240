//! The link to a server that stands alone.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis::ConnectionInfo;
use turnlock_core::voter::protocol::voter::Listing;
use turnlock_core::voter::protocol::{Answer, Batch, Name};
use turnlock_core::voter::{Link, Page, Session, async_trait};
use turnlock_core::{Error, Finding};

use crate::check;
use crate::error::{misconfigured, unreachable};
use crate::node::{Mode, Node};
use crate::table::Table;

/// Batches under way at once: a second keeps the server busy while the first's answer is read.
pub(crate) const WIDTH: usize = 2;

/// What all of a voter's links know of its server.
pub(crate) struct Server {
    pub(crate) info: ConnectionInfo,
    has_been_primary: AtomicBool,
}

impl Server {
    pub(crate) fn new(info: ConnectionInfo) -> Self {
        Self { info, has_been_primary: AtomicBool::new(false) }
    }
}

pub(crate) struct SingleLink {
    table: Table,
    session: Session,
}

impl SingleLink {
    pub(crate) async fn open(server: &Server, plain_key: bool, session: Session) -> Result<Self, Error> {
        let node = Node::open(&server.info, Mode::Standalone, &session).await?;
        if node.hello.is_primary {
            server.has_been_primary.store(true, Relaxed);
        } else if server.has_been_primary.load(Relaxed) {
            // After a failover, a DNS name or a proxy takes a while to follow.
            return Err(unreachable("the server has become a read-only replica"));
        } else {
            return Err(misconfigured(
                "it is a read-only replica; write the primary's address, or redis+sentinel:// to follow failovers",
            ));
        }
        Ok(Self { table: Table::whole(node, &session, plain_key), session })
    }
}

#[async_trait]
impl Link for SingleLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        Ok(self.table.exchange(batch, batch.sent).await?)
    }

    fn width(&self) -> usize {
        WIDTH
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        Ok(self.table.status(name).await?)
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        Ok(self.table.list(prefix, cursor).await?)
    }

    async fn check(&self) -> Result<Vec<Finding>, Error> {
        Ok(check::server(&self.table, &self.session).await?)
    }
}
