//! `run` and `close`.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use turnlock_core::ErrorKind;

use crate::conformance::Rig;
use crate::conformance::expect::{fails, nothing_claimed, queued, spawn, stays_held, within};

pub async fn run_holds_the_lock_for_its_closure(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [locks, rival] = rig.clients().await?;
    let observer = rival.clone();
    let task = tokio::spawn(async move {
        locks.lock("x").run(async |guard| (guard.is_held(), rival.try_lock("x").await)).await
    });
    let (held, rivals_guard) = task.await??;
    assert!(held && rivals_guard?.is_none());
    nothing_claimed(&observer).await
}

pub async fn run_is_cancelled_on_loss(rig: Rig) -> Result<()> {
    let (locks, line) = rig.faulty_client().await?;
    let work = locks.lock("x").run(async |_| {
        line.drop_everything();
        pending::<()>().await;
    });
    fails(ErrorKind::Lost, within(rig.lease(), "cancelling the work", work).await?).map(drop)
}

pub async fn close_refuses_new_requests_and_keeps_live_guards(rig: Rig) -> Result<()> {
    let [locks, rival] = rig.clients().await?;
    let (guard, clone) = (locks.lock("x").await?, locks.clone());
    locks.close().await;
    fails(ErrorKind::Closed, clone.lock("y").await)?;
    fails(ErrorKind::Closed, clone.try_lock("y").await)?;
    fails(ErrorKind::Closed, clone.lock_all(["y"]).await)?;
    fails(ErrorKind::Closed, clone.list("").await)?;
    stays_held(&guard, &rival, rig.lease() * 3 / 2).await?;
    guard.release().await?;
    assert!(rival.try_lock("x").await?.is_some());
    Ok(())
}

pub async fn close_flushes_releases_and_ends_waits(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [locks, rival] = rig.clients().await?;
    let busy = rival.lock("busy").await?;
    let waiter = spawn(locks.lock("busy"));
    queued(&rival, "busy", 1).await?;
    drop(locks.lock("x").await?);
    locks.close().await;

    assert!(rival.try_lock("x").await?.is_some());
    fails(ErrorKind::Closed, within(Duration::ZERO, "ending the wait", waiter).await??)?;
    drop(busy);
    nothing_claimed(&rival).await
}
