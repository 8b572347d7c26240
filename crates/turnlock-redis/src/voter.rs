//! The voter, which knows where its servers are.

use std::fmt;
use std::sync::Arc;

use redis::{ConnectionAddr, ConnectionInfo, RedisConnectionInfo};
use turnlock_core::Error;
use turnlock_core::voter::{Link, Session, Voter, async_trait};

use crate::address::Seeds;
use crate::cluster::{Cluster, ClusterLink};
use crate::error::misconfigured;
use crate::sentinel::{Group, SentinelLink};
use crate::single::{Server, SingleLink};

/// One vote: a Redis or Valkey server, a primary that sentinels watch, or a Cluster.
///
/// It takes connection settings, such as those of the application's own [`redis::Client`],
/// and opens connections of its own.
#[derive(Clone)]
pub struct RedisVoter {
    servers: Servers,
    plain_key: bool,
}

#[derive(Clone)]
enum Servers {
    Single(Arc<Server>),
    Sentinel(Arc<Group>),
    Cluster(Arc<Cluster>),
}

impl RedisVoter {
    /// The server with these settings.
    pub fn new(info: ConnectionInfo) -> Self {
        Self { servers: Servers::Single(Server::new(info).into()), plain_key: false }
    }

    /// The primary that `sentinels` watch as `service`, with the credentials and database of `primary`.
    ///
    /// The first sentinel's credentials serve for all the sentinels, and its TLS settings for the primary too.
    ///
    /// # Errors
    ///
    /// `Misconfigured` if there is no sentinel, or one is repeated or is a Unix socket.
    pub fn sentinel(
        sentinels: impl IntoIterator<Item = ConnectionInfo>,
        service: impl Into<String>,
        primary: RedisConnectionInfo,
    ) -> Result<Self, Error> {
        let group = Group::new(Seeds::new(sentinels)?, service.into(), primary);
        Ok(Self { servers: Servers::Sentinel(group.into()), plain_key: false })
    }

    /// The Cluster that `nodes` are in. The first one's credentials and TLS settings serve for all.
    ///
    /// # Errors
    ///
    /// `Misconfigured` if there is no node, or one is repeated, is a Unix socket or names a database.
    pub fn cluster(nodes: impl IntoIterator<Item = ConnectionInfo>) -> Result<Self, Error> {
        let seeds = Seeds::new(nodes)?;
        if seeds.info.redis_settings().db() != 0 {
            return Err(misconfigured(
                "a Cluster takes no database number; keep locks apart with namespace=",
            ));
        }
        Ok(Self { servers: Servers::Cluster(Cluster::new(seeds).into()), plain_key: false })
    }

    /// The voter at any URL of this backend but `redlock://`.
    ///
    /// # Errors
    ///
    /// `Misconfigured` if the URL is malformed, has an unknown option, or names several voters.
    pub fn from_url(url: &str) -> Result<Self, Error> {
        let one: Result<[Self; 1], _> = crate::voters(url)?.try_into();
        one.map(|[voter]| voter).map_err(|_| misconfigured("this URL names several voters; use `voters`"))
    }

    /// Also holds the key that is a lock's name, as a classic Redlock client does, so that the two
    /// exclude each other.
    ///
    /// # Errors
    ///
    /// `Misconfigured` on a Cluster.
    pub fn with_plain_key(self) -> Result<Self, Error> {
        if let Servers::Cluster(_) = self.servers {
            return Err(misconfigured(
                "plain_key does not work on a Cluster, where a name's key is in another slot than its lock; remove it",
            ));
        }
        Ok(Self { plain_key: true, ..self })
    }
}

#[async_trait]
impl Voter for RedisVoter {
    fn address(&self) -> String {
        let (address, db) = match &self.servers {
            Servers::Single(server) => {
                let info = &server.info;
                let scheme = if let ConnectionAddr::Unix(_) = info.addr() { "redis+unix" } else { "redis" };
                (format!("{scheme}://{}", info.addr()), info.redis_settings().db())
            }
            Servers::Sentinel(group) => (
                format!("redis+sentinel://{}/{}", group.seeds, group.service.escape_debug()),
                group.settings.db(),
            ),
            Servers::Cluster(cluster) => (format!("redis+cluster://{}", cluster.seeds), 0),
        };
        if db == 0 { address } else { format!("{address}/{db}") }
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        Ok(match &self.servers {
            Servers::Single(server) => Box::new(SingleLink::open(server, self.plain_key, session).await?),
            Servers::Sentinel(group) => {
                Box::new(SentinelLink::open(group.clone(), self.plain_key, session).await?)
            }
            Servers::Cluster(cluster) => Box::new(ClusterLink::open(cluster.clone(), session).await?),
        })
    }
}

impl fmt::Debug for RedisVoter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisVoter").field(&self.address()).finish()
    }
}
