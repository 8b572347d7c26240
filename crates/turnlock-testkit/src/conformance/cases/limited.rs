//! Limited locks: up to the limit, and never past it.

use anyhow::{Context, Result};
use turnlock_core::{ErrorKind, Mode};

use crate::conformance::expect::{WAKE_UP, fails_naming, nothing_claimed, queued, spawn, within};
use crate::conformance::{Load, Rig};

pub async fn exactly_the_limit_may_enter(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [one, two, late] = rig.clients().await?;
    let mut permits = Vec::new();
    for locks in [&one, &two, &one] {
        permits.push(locks.try_lock("x").limit(3).await?.context("busy below the limit")?);
    }
    assert!(late.try_lock("x").limit(3).await?.is_none());

    // Whichever permit is given up, a waiter gets it.
    for leaving in 0..3 {
        queued(&one, "x", 0).await?;
        let waiter = spawn(late.lock("x").limit(3));
        queued(&one, "x", 1).await?;
        permits.remove(leaving).release().await?;
        permits.insert(leaving, within(WAKE_UP, "taking the free permit", waiter).await???);
    }
    assert!(permits.iter().all(|permit| permit.is_held()));
    Ok(())
}

pub async fn contention_never_passes_the_limit_and_starves_nobody(rig: Rig) -> Result<()> {
    let clients = rig.clients::<4>().await?;
    let mut load = Load::default();
    for locks in clients.iter().chain(&clients) {
        load.add(locks, Mode::Limited(2));
    }
    load.progress(10).await?;
    load.add(&clients[0], Mode::Exclusive);
    load.progress(10).await?;
    load.finish().await.map(drop)
}

pub async fn an_exclusive_lock_conflicts_with_every_permit(rig: Rig) -> Result<()> {
    let [locks, rival] = rig.clients().await?;
    let permit = locks.lock("x").limit(5).await?;
    assert!(rival.try_lock("x").await?.is_none());
    drop(permit);
    let _guard = rival.lock("x").await?;
    assert!(locks.try_lock("x").limit(5).await?.is_none());
    Ok(())
}

pub async fn conflicting_limits_are_refused_while_both_are_live(rig: Rig) -> Result<()> {
    let [locks, other] = rig.clients().await?;
    let permit = locks.lock("x").limit(2).await?;
    for locks in [&locks, &other] {
        fails_naming(ErrorKind::Misconfigured, "limit", locks.lock("x").limit(3).await)?;
    }
    permit.release().await?;
    nothing_claimed(&other).await?;
    assert!(other.lock("x").limit(3).await?.is_held());
    Ok(())
}

pub async fn a_dead_holders_permit_comes_back(rig: Rig) -> Result<()> {
    let ((doomed, line), locks) = (rig.faulty_client().await?, rig.client().await?);
    let (dead, live) = (doomed.lock("x").limit(2).await?, locks.lock("x").limit(2).await?);
    line.drop_everything();
    let _next = within(rig.lease() + WAKE_UP, "the permit", locks.lock("x").limit(2)).await??;
    assert!(live.is_held() && !dead.is_held());
    Ok(())
}
