//! What operators and Redis itself do to a running server.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use turnlock_testkit::Proxy;
use turnlock_testkit::conformance::Load;
use turnlock_testkit::conformance::expect::{queued, spawn, stays_held, took_over};
use turnlock_testkit::servers::RedisServer;

use super::{GRACE, evict, finding, two_clients, url};

/// Contends and holds while the server is sent `command` again and again.
async fn nobody_notices(command: &[&str]) -> Result<()> {
    let server = RedisServer::start()?;
    let clients = two_clients(&url(&server)).await?;
    let guard = clients[0].lock("held").await?;
    let load = Load::exclusive(&clients, 3);
    for _ in 0..10 {
        server.command(command)?;
        load.progress(2).await?;
    }
    load.finish().await?;
    stays_held(&guard, &clients[1], GRACE).await
}

#[tokio::test(flavor = "multi_thread")]
async fn scripts_may_be_flushed_under_load() -> Result<()> {
    nobody_notices(&["SCRIPT", "FLUSH"]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_may_be_killed_under_load() -> Result<()> {
    nobody_notices(&["CLIENT", "KILL", "USER", "default"]).await
}

async fn survives_eviction(server: &RedisServer, policy: &str) -> Result<()> {
    let proxy = Proxy::start(server.address())?;
    let cut_off = format!("redis://{}?grace={GRACE:?}", proxy.address());
    let (holder, rival) = (turnlock::connect(&cut_off).await?, turnlock::connect(&url(server)).await?);
    let old = holder.lock("x").await?;
    proxy.drop_everything();
    evict(server, policy)?;
    took_over(&rival.lock("x").timeout(GRACE * 5).await?, &old)
}

#[tokio::test(flavor = "multi_thread")]
async fn no_eviction_policy_makes_two_holders() -> Result<()> {
    let policies = [
        "noeviction",
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
    ];
    let servers = super::servers::<8>()?;
    let trials = (servers.iter().zip(policies))
        .map(async |(server, policy)| survives_eviction(server, policy).await.context(policy));
    try_join_all(trials).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_warns_of_a_policy_that_can_evict_locks() -> Result<()> {
    let server = RedisServer::with_config(&[("maxmemory", "1gb")])?;
    for (policy, options, warns) in
        [("allkeys-lru", "", true), ("volatile-lru", "", false), ("volatile-lru", "&plain_key=true", true)]
    {
        server.command(&["CONFIG", "SET", "maxmemory-policy", policy])?;
        let found = finding(&(url(&server) + options), "eviction").await?;
        assert_eq!(found.fix.is_some(), warns, "{policy}{options}: {found:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_primary_that_was_a_replica_for_a_while_starts_a_grace() -> Result<()> {
    let [server, other] = super::servers()?;
    let proxy = Proxy::start(server.address())?;
    let cut_off = format!("redis://{}?grace={GRACE:?}", proxy.address());
    let (holder, rival) = (turnlock::connect(&cut_off).await?, turnlock::connect(&url(&server)).await?);
    other.replicate(server.address())?;
    other.command(&["REPLICAOF", "NO", "ONE"])?;
    let old = holder.lock("x").await?;
    proxy.drop_everything();

    // The same process, on the same connections, now has the data from before the grant.
    server.replicate(other.address())?;
    server.command(&["REPLICAOF", "NO", "ONE"])?;
    took_over(&rival.lock("x").timeout(GRACE * 5).await?, &old)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiter_rides_out_an_address_that_lags_behind_a_failover() -> Result<()> {
    let [old, new] = super::servers()?;
    let name = Proxy::start(old.address())?;
    let [holder, locks] = two_clients(&format!("redis://{}?grace={GRACE:?}", name.address())).await?;
    let guard = holder.lock("x").await?;
    let waiter = spawn(locks.lock("x"));
    queued(&holder, "x", 1).await?;

    // For a while the name still leads to the old primary, which is now a replica.
    old.replicate(new.address())?;
    guard.lost().await;
    name.move_to(new.address());
    took_over(&waiter.await??, &guard)
}
