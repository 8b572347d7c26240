use std::collections::HashMap;

use anyhow::Result;

use super::redis::hosts;
use super::{Certificates, RedisServer};
use crate::wait;

const SENTINELS: usize = 3;

/// A primary and a replica, watched by three sentinels.
#[derive(Debug)]
pub struct SentinelGroup {
    /// The first is the primary, until a failover.
    pub servers: [RedisServer; 2],
    /// Any two make a quorum.
    pub sentinels: Vec<RedisServer>,
}

impl SentinelGroup {
    /// The name by which the sentinels know the primary.
    pub const SERVICE: &str = "locks";

    /// Starts a group that takes 30 s to find its primary down, and returns once it could fail over.
    pub fn start() -> Result<Self> {
        Self::with_tls(None)
    }

    /// The same, with TLS between all its parts and for its clients.
    pub fn with_tls(tls: Option<&Certificates>) -> Result<Self> {
        let servers = [RedisServer::with_tls(tls, &[])?, RedisServer::with_tls(tls, &[])?];
        servers.iter().try_for_each(|server| admit_sentinels(server, "+@all"))?;
        let [primary, replica] = servers.each_ref().map(RedisServer::public_address);
        servers[1].replicate(primary)?;

        // Left to find each other, they would take several seconds.
        let mut sentinels =
            (0..SENTINELS).map(|_| RedisServer::reserve(tls, &[])).collect::<Result<Vec<_>>>()?;
        let ports = Vec::from_iter(sentinels.iter().map(|sentinel| sentinel.public_address().port()));
        let service = Self::SERVICE;
        for (sentinel, own) in sentinels.iter_mut().zip(&ports) {
            let mut lines = vec![
                format!("monitor {service} 127.0.0.1 {} 2", primary.port()),
                format!("myid {own:040}"),
                format!("auth-user {service} sentinel"),
                format!("auth-pass {service} sentinel"),
                format!("known-replica {service} 127.0.0.1 {}", replica.port()),
            ];
            let others = ports.iter().filter(|port| *port != own);
            lines.extend(others.map(|port| format!("known-sentinel {service} 127.0.0.1 {port} {port:040}")));
            sentinel.start_as_sentinel(&lines)?;
        }
        Ok(Self { servers, sentinels })
    }

    /// `redis+sentinel://` with all the sentinels and the service, and no options.
    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{}", hosts(&self.sentinels), Self::SERVICE)
    }

    /// Has the sentinels find a primary down after a second, and try a failover again soon.
    pub fn hurry(&self) -> Result<()> {
        let set =
            ["SENTINEL", "SET", Self::SERVICE, "down-after-milliseconds", "1000", "failover-timeout", "2000"];
        self.sentinels.iter().try_for_each(|sentinel| sentinel.command(&set))
    }

    /// Cuts a server off from the sentinels, or lets them back in. Its clients notice nothing.
    pub fn hide(&self, server: usize, hidden: bool) -> Result<()> {
        admit_sentinels(&self.servers[server], if hidden { "-@all" } else { "+@all" })?;
        self.servers[server].command(&["CLIENT", "KILL", "USER", "sentinel"])
    }

    /// Has the sentinels promote the replica `server`, though nothing is down.
    pub fn fail_over(&self, server: usize) -> Result<()> {
        // They refuse until they have heard from the replica.
        let order = ["SENTINEL", "FAILOVER", Self::SERVICE];
        wait::until("a failover has begun", || Ok(self.sentinels[0].command(&order).is_ok()))?;
        self.await_primary(server)
    }

    /// Waits until most sentinels name this server as the primary.
    pub fn await_primary(&self, server: usize) -> Result<()> {
        let (port, ask) = (
            self.servers[server].public_address().port(),
            ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::SERVICE],
        );
        let names_it = |it: &&RedisServer| it.query::<(String, u16)>(&ask).is_ok_and(|named| named.1 == port);
        wait::until("the sentinels have failed over", || {
            Ok(self.sentinels.iter().filter(names_it).count() > SENTINELS / 2)
        })
    }

    /// The primary, if all the sentinels name it, see it up and have no failover under way.
    pub fn settled_primary(&self) -> Result<Option<usize>> {
        let mut views = Vec::new();
        for sentinel in &self.sentinels {
            let view: Fields = sentinel.query(&["SENTINEL", "MASTER", Self::SERVICE])?;
            views.push((view["flags"].clone(), view["port"].parse()?));
        }
        let is_settled = |server: &RedisServer| {
            let settled = ("master".to_owned(), server.public_address().port());
            views.iter().all(|view| *view == settled)
                && server.info("role").is_ok_and(|role| role == "master")
        };
        Ok(self.servers.iter().position(is_settled))
    }

    /// Waits until all the sentinels know of a replica that they could promote.
    pub fn await_replica(&self) -> Result<()> {
        let is_fit = |replica: &Fields| replica["flags"] == "slave" && replica["master-link-status"] == "ok";
        let ask = ["SENTINEL", "REPLICAS", Self::SERVICE];
        let knows = |sentinel: &RedisServer| Ok(sentinel.query::<Vec<Fields>>(&ask)?.iter().any(is_fit));
        self.sentinels.iter().try_for_each(|it| wait::until("the sentinels know the replica", || knows(it)))
    }
}

type Fields = HashMap<String, String>;

/// The sentinels have a user of their own, so that they can be shut out while clients are not.
fn admit_sentinels(server: &RedisServer, commands: &str) -> Result<()> {
    server.command(&["ACL", "SETUSER", "sentinel", "on", ">sentinel", "~*", "&*", commands])
}
