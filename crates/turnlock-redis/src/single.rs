//! The link to a server that stands alone.

use redis::ConnectionInfo;
use turnlock_core::voter::protocol::voter::Listing;
use turnlock_core::voter::protocol::{Answer, Batch, Name};
use turnlock_core::voter::{Link, Page, Session, async_trait};
use turnlock_core::{Error, Finding};

use crate::check;
use crate::error::misconfigured;
use crate::node::{self, Node};
use crate::table::Table;

/// Batches under way at once: a second keeps the server busy while the first's answer is read.
pub(crate) const WIDTH: usize = 2;

pub(crate) struct SingleLink {
    table: Table,
    session: Session,
}

impl SingleLink {
    pub(crate) async fn open(info: &ConnectionInfo, session: Session) -> Result<Self, Error> {
        let node = Node::open(info, &session).await?;
        let at = info.addr();
        match &*node.hello.mode {
            "cluster" => Err(misconfigured(format!("it is a Cluster node; write redis+cluster://{at}"))),
            "sentinel" => {
                Err(misconfigured(format!("it is a sentinel; write redis+sentinel://{at}/SERVICE")))
            }
            _ if !node.hello.is_primary => Err(misconfigured(
                "it is a read-only replica; write the primary's address, or redis+sentinel:// to follow failovers",
            )),
            _ => Ok(Self { table: Table { node, key: node::root(&session) }, session }),
        }
    }
}

#[async_trait]
impl Link for SingleLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        self.table.exchange(batch).await
    }

    fn width(&self) -> usize {
        WIDTH
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        self.table.status(name).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        self.table.list(prefix, cursor).await
    }

    async fn check(&self) -> Result<Vec<Finding>, Error> {
        check::server(&self.table, &self.session).await
    }
}
