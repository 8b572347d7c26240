//! Restarts and embedded voters, on each transport.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use turnlock_core::ErrorKind;
use turnlock_testkit::conformance::expect::{eventually, fails_naming, stays_held, took_over};
use turnlock_testkit::conformance::{Load, Store};

use crate::cluster::{Cluster, LEASE, builder};

on_each_transport!(
    a_rolling_restart_loses_no_lock,
    a_slow_rolling_restart_loses_no_lock,
    a_stopped_minority_blocks_nobody_and_a_lone_voter_grants_nothing,
    embedded_voters_wait_for_each_other_and_outlast_a_blocked_runtime,
    many_long_names_are_held_and_listed,
);

async fn a_rolling_restart_loses_no_lock<const UDP: bool>() -> Result<()> {
    let mut cluster = Cluster::<UDP>::start()?;
    let clients = [cluster.client().await?, cluster.client().await?];
    let (guard, load) = (clients[0].lock("x").await?, Load::exclusive(&clients, 2));
    for voter in 0..3 {
        stays_held(&guard, &clients[1], LEASE / 2).await?;
        cluster.restart(voter)?;
        load.progress(3).await?;
    }
    stays_held(&guard, &clients[1], LEASE * 3 / 2).await?;
    load.finish().await?;
    let token = guard.token();
    guard.release().await?;
    assert!(clients[1].lock("x").await?.token() > token);
    Ok(())
}

/// Each voter is down until its vote has lapsed, so the holder must win a new one.
async fn a_slow_rolling_restart_loses_no_lock<const UDP: bool>() -> Result<()> {
    let (mut cluster, lease) = (Cluster::<UDP>::start()?, Duration::from_secs(2));
    let connect = async || anyhow::Ok(builder(cluster.peers()?)?.grace(lease).connect().await?);
    let (locks, rival) = (connect().await?, connect().await?);
    let guard = locks.lock("x").await?;
    for voter in 0..3 {
        if voter > 0 {
            eventually("the grace has begun", async || Ok(cluster.stats(voter - 1)?.claims > 0)).await?;
            stays_held(&guard, &rival, lease).await?;
        }
        cluster.stop(voter);
        stays_held(&guard, &rival, lease * 11 / 10).await?;
        cluster.restart(voter)?;
    }
    let token = guard.token();
    guard.release().await?;
    assert!(rival.lock("x").await?.token() > token);
    Ok(())
}

async fn a_stopped_minority_blocks_nobody_and_a_lone_voter_grants_nothing<const UDP: bool>() -> Result<()> {
    let mut cluster = Cluster::<UDP>::start()?;
    let [locks, rival] = [cluster.client().await?, cluster.client().await?];
    cluster.stop(0);
    let old = locks.lock("x").await?;
    stays_held(&old, &rival, LEASE).await?;

    cluster.stop(1);
    old.lost().await;
    fails_naming(ErrorKind::Unreachable, "is the voter running", rival.lock("x").timeout(LEASE / 2).await)?;
    cluster.restart(0)?;
    took_over(&rival.lock("x").await?, &old)
}

async fn embedded_voters_wait_for_each_other_and_outlast_a_blocked_runtime<const UDP: bool>() -> Result<()> {
    let cluster = Cluster::<UDP>::stopped()?;
    let embedded = |voter| builder(cluster.peers()?.listen(cluster.address(voter).into()));
    let (first, (unblock, blocked)) = (embedded(0)?.connect_timeout(LEASE / 100), mpsc::channel::<()>());
    let host = thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let _locks = first.connect().await?;
            _ = blocked.recv();
            anyhow::Ok(())
        })
    });
    tokio::time::sleep(LEASE / 3).await;
    assert!(!host.is_finished());

    let second = embedded(1)?.connect().await?;
    stays_held(&second.lock("x").await?, &cluster.client().await?, LEASE * 3 / 2).await?;
    drop(unblock);
    host.join().expect("the host panicked")?;
    eventually("the first voter has stopped", async || Ok(embedded(0).is_ok())).await?;
    let taken = cluster.peers()?.listen(cluster.address(1).into()).voters();
    fails_naming(ErrorKind::Misconfigured, "cannot listen", taken).map(drop)
}

async fn many_long_names_are_held_and_listed<const UDP: bool>() -> Result<()> {
    let cluster = Cluster::<UDP>::start()?;
    let locks = cluster.client().await?;
    let names = Vec::from_iter((0..600).map(|number| format!("{number:0512}")));
    let guards = locks.lock_all(&names).label("l".repeat(256)).await?;
    assert_eq!(Vec::from_iter(locks.list("0").await?.into_iter().map(|lock| lock.name)), names);
    Ok(guards.release().await?)
}
