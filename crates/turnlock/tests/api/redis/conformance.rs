//! The conformance suite on one server and on five, with each way in which Redis forgets.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use turnlock::RedisVoter;
use turnlock::voter::Voter;
use turnlock_testkit::conformance::Store;
use turnlock_testkit::servers::RedisServer;
use turnlock_testkit::{Proxy, conformance};

conformance!(one: Redis<1, Restarted> => locks, processes, servers, records, forgetting);
conformance!(one_restored: Redis<1, Restored> => forgetting);
conformance!(one_flushed: Redis<1, Flushed> => forgetting);
conformance!(one_evicted: Redis<1, Evicted> => forgetting);
conformance!(one_replaced: Redis<1, Replaced> => forgetting);
conformance!(one_failed_over: Redis<1, FailedOver> => forgetting);
conformance!(five: Redis<5, Restarted> => locks, processes, servers, records, forgetting);
conformance!(five_restored: Redis<5, Restored> => forgetting);

/// `N` voters, which forget as `F` does.
struct Redis<const N: usize, F>(Vec<(Node, F)>);

struct Node {
    server: RedisServer,
    /// An address that can move to another server.
    front: Option<Proxy>,
}

impl Node {
    fn address(&self) -> SocketAddr {
        self.front.as_ref().map_or(self.server.address(), Proxy::address)
    }

    fn move_to(&mut self, successor: RedisServer) -> Result<()> {
        let address = successor.address();
        self.server = successor;
        self.front.as_ref().context("the address cannot move")?.move_to(address);
        Ok(())
    }
}

trait Forgets: Default + Send + Sync + 'static {
    const MOVES: bool = false;

    fn back_up(&mut self, _: &Node) -> Result<()> {
        Ok(())
    }

    fn forget(&mut self, node: &mut Node) -> Result<()>;
}

impl<const N: usize, F: Forgets> Store for Redis<N, F> {
    fn start() -> Result<Self> {
        let node = |_| {
            let server = RedisServer::start()?;
            let front = F::MOVES.then(|| Proxy::start(server.address())).transpose()?;
            Ok((Node { server, front }, F::default()))
        };
        (0..N).map(node).collect::<Result<_>>().map(Self)
    }

    fn voter(address: &str) -> Result<impl Voter> {
        Ok(RedisVoter::from_url(address)?)
    }

    fn addresses(&self) -> Vec<String> {
        self.0.iter().map(|(node, _)| format!("redis://{}", node.address())).collect()
    }

    fn records(&self, _: &str) -> Result<usize> {
        self.0.iter().map(|(node, _)| node.server.fields()).sum()
    }

    fn back_up(&mut self) -> Result<()> {
        self.0[..=N / 2].iter_mut().try_for_each(|(node, how)| how.back_up(node))
    }

    fn forget(&mut self) -> Result<()> {
        self.0[..=N / 2].iter_mut().try_for_each(|(node, how)| how.forget(node))
    }
}

#[derive(Default)]
struct Restarted;

impl Forgets for Restarted {
    fn forget(&mut self, node: &mut Node) -> Result<()> {
        node.server.restart_empty()
    }
}

#[derive(Default)]
struct Restored(Vec<u8>);

impl Forgets for Restored {
    fn back_up(&mut self, node: &Node) -> Result<()> {
        self.0 = node.server.snapshot()?;
        Ok(())
    }

    fn forget(&mut self, node: &mut Node) -> Result<()> {
        node.server.restart_from(&self.0)
    }
}

#[derive(Default)]
struct Flushed;

impl Forgets for Flushed {
    fn forget(&mut self, node: &mut Node) -> Result<()> {
        node.server.command(&["FLUSHALL"])
    }
}

#[derive(Default)]
struct Evicted;

impl Forgets for Evicted {
    fn forget(&mut self, node: &mut Node) -> Result<()> {
        let before = node.server.info("evicted_keys")?;
        super::evict(&node.server, "allkeys-lru")?;
        ensure!(node.server.info("evicted_keys")? != before, "nothing was evicted");
        Ok(())
    }
}

/// The address moves to a new, empty server.
#[derive(Default)]
struct Replaced;

impl Forgets for Replaced {
    const MOVES: bool = true;

    fn forget(&mut self, node: &mut Node) -> Result<()> {
        node.move_to(RedisServer::start()?)
    }
}

/// The address moves to a replica, which has missed all since the back-up.
#[derive(Default)]
struct FailedOver(Option<(RedisServer, Proxy)>);

impl Forgets for FailedOver {
    const MOVES: bool = true;

    fn back_up(&mut self, node: &Node) -> Result<()> {
        let (replica, feed) = (RedisServer::start()?, Proxy::start(node.server.address())?);
        replica.replicate(feed.address())?;
        feed.drop_everything();
        self.0 = Some((replica, feed));
        Ok(())
    }

    fn forget(&mut self, node: &mut Node) -> Result<()> {
        let (replica, _feed) = self.0.take().context("there is no replica")?;
        replica.command(&["REPLICAOF", "NO", "ONE"])?;
        node.move_to(replica)
    }
}
