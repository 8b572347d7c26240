//! The stores. Each module starts its servers, and holds its rivals and their targets.

mod delay;
mod etcd;
mod mysql;
mod peers;
mod postgres;
mod redis;
mod sqlite;

use std::any::Any;
use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

pub(crate) use self::etcd::EtcdCluster;
use crate::contender::{Contender, TURNLOCK};
use crate::options::{Options, selects};
use crate::workloads::Flavor;

pub(crate) const KINDS: &[Kind] = &[
    redis::ONE,
    redis::FIVE,
    redis::SENTINEL,
    redis::CLUSTER,
    sqlite::FILE,
    postgres::SERVER,
    mysql::SERVER,
    peers::TCP,
    peers::UDP,
];

pub(crate) struct Kind {
    pub name: &'static str,
    start: fn() -> Result<Servers>,
    rivals: &'static [Contender],
    /// How many times slower than flock(1) `turnlock run` may be.
    pub flock_target: Option<f64>,
}

impl Kind {
    pub(crate) fn contenders(&self) -> impl Iterator<Item = &'static Contender> + use<> {
        [&TURNLOCK].into_iter().chain(self.rivals)
    }
}

struct Servers {
    /// Turnlock's URL, with no lease or grace.
    url: String,
    rival_urls: Vec<String>,
    /// Stops the servers when it is dropped.
    owner: Box<dyn Any>,
}

/// A store that is running, and grants locks.
pub(crate) struct Store {
    pub kind: &'static Kind,
    pub url: String,
    pub rival_urls: Vec<String>,
    _owner: Box<dyn Any>,
}

pub(crate) fn contender_names() -> BTreeSet<&'static str> {
    let contenders = KINDS.iter().flat_map(Kind::contenders);
    contenders.map(|contender| contender.name).collect()
}

/// Starts the selected stores, and waits out their graces together.
pub(crate) fn start(options: &Options) -> Result<Vec<Store>> {
    let lease = options.lease.as_millis();
    let mut stores = Vec::new();
    for kind in KINDS.iter().filter(|kind| selects(&options.store, kind.name)) {
        let mut servers = (kind.start)()?;
        if let Some(delay) = options.delay {
            servers = delay::behind_proxies(servers, delay)
                .with_context(|| format!("cannot delay {}", kind.name))?;
        }
        let joint = if servers.url.contains('?') { '&' } else { '?' };
        stores.push(Store {
            kind,
            url: format!("{}{joint}lease={lease}ms&grace={lease}ms", servers.url),
            rival_urls: servers.rival_urls,
            _owner: servers.owner,
        });
    }
    let graces = stores.iter().map(async |store| {
        turnlock::connect(&store.url).await?.close().await;
        anyhow::Ok(())
    });
    Flavor::Current.build()?.block_on(try_join_all(graces))?;
    Ok(stores)
}
