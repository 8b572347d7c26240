//! A Redis Cluster.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::try_join_all;
use tokio::task::block_in_place;
use turnlock::ErrorKind::Misconfigured;
use turnlock::voter::Voter;
use turnlock::{Guard, Locks, RedisVoter, Severity};
use turnlock_testkit::conformance;
use turnlock_testkit::conformance::expect::{
    WAKE_UP, eventually, fails_naming, queued, spawn, stays_held, took_over, within,
};
use turnlock_testkit::conformance::{Load, Store};
use turnlock_testkit::servers::{Certificates, RedisCluster, RedisServer};

use super::{GRACE, finding, two_clients};

conformance!(suite: Cluster<false> => locks, processes, servers);
conformance!(flushed: Cluster<true> => records, forgetting);

/// A Cluster of the case's `OWN`, or the one that all others share.
struct Cluster<const OWN: bool>(Option<RedisCluster>, String);

impl<const OWN: bool> Store for Cluster<OWN> {
    fn start() -> Result<Self> {
        static SHARED: LazyLock<Result<RedisCluster>> = LazyLock::new(|| RedisCluster::start(3, 0));
        let own = OWN.then(|| RedisCluster::start(2, 0)).transpose()?;
        let url =
            own.as_ref().map_or_else(|| SHARED.as_ref(), Ok).map_err(|error| anyhow!("{error:?}"))?.url();
        Ok(Self(own, url))
    }

    fn voter(address: &str) -> Result<impl Voter> {
        Ok(RedisVoter::from_url(address)?)
    }

    fn addresses(&self) -> Vec<String> {
        vec![self.1.clone()]
    }

    /// The client finds its own way to the shards, past any proxy.
    fn tcp_server(_: &str) -> Option<SocketAddr> {
        None
    }

    fn records(&self, _: &str) -> Result<usize> {
        self.0.iter().flat_map(|cluster| &cluster.nodes).map(RedisServer::fields).sum()
    }

    fn forget(&mut self) -> Result<()> {
        self.0.iter().flat_map(|cluster| &cluster.nodes).try_for_each(|node| node.command(&["FLUSHALL"]))
    }
}

/// Long enough for a holder to outlast a failover.
const LONG_GRACE: Duration = Duration::from_secs(8);

fn url(cluster: &RedisCluster, grace: Duration) -> String {
    format!("{}?grace={grace:?}", cluster.url())
}

/// Enough names to reach every hash.
fn names(prefix: &str) -> impl Iterator<Item = String> {
    (0..100).map(move |number| format!("{prefix}/{number}"))
}

async fn hold_everywhere(locks: &Locks) -> Result<Vec<Guard>> {
    Ok(try_join_all(names("held").map(|name| locks.lock(name).into_future())).await?)
}

/// The guards are still held and listed, and `lock_all` and wake-ups work on every shard.
async fn all_still_works(guards: Vec<Guard>, rival: &Locks, grace: Duration) -> Result<()> {
    try_join_all(guards.iter().map(|guard| stays_held(guard, rival, grace + WAKE_UP))).await?;
    assert_eq!(rival.list("held/").await?.len(), guards.len());
    rival.lock_all(names("free")).timeout(grace).await?.release().await?;
    for guard in guards.into_iter().take(30) {
        let (waiter, token) = (spawn(rival.lock(guard.name())), guard.token());
        queued(rival, guard.name(), 1).await?;
        drop(guard);
        assert!(within(WAKE_UP, "a hand-over", waiter).await???.token() > token);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn names_spread_over_the_shards_whatever_their_braces() -> Result<()> {
    let cluster = RedisCluster::start(3, 0)?;
    let locks = turnlock::connect(&url(&cluster, GRACE)).await?;
    let _guards = locks.lock_all((0..300).map(|number| format!("{{same}}/{number}"))).await?;
    for node in &cluster.nodes {
        assert!((60..160).contains(&node.fields()?));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reshard_under_load_costs_no_lock() -> Result<()> {
    let cluster = RedisCluster::start(3, 0)?;
    let grace = 2 * GRACE;
    let clients = two_clients(&url(&cluster, grace)).await?;
    let (guards, load) = (hold_everywhere(&clients[0]).await?, Load::exclusive(&clients, 2));
    load.progress(5).await?;
    block_in_place(|| {
        [(0, 1), (2, 0), (1, 2)].into_iter().try_for_each(|(from, to)| cluster.reshard(from, to))
    })?;
    load.progress(5).await?;
    load.finish().await?;
    all_still_works(guards, &clients[1], grace).await
}

#[tokio::test(flavor = "multi_thread")]
async fn locks_work_at_each_step_of_a_migration() -> Result<()> {
    let cluster = RedisCluster::start(2, 0)?;
    let load = Load::exclusive(&two_clients(&url(&cluster, GRACE)).await?, 2);
    let slots = [cluster.used_slots(0)?, cluster.used_slots(1)?];
    for step in 0..3 {
        for (from, slots) in slots.iter().enumerate() {
            slots.iter().try_for_each(|&slot| cluster.migrate(slot, from, 1 - from, step..step + 1))?;
        }
        load.progress(10).await?;
    }
    load.finish().await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_that_lost_writes_costs_no_lock() -> Result<()> {
    let mut cluster = RedisCluster::start(3, 1)?;
    let clients = two_clients(&url(&cluster, LONG_GRACE)).await?;
    cluster.nodes[3].fall_behind()?;
    let (guards, load) = (hold_everywhere(&clients[0]).await?, Load::exclusive(&clients, 2));
    load.progress(5).await?;

    cluster.nodes[0].kill();
    block_in_place(|| cluster.take_over(3))?;
    load.progress(5).await?;
    load.finish().await?;
    all_still_works(guards, &clients[1], LONG_GRACE).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_shard_costs_only_its_own_locks_until_it_fails_over() -> Result<()> {
    let cluster = RedisCluster::start(3, 1)?;
    let url = url(&cluster, 2 * GRACE);
    let [locks, rival] = two_clients(&url).await?;
    let guards = hold_everywhere(&locks).await?;
    let on_first = cluster.nodes[0].fields()? - cluster.used_slots(0)?.len();
    assert_eq!(finding(&url, "shards").await?.severity, Severity::Ok);

    cluster.nodes[0].pause()?;
    let lost = || Vec::from_iter(guards.iter().filter(|guard| !guard.is_held()));
    eventually("that shard's locks are lost", async || Ok(lost().len() >= on_first)).await?;
    tokio::time::sleep(GRACE).await;
    assert_eq!(lost().len(), on_first);

    cluster.hurry_others(0)?;
    block_in_place(|| cluster.await_primary(3))?;
    for old in lost() {
        took_over(&rival.lock(old.name()).timeout(5 * GRACE).await?, old)?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_that_pauses_or_refuses_writes_costs_only_its_own_locks() -> Result<()> {
    let trial = async |order: &[&str]| {
        let cluster = block_in_place(|| RedisCluster::start(3, 0))?;
        let guards = hold_everywhere(&turnlock::connect(&url(&cluster, 2 * GRACE)).await?).await?;
        let on_first = cluster.nodes[0].fields()? - cluster.used_slots(0)?.len();
        cluster.nodes[0].command(order)?;
        tokio::time::sleep(4 * GRACE).await;
        assert_eq!(guards.iter().filter(|guard| !guard.is_held()).count(), on_first, "{order:?}");
        anyhow::Ok(())
    };
    trial(&["CLIENT", "PAUSE", "60000", "WRITE"]).await?;
    trial(&["CONFIG", "SET", "maxmemory", "1"]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_reaches_every_shard() -> Result<()> {
    let tls = Certificates::new()?;
    let cluster = RedisCluster::with_tls(Some(&tls), 2, 0)?;
    let locks = turnlock::connect(&format!("{}&{}", url(&cluster, GRACE), tls.options())).await?;
    Ok(locks.lock_all(names("x")).await?.release().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_url_is_told_what_to_write() -> Result<()> {
    let (cluster, plain) = (RedisCluster::start(1, 0)?, RedisServer::start()?);
    let node = &cluster.nodes[0];
    let fix = format!("redis+cluster://{}", node.address());
    fails_naming(Misconfigured, &fix, turnlock::connect(&node.url()).await)?;
    let no_cluster = format!("redis+cluster://{}", plain.address());
    fails_naming(Misconfigured, &plain.url(), turnlock::connect(&no_cluster).await)?;
    assert_eq!(finding(&cluster.url(), "replicas").await?.severity, Severity::Warning);
    Ok(())
}
