//! Which node has each hash, as one node tells it.

use redis::{FromRedisValue, Value, cmd};
use turnlock_core::Error;
use turnlock_core::voter::protocol::VoterId;

use super::hashes;
use crate::address::Address;
use crate::error::{explain, unreachable};
use crate::node::Node;

/// The most nodes that are remembered besides the owners.
const MAX_NODES: usize = 64;

pub(super) struct Map {
    /// From the lowest node id, which a failover or a reshard does not change.
    pub(super) id: VoterId,
    pub(super) owners: [Option<Address>; hashes::COUNT],
    /// Primaries and replicas, any of which can tell of the next change.
    pub(super) nodes: Vec<Address>,
}

impl Map {
    pub(super) async fn read(node: &Node, source: &Address) -> Result<Self, Error> {
        let ranges: Vec<Vec<Value>> = node.query(cmd("CLUSTER").arg("SLOTS")).await.map_err(explain)?;
        let map =
            Self::parse(&ranges, source).ok_or_else(|| unreachable("its list of slots is malformed"))?;
        if map.nodes.is_empty() {
            return Err(unreachable("it knows of no slots; has the Cluster been created?"));
        }
        Ok(map)
    }

    fn parse(ranges: &[Vec<Value>], source: &Address) -> Option<Self> {
        let mut map = Self { id: VoterId(u64::MAX), owners: Default::default(), nodes: Vec::new() };
        for range in ranges {
            let [first, last, nodes @ ..] = &range[..] else { return None };
            let slots = read::<u16>(first)?..=read(last)?;
            for (place, node) in nodes.iter().enumerate() {
                let [host, port, id, ..] = node.as_sequence()? else { return None };
                let address = Address::new(&read::<Option<String>>(host)?.unwrap_or_default(), read(port)?);
                let address = beside(source, address);
                map.id.0 = map.id.0.min(u64::from_str_radix(read::<String>(id)?.get(..16)?, 16).ok()?);
                for hash in
                    (0..hashes::COUNT).filter(|&hash| place == 0 && slots.contains(&hashes::slot(hash)))
                {
                    map.owners[hash] = Some(address.clone());
                }
                if map.nodes.len() < MAX_NODES && !map.nodes.contains(&address) {
                    map.nodes.push(address);
                }
            }
        }
        Some(map)
    }
}

/// A node that tells of an address with no host means the host at which it was reached.
pub(super) fn beside(source: &Address, told: Address) -> Address {
    if told.host.is_empty() { Address { host: source.host.clone(), ..told } } else { told }
}

fn read<T: FromRedisValue>(value: &Value) -> Option<T> {
    T::from_redis_value_ref(value).ok()
}
