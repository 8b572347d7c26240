//! Cooldown: a least gap between grants.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use crate::conformance::Rig;
use crate::conformance::expect::{WAKE_UP, spawn, within};

const HOUR: Duration = Duration::from_secs(60 * 60);

pub async fn a_job_that_ends_at_once_runs_once_on_ten_hosts(rig: Rig) -> Result<()> {
    let hosts = rig.clients::<10>().await?;
    let mut runs = 0;
    for _ in 0..3 {
        let requests = hosts.iter().map(|locks| locks.try_lock("job").cooldown(HOUR));
        let jobs = requests.map(|request| spawn(async { request.await.map(|it| it.is_some()) }));
        for ran in try_join_all(jobs).await? {
            runs += usize::from(ran?);
        }
    }
    assert_eq!(runs, 1);
    Ok(())
}

pub async fn a_cooldown_outlives_its_client_and_the_lease(rig: Rig) -> Result<()> {
    let first = rig.client().await?;
    first.try_lock("job").cooldown(HOUR).await?.context("busy")?.release().await?;
    first.close().await;
    tokio::time::sleep(rig.lease() * 3 / 2).await;

    let second = rig.client().await?;
    assert!(second.try_lock("job").cooldown(HOUR).await?.is_none());
    let left = second.status("job").await?.cooldown.context("no cooldown is shown")?;
    assert!(HOUR * 9 / 10 < left && left < HOUR * 11 / 10, "{left:?} left");
    Ok(())
}

pub async fn a_waiter_enters_when_the_cooldown_ends(rig: Rig) -> Result<()> {
    const GAP: Duration = Duration::from_millis(1200);
    let clients = rig.clients::<2>().await?;
    let start = Instant::now();
    for (grants, locks) in (0..3).zip(clients.iter().cycle()) {
        let guard = within(GAP + WAKE_UP, "the gap", locks.lock("job").cooldown(GAP)).await??;
        assert!(start.elapsed() >= GAP * grants, "grant {grants} came after {:?}", start.elapsed());
        guard.release().await?;
    }
    Ok(())
}

pub async fn an_attempt_that_lost_starts_no_cooldown(rig: Rig) -> Result<()> {
    let [holder, locks] = rig.clients().await?;
    let guard = holder.lock("job").await?;
    assert!(locks.try_lock("job").cooldown(HOUR).await?.is_none());
    guard.release().await?;
    assert!(locks.lock("job").cooldown(HOUR).timeout(rig.lease() * 2).await?.is_held());
    Ok(())
}
