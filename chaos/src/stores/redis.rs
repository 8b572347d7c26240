//! One Redis server, or five. Each is behind an address that can move.

use std::net::SocketAddr;

use anyhow::Result;
use fastrand::Rng;
use turnlock_testkit::Proxy;
use turnlock_testkit::servers::RedisServer;

use super::{Harm, Store, Table, some};

pub(super) struct Servers(Vec<Node>);

struct Node {
    server: RedisServer,
    front: Proxy,
    /// The data at the end of an earlier fault.
    snapshot: Vec<u8>,
}

impl Servers {
    pub(super) fn start(count: usize) -> Result<Self> {
        let node = |_| {
            let server = RedisServer::start()?;
            Ok(Node { front: Proxy::start(server.address())?, snapshot: server.snapshot()?, server })
        };
        (0..count).map(node).collect::<Result<_>>().map(Self)
    }

    fn harm_some(&mut self, rng: &mut Rng, harm: fn(&mut Node) -> Result<()>) -> Result<()> {
        some(&mut self.0, rng).into_iter().try_for_each(harm)
    }
}

impl Node {
    /// Moves the address to a replica that has missed the latest writes.
    fn fail_over(&mut self) -> Result<()> {
        let replica = RedisServer::start()?;
        replica.replicate(self.server.address())?;
        replica.fall_behind()?;
        replica.command(&["REPLICAOF", "NO", "ONE"])?;
        self.server = replica;
        self.front.move_to(self.server.address());
        Ok(())
    }
}

impl Table for Servers {
    const HARMS: &[Harm<Self>] = &[
        ("kill", |it, rng| {
            it.harm_some(rng, |node| {
                node.server.kill();
                Ok(())
            })
        }),
        ("stop", |it, rng| it.harm_some(rng, |node| node.server.pause())),
        ("restart-empty", |it, rng| it.harm_some(rng, |node| node.server.restart_empty())),
        ("restart-old", |it, rng| it.harm_some(rng, |node| node.server.restart_from(&node.snapshot))),
        ("flush", |it, rng| it.harm_some(rng, |node| node.server.command(&["FLUSHALL"]))),
        ("flush-scripts", |it, rng| it.harm_some(rng, |node| node.server.command(&["SCRIPT", "FLUSH"]))),
        ("fail-over", |it, rng| it.harm_some(rng, Node::fail_over)),
    ];
}

impl Store for Servers {
    fn url(&self) -> String {
        let addresses = Vec::from_iter(self.tcp_servers().iter().map(SocketAddr::to_string));
        format!("redlock://{}", addresses.join(","))
    }

    fn tcp_servers(&self) -> Vec<SocketAddr> {
        self.0.iter().map(|node| node.front.address()).collect()
    }

    fn heal(&mut self) -> Result<()> {
        for node in &mut self.0 {
            node.server.revive()?;
            node.snapshot = node.server.snapshot()?;
        }
        Ok(())
    }

    fn records(&self) -> Result<usize> {
        self.0.iter().map(|node| node.server.fields()).sum()
    }

    fn connections(&self) -> usize {
        self.0.len()
    }
}
