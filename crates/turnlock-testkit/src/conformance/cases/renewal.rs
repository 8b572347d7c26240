//! Clause 4: a lock is renewed for as long as its guard lives.

use std::thread;

use anyhow::{Result, anyhow};
use tokio::time::sleep;
use turnlock_core::ErrorKind;

use crate::conformance::Rig;
use crate::conformance::expect::{answered, fails, queued, spawn, stays_held};
use crate::conformance::line::Line;
use crate::conformance::rig::single_threaded;

pub async fn a_guard_outlasts_its_lease(rig: Rig) -> Result<()> {
    let [locks, rival] = rig.clients().await?;
    let guard = locks.lock("x").await?;
    // The guard alone keeps the client going.
    drop(locks);
    stays_held(&guard, &rival, rig.lease() * 5 / 2).await?;
    assert!(guard.remaining() < rig.lease() && !guard.remaining().is_zero());
    Ok(guard.release().await?)
}

pub async fn a_waiter_outlasts_its_lease(rig: Rig) -> Result<()> {
    let [holder, locks] = rig.clients().await?;
    let guard = holder.lock("x").await?;
    let waiter = spawn(locks.lock("x"));
    queued(&holder, "x", 1).await?;
    sleep(rig.lease() * 2).await;
    assert_eq!(holder.status("x").await?.waiters, 1);
    drop(guard);
    assert!(waiter.await??.is_held());
    Ok(())
}

pub async fn a_blocked_runtime_costs_no_lock(rig: Rig) -> Result<()> {
    let (builder, rival) = (rig.builder()?, rig.client().await?);
    let holder = thread::spawn(|| {
        let runtime = single_threaded()?;
        let guard = runtime.block_on(async { builder.connect().await?.lock("x").await })?;
        anyhow::Ok((runtime, guard))
    });
    // Nothing drives the holder's runtime from here on.
    let (runtime, guard) = holder.join().map_err(|_| anyhow!("the holder panicked"))??;
    let entered = answered(|| rival.lock("x").timeout(rig.lease() * 5 / 2)).await;
    let held = guard.is_held();
    runtime.shutdown_background();
    fails(ErrorKind::TimedOut, entered)?;
    assert!(held);
    Ok(())
}

async fn survives_a_third_of_a_lease(rig: Rig, fault: fn(&Line)) -> Result<()> {
    let rig = rig.with_long_lease();
    let ((locks, line), rival) = (rig.faulty_client().await?, rig.client().await?);
    let guard = locks.lock("x").await?;
    fault(&line);
    sleep(rig.lease() / 3).await;
    line.heal();
    stays_held(&guard, &rival, rig.lease()).await
}

pub async fn a_short_partition_costs_no_lock(rig: Rig) -> Result<()> {
    survives_a_third_of_a_lease(rig, Line::drop_everything).await
}

pub async fn a_short_refusal_costs_no_lock(rig: Rig) -> Result<()> {
    survives_a_third_of_a_lease(rig, Line::refuse).await
}

pub async fn a_connection_gone_silent_costs_no_lock(rig: Rig) -> Result<()> {
    survives_a_third_of_a_lease(rig, Line::silence_connections).await
}
