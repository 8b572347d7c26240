//! Redlock with servers that are stopped or stalled.

use std::time::{Duration, Instant};

use anyhow::Result;
use turnlock::ErrorKind;
use turnlock_testkit::Proxy;
use turnlock_testkit::conformance::Load;
use turnlock_testkit::conformance::expect::{fails, stays_held, took_over, within};
use turnlock_testkit::servers::RedisServer;

use super::{GRACE, redlock_url, servers, two_clients};

type Fault = fn(&mut RedisServer) -> Result<()>;

const STOP: Fault = |server| {
    server.kill();
    Ok(())
};
const STALL: Fault = |server| server.pause();

async fn two_fail_before(fault: Fault) -> Result<()> {
    let mut servers = servers::<5>()?;
    servers[..2].iter_mut().try_for_each(fault)?;
    let clients = within(GRACE, "connecting", two_clients(&redlock_url(&servers))).await??;
    let mut times = Vec::new();
    for locks in clients.iter().cycle().take(20) {
        let start = Instant::now();
        locks.lock("x").await?.release().await?;
        locks.try_lock("x").await?.expect("the lock is free").release().await?;
        times.push(start.elapsed());
    }
    // A timeout in any of the four calls would cost a round 250 ms. A loaded machine delays only some rounds.
    times.sort_unstable();
    assert!(times[14] < Duration::from_millis(250), "{times:?}");

    let guard = clients[0].lock("x").await?;
    assert!(clients[1].try_lock("x").await?.is_none());
    assert_eq!(clients[1].status("x").await?.holders[0].token, guard.token());
    Ok(())
}

async fn two_fail_during(fault: Fault) -> Result<()> {
    let mut servers = servers::<5>()?;
    let clients = two_clients(&redlock_url(&servers)).await?;
    let guard = clients[0].lock("held").await?;
    let load = Load::exclusive(&clients, 2);
    load.progress(5).await?;
    servers[..2].iter_mut().try_for_each(fault)?;
    stays_held(&guard, &clients[1], GRACE * 3 / 2).await?;
    load.progress(20).await?;
    load.finish().await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn two_stopped_from_the_start_cost_no_timeout() -> Result<()> {
    two_fail_before(STOP).await
}

#[tokio::test(flavor = "multi_thread")]
async fn two_stalled_from_the_start_cost_no_timeout() -> Result<()> {
    two_fail_before(STALL).await
}

#[tokio::test(flavor = "multi_thread")]
async fn two_stopped_during_a_hold_cost_no_lock() -> Result<()> {
    two_fail_during(STOP).await
}

#[tokio::test(flavor = "multi_thread")]
async fn two_stalled_during_a_hold_cost_no_lock() -> Result<()> {
    two_fail_during(STALL).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_outlasts_a_rolling_restart_of_all_servers() -> Result<()> {
    let mut servers = servers::<3>()?;
    let [locks, rival] = two_clients(&redlock_url(&servers)).await?;
    let guard = locks.lock("x").await?;
    for server in &mut servers {
        server.restart_empty()?;
        stays_held(&guard, &rival, GRACE).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_majority_the_lock_is_lost_and_the_error_names_the_servers() -> Result<()> {
    let mut servers = servers::<5>()?;
    let [locks, rival] = two_clients(&redlock_url(&servers)).await?;
    let old = locks.lock("x").await?;
    servers[..3].iter_mut().try_for_each(STOP)?;
    within(GRACE, "noticing the loss", old.lost()).await?;
    let message = fails(ErrorKind::Unreachable, rival.try_lock("x").await)?;
    for server in &servers[..3] {
        assert!(message.contains(&server.address().to_string()), "{message}");
    }

    servers[0].restart_empty()?;
    took_over(&rival.lock("x").timeout(GRACE * 5).await?, &old)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_awaited_release_has_freed_the_lock_with_a_server_down() -> Result<()> {
    let [mut down, near, far] = servers()?;
    down.kill();
    let (url, proxy) = (redlock_url([&down, &near, &far]) + "&set=main", Proxy::start(far.address())?);
    let by_proxy = url.replace(&far.address().to_string(), &proxy.address().to_string());
    let (locks, rival) = tokio::try_join!(turnlock::connect(&by_proxy), turnlock::connect(&url))?;
    let guard = locks.lock("x").await?;
    proxy.delay(Duration::from_millis(80));
    guard.release().await?;
    assert!(rival.try_lock("x").await?.is_some());
    Ok(())
}
