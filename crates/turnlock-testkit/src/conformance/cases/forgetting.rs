//! Clause 8: a store that loses data breaks neither exclusion nor fencing.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use turnlock_core::ErrorKind;

use crate::conformance::expect::{WAKE_UP, eventually, fails_naming, stays_held, took_over, within};
use crate::conformance::storm::Storm;
use crate::conformance::{Load, Rig};

pub async fn nobody_joins_a_forgotten_holder(mut rig: Rig) -> Result<()> {
    let ((locks, line), rival) = (rig.faulty_client().await?, rig.client().await?);
    rig.store.back_up()?;
    let old = locks.lock("x").await?;
    // Cut off, the holder cannot remind the store of its claim.
    line.drop_everything();
    rig.store.forget()?;
    let next = within(rig.lease() + WAKE_UP, "the grace", rival.lock("x")).await??;
    took_over(&next, &old)
}

/// Returns false if the lock was lost in an outage too long for the lease to be sure to cover it.
async fn is_kept_through_forgetting(rig: &mut Rig) -> Result<bool> {
    let [locks, rival] = rig.clients().await?;
    rig.store.back_up()?;
    let guard = locks.lock("x").await?;
    // Only votes that the holder had can be reclaimed, so let a renewal gather them all.
    stays_held(&guard, &rival, rig.lease() / 3).await?;
    let start = Instant::now();
    rig.store.forget()?;
    let was_slow = start.elapsed() > rig.lease() / 3;
    match stays_held(&guard, &rival, rig.lease() * 3 / 2).await {
        Err(_) if was_slow && !guard.is_held() => return Ok(false),
        outcome => outcome?,
    }
    guard.release().await?;
    Ok(true)
}

pub async fn a_holder_keeps_its_lock(rig: Rig) -> Result<()> {
    let mut rig = rig.with_long_lease();
    if !is_kept_through_forgetting(&mut rig).await? {
        // A loaded machine can take many seconds to restart a database.
        let mut rig = rig.with_new_namespace().with_lease(Duration::from_secs(20));
        ensure!(is_kept_through_forgetting(&mut rig).await?, "the lock was lost, even with a longer lease");
    }
    Ok(())
}

pub async fn contention_goes_on_with_rising_tokens(mut rig: Rig) -> Result<()> {
    let load = Load::exclusive(&rig.clients::<3>().await?, 2);
    for _ in 0..2 {
        rig.store.back_up()?;
        load.progress(5).await?;
        rig.store.forget()?;
        load.progress(5).await?;
    }
    load.forgive_refusals();
    load.finish().await.map(drop)
}

pub async fn forgetting_in_a_storm_of_faults_breaks_no_promise(mut rig: Rig) -> Result<()> {
    let mut storm = Storm::gather(&rig).await?;
    rig.store.back_up()?;
    storm.blow(50).await;
    rig.store.forget()?;
    storm.blow(50).await;
    storm.pass().await
}

pub async fn a_grace_is_reported_as_recovering(mut rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    rig.store.back_up()?;
    rig.store.forget()?;
    eventually("the client has reconnected", async || match locks.try_lock("x").await {
        Err(error) if error.kind() == ErrorKind::Unreachable => Ok(false),
        outcome => fails_naming(ErrorKind::Recovering, "grace", outcome).map(|_| true),
    })
    .await?;
    assert!(locks.try_lock("x").timeout(rig.lease() * 3).await?.is_some());
    Ok(())
}

pub async fn a_longer_grace_that_came_first_leaves_tokens_rising(mut rig: Rig) -> Result<()> {
    rig.store.back_up()?;
    // This sets the store up to start its tokens from the end of that longer grace.
    rig.builder()?.grace(rig.lease() * 4).wait_for_grace(false).connect().await?.close().await;
    let connects = async || Ok(rig.builder()?.connect().await.is_ok());
    eventually("the shorter grace is accepted", connects).await?;
    let locks = rig.client().await?;
    let before = locks.lock("x").await?.token();
    rig.store.forget()?;
    let after = locks.lock("x").await?.token();
    assert!(after > before, "the token went from {before} to {after}");
    Ok(())
}
