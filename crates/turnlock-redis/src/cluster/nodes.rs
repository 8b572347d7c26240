//! One link's connections to a Cluster's nodes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use turnlock_core::voter::Session;
use turnlock_core::{Error, ErrorKind};

use super::map::Map;
use crate::address::{Address, Seeds};
use crate::error::{at, unreachable};
use crate::node::{Mode, Node};

/// How long a node has to tell the map, before another is asked as well.
const STAGGER: Duration = Duration::from_millis(50);

/// What all of a voter's links know of its Cluster.
pub(crate) struct Cluster {
    pub(crate) seeds: Seeds,
    /// The nodes of the latest map, in case those that are listed go down.
    known: Mutex<Vec<Address>>,
}

impl Cluster {
    pub(crate) fn new(seeds: Seeds) -> Self {
        Self { seeds, known: Mutex::default() }
    }

    pub(super) fn has_been_reached(&self) -> bool {
        !self.known.lock().is_empty()
    }
}

pub(super) struct Nodes {
    cluster: Arc<Cluster>,
    pub(super) session: Session,
    /// A cell for each, so that callers who want one node at once share a connection.
    open: Mutex<HashMap<Address, Arc<OnceCell<Node>>>>,
}

impl Nodes {
    pub(super) fn new(cluster: Arc<Cluster>, session: Session) -> Self {
        Self { cluster, session, open: Mutex::default() }
    }

    pub(super) async fn get(&self, address: &Address) -> Result<Node, Error> {
        let cell = self.open.lock().entry(address.clone()).or_default().clone();
        let open = || async {
            Node::open(&address.like(&self.cluster.seeds.info), Mode::Cluster, &self.session).await
        };
        cell.get_or_try_init(open).await.cloned()
    }

    pub(super) fn keep(&self, wanted: impl Fn(&Address) -> bool) {
        self.open.lock().retain(|address, _| wanted(address));
    }

    /// The map of the first node to tell it. The order is random, so a node that is out of date is not asked for ever.
    pub(super) async fn map(&self) -> Result<Map, Error> {
        let mut unasked = [&self.cluster.seeds.addresses[..], &self.cluster.known.lock()].concat();
        unasked.sort_unstable();
        unasked.dedup();
        fastrand::shuffle(&mut unasked);
        let (mut answers, mut fault) = (FuturesUnordered::new(), None::<Error>);
        loop {
            answers.extend(unasked.pop().map(|address| self.map_at(address)));
            let patience = if unasked.is_empty() { Duration::MAX } else { STAGGER };
            match timeout(patience, answers.next()).await {
                Ok(Some(Ok(map))) => {
                    self.cluster.known.lock().clone_from(&map.nodes);
                    return Ok(map);
                }
                // A refusal says more than a node that is down.
                Ok(Some(Err(error))) => {
                    fault = fault.filter(|fault| fault.kind() != ErrorKind::Unreachable).or(Some(error));
                }
                Ok(None) => return Err(fault.unwrap_or_else(|| unreachable("no node is known"))),
                Err(_) => {}
            }
        }
    }

    async fn map_at(&self, address: Address) -> Result<Map, Error> {
        let map = async { Map::read(&self.get(&address).await?, &address).await }.await;
        map.map_err(|error| {
            self.keep(|other| *other != address);
            at(&address, &error)
        })
    }
}
