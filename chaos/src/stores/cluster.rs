//! A Cluster of three shards, each with a replica.
//!
//! No node is stopped for as long as it takes to find one down: the contract assumes that a primary
//! that has been replaced takes no more writes.

use anyhow::Result;
use fastrand::Rng;
use turnlock_testkit::servers::{RedisCluster, RedisServer};
use turnlock_testkit::wait;

use super::{Harm, Store, Table};

const SHARDS: usize = 3;

pub(super) struct Shards {
    cluster: RedisCluster,
    /// Each shard's primary and replica.
    shards: [[usize; 2]; SHARDS],
}

impl Shards {
    pub(super) fn start() -> Result<Self> {
        let shards = std::array::from_fn(|shard| [shard, SHARDS + shard]);
        Ok(Self { cluster: RedisCluster::start(SHARDS, 1)?, shards })
    }

    fn primary(&mut self, rng: &mut Rng) -> &mut RedisServer {
        &mut self.cluster.nodes[self.shards[rng.usize(..SHARDS)][0]]
    }

    /// Swaps the parts in a shard. Returns the old primary and the new.
    fn swap(&mut self, rng: &mut Rng) -> [usize; 2] {
        let shard = &mut self.shards[rng.usize(..SHARDS)];
        std::mem::replace(shard, [shard[1], shard[0]])
    }
}

impl Table for Shards {
    const HARMS: &[Harm<Self>] = &[
        ("kill-primary", |it, rng| {
            let [old, new] = it.swap(rng);
            it.cluster.nodes[new].fall_behind()?;
            it.cluster.nodes[old].kill();
            it.cluster.take_over(new)
        }),
        ("fail-over", |it, rng| {
            let [_, new] = it.swap(rng);
            it.cluster.nodes[new].command(&["CLUSTER", "FAILOVER"])?;
            it.cluster.await_primary(new)
        }),
        ("reshard", |it, rng| {
            let from = rng.usize(..SHARDS);
            let [from, to] = [from, from + rng.usize(1..SHARDS)].map(|shard| it.shards[shard % SHARDS][0]);
            let slots = it.cluster.used_slots(from)?.into_iter().filter(|_| rng.bool());
            Vec::from_iter(slots).into_iter().try_for_each(|slot| it.cluster.migrate(slot, from, to, 0..3))
        }),
        ("stop-primary", |it, rng| it.primary(rng).pause()),
        ("flush", |it, rng| it.primary(rng).command(&["FLUSHALL"])),
    ];
}

impl Store for Shards {
    fn url(&self) -> String {
        self.cluster.url()
    }

    fn heal(&mut self) -> Result<()> {
        self.cluster.nodes.iter_mut().try_for_each(|node| node.revive().and_then(|()| node.catch_up()))?;
        self.cluster.relax()?;
        for [_, replica] in self.shards {
            let follows =
                || Ok(self.cluster.nodes[replica].info("master_link_status").is_ok_and(|it| it == "up"));
            wait::until("the replica follows its primary", follows)?;
        }
        self.cluster.await_agreement()
    }

    fn records(&self) -> Result<usize> {
        self.shards.iter().map(|[primary, _]| self.cluster.nodes[*primary].fields()).sum()
    }

    fn connections(&self) -> usize {
        SHARDS
    }
}
