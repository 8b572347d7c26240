use std::ops::Range;

use anyhow::{Context, Result};

use super::redis::hosts;
use super::{Certificates, Port, RedisServer};
use crate::wait;

const SLOTS: usize = 16384;

/// Before Redis 7, the cluster bus is always this far above the clients' port.
const BUS_OFFSET: u16 = 10_000;

/// A Redis Cluster in which a shard that is down does not stop the others.
#[derive(Debug)]
pub struct RedisCluster {
    /// The first primaries, in the order of their slots, and then their replicas in the same order.
    pub nodes: Vec<RedisServer>,
    _bus_ports: Vec<Option<Port>>,
}

impl RedisCluster {
    /// Starts a Cluster that takes 15 s to find a node down, with so many `replicas` for each shard.
    pub fn start(shards: usize, replicas: usize) -> Result<Self> {
        Self::with_tls(None, shards, replicas)
    }

    /// The same, with TLS between its nodes and for its clients.
    pub fn with_tls(tls: Option<&Certificates>, shards: usize, replicas: usize) -> Result<Self> {
        let (nodes, bus_ports): (Vec<_>, Vec<_>) =
            (0..shards * (1 + replicas)).map(|_| node(tls)).collect::<Result<_>>()?;
        for (shard, node) in nodes[..shards].iter().enumerate() {
            let slots = Vec::from_iter(
                (shard * SLOTS / shards..(shard + 1) * SLOTS / shards).map(|it| it.to_string()),
            );
            node.command(
                &["CLUSTER", "ADDSLOTS"]
                    .into_iter()
                    .chain(slots.iter().map(String::as_str))
                    .collect::<Vec<_>>(),
            )?;
            node.command(&["CLUSTER", "SET-CONFIG-EPOCH", &(shard + 1).to_string()])?;
        }
        for (at, (node, bus)) in nodes.iter().zip(&bus_ports).enumerate() {
            let port = node.public_address().port();
            let bus = bus.as_ref().map_or_else(|| port + BUS_OFFSET, |bus| bus.address().port());
            let meet = ["CLUSTER", "MEET", "127.0.0.1", &port.to_string(), &bus.to_string()];
            nodes[..at].iter().try_for_each(|other| other.command(&meet))?;
        }
        let this = Self { nodes, _bus_ports: bus_ports };
        this.until_all("the nodes have met", "NODES", |text| {
            text.matches("master").count() == this.nodes.len()
        })?;
        for (at, replica) in this.nodes.iter().enumerate().skip(shards) {
            replica.command(&["CLUSTER", "REPLICATE", &this.id(at % shards)?])?;
        }
        for replica in &this.nodes[shards..] {
            wait::until("a replica has caught up", || Ok(replica.info("master_link_status")? == "up"))?;
        }
        this.until_all("the replicas are known", "NODES", |text| {
            text.matches("slave").count() == shards * replicas
        })?;
        this.until_all("the Cluster is up", "INFO", |text| {
            text.contains("cluster_state:ok") && text.contains("slots_ok:16384")
        })?;
        this.relax()?;
        Ok(this)
    }

    /// Has the nodes take 15 s to find one of them down. A node that restarts takes 2 s until then.
    pub fn relax(&self) -> Result<()> {
        self.nodes
            .iter()
            .try_for_each(|node| node.command(&["CONFIG", "SET", "cluster-node-timeout", "15000"]))
    }

    /// `redis+cluster://` with the first three nodes, and no options.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", hosts(self.nodes.iter().take(3)))
    }

    /// Has the nodes other than `down` find it so after a second and a half.
    pub fn hurry_others(&self, down: usize) -> Result<()> {
        let mut others = self.nodes.iter().enumerate().filter(|(at, _)| *at != down);
        others.try_for_each(|(_, node)| node.command(&["CONFIG", "SET", "cluster-node-timeout", "1500"]))
    }

    /// Makes a replica its shard's primary at once, with whatever data it has.
    pub fn take_over(&self, node: usize) -> Result<()> {
        self.nodes[node].command(&["CLUSTER", "FAILOVER", "TAKEOVER"])?;
        self.await_primary(node)
    }

    /// Waits until all the nodes are up, and agree on which is whose primary and has which slots.
    pub fn await_agreement(&self) -> Result<()> {
        let view =
            |node: &RedisServer| Ok(format!("{:?}", node.query::<redis::Value>(&["CLUSTER", "SLOTS"])?));
        wait::until("the nodes agree", || {
            let views = self.nodes.iter().map(view).collect::<Result<Vec<_>>>()?;
            Ok(views.iter().all(|view| *view == views[0]))
        })?;
        self.until_all("the Cluster is up", "INFO", |text| text.contains("cluster_state:ok"))
    }

    /// Waits until this node is a primary.
    pub fn await_primary(&self, node: usize) -> Result<()> {
        wait::until("the replica has taken over", || Ok(self.nodes[node].info("role")? == "master"))
    }

    /// Waits until a primary has a hash with this field, and returns its number.
    pub fn node_with_field(&self, field: &str) -> Result<usize> {
        let has = |node: &RedisServer| {
            let keys: Vec<String> = node.query(&["KEYS", "*"]).unwrap_or_default();
            keys.iter().any(|key| node.query(&["HEXISTS", key, field]).unwrap_or(false))
        };
        let mut found = None;
        wait::until("a node has the field", || {
            found = self.nodes.iter().position(has);
            Ok(found.is_some())
        })?;
        found.context("no node has the field")
    }

    /// The slots of a node's keys.
    pub fn used_slots(&self, node: usize) -> Result<Vec<u16>> {
        let node = &self.nodes[node];
        let keys: Vec<String> = node.query(&["KEYS", "*"])?;
        let slots = keys.iter().map(|key| node.query(&["CLUSTER", "KEYSLOT", key]));
        Ok(Vec::from_iter(slots.collect::<Result<std::collections::BTreeSet<u16>>>()?))
    }

    /// Moves every slot that has keys from one primary to another, as `redis-cli --cluster reshard` does.
    pub fn reshard(&self, from: usize, to: usize) -> Result<()> {
        self.used_slots(from)?.into_iter().try_for_each(|slot| self.migrate(slot, from, to, 0..3))
    }

    /// Takes some of a migration's three `steps`: opening it, moving the keys, and handing the slot over.
    pub fn migrate(&self, slot: u16, from: usize, to: usize, steps: Range<u8>) -> Result<()> {
        let (source, target, slot) = (&self.nodes[from], &self.nodes[to], slot.to_string());
        let set = |node: &RedisServer, state, id| {
            node.command(&["CLUSTER", "SETSLOT", &slot, state, &self.id(id)?])
        };
        if steps.contains(&0) {
            set(target, "IMPORTING", from)?;
            set(source, "MIGRATING", to)?;
        }
        if steps.contains(&1) {
            let port = target.public_address().port().to_string();
            for key in source.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1000"])? {
                source.command(&["MIGRATE", "127.0.0.1", &port, &key, "0", "30000"])?;
            }
        }
        if steps.contains(&2) {
            set(target, "NODE", to)?;
            set(source, "NODE", to)?;
        }
        Ok(())
    }

    fn id(&self, node: usize) -> Result<String> {
        self.nodes[node].query(&["CLUSTER", "MYID"])
    }

    fn until_all(&self, what: &str, subcommand: &str, test: impl Fn(&str) -> bool) -> Result<()> {
        let passes = |node: &RedisServer| Ok(test(&node.query::<String>(&["CLUSTER", subcommand])?));
        self.nodes.iter().try_for_each(|node| wait::until(what, || passes(node)))
    }
}

/// A node, with the port that is reserved for its bus.
fn node(tls: Option<&Certificates>) -> Result<(RedisServer, Option<Port>)> {
    let bus = Port::reserve()?;
    let port = bus.address().port().to_string();
    let config = [
        ("cluster-port", &*port),
        ("cluster-enabled", "yes"),
        ("cluster-require-full-coverage", "no"),
        ("cluster-replica-validity-factor", "0"),
        // While it is short, news spreads quickly.
        ("cluster-node-timeout", "2000"),
        ("tls-cluster", "yes"),
    ];
    let config = &config[..config.len() - usize::from(tls.is_none())];
    if !RedisServer::version()?.contains(" v=6.") {
        return Ok((RedisServer::with_tls(tls, config)?, Some(bus)));
    }
    // Its bus port may be taken, or out of range.
    let node = (0..20).find_map(|_| RedisServer::with_tls(tls, &config[1..]).ok());
    Ok((node.context("no Cluster node of Redis 6 would start")?, None))
}
