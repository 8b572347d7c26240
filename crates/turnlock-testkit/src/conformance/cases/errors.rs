//! Clause 9: each way to fail has its own result, and none poisons the client.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;
use turnlock_core::ErrorKind;

use crate::conformance::Rig;
use crate::conformance::expect::{
    SLACK, WAKE_UP, answered, eventually, fails, fails_naming, nothing_claimed, queued, spawn, within,
};

const FIRST_CONNECTION: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_millis(700);

pub async fn a_timeout_names_the_lock_and_leaves_no_trace(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [holder, locks] = rig.clients().await?;
    let guard = holder.lock("reports/daily").await?;
    for timeout in [Duration::ZERO, TIMEOUT] {
        let mut start = Instant::now();
        let outcome = answered(|| {
            start = Instant::now();
            locks.lock("reports/daily").timeout(timeout)
        });
        fails_naming(ErrorKind::TimedOut, "reports/daily", outcome.await)?;
        let took = start.elapsed();
        assert!((timeout..timeout + SLACK).contains(&took), "a timeout of {timeout:?} took {took:?}");
    }
    assert!(locks.try_lock("reports/daily").await?.is_none());
    guard.release().await?;
    nothing_claimed(&holder).await?;
    assert!(locks.lock("reports/daily").timeout(Duration::ZERO).await?.is_held());
    Ok(())
}

pub async fn no_call_hangs_on_a_silent_store(rig: Rig) -> Result<()> {
    let (locks, line) = rig.faulty_client().await?;
    let guard = locks.lock("held").await?;
    line.drop_everything();
    let timed = within(TIMEOUT, "timing out", locks.lock("x").timeout(TIMEOUT)).await?;
    fails(ErrorKind::Unreachable, timed)?;

    let calls =
        async { tokio::join!(locks.try_lock("x"), locks.list(""), locks.revoke("x"), guard.release()) };
    let (tried, listed, revoked, released) = within(FIRST_CONNECTION, "giving up", calls).await?;
    fails(ErrorKind::Unreachable, tried)?;
    fails(ErrorKind::Unreachable, listed)?;
    fails(ErrorKind::Unreachable, revoked)?;
    assert!(released.is_err(), "a release that reached nobody succeeded");
    within(WAKE_UP, "closing", locks.close()).await
}

pub async fn a_client_works_again_after_an_outage(rig: Rig) -> Result<()> {
    let (locks, line) = rig.faulty_client().await?;
    line.refuse();
    fails(ErrorKind::Unreachable, locks.try_lock("x").await)?;
    fails(ErrorKind::Unreachable, locks.lock("x").timeout(TIMEOUT).await)?;
    line.heal();
    locks.lock("x").await?.release().await?;
    nothing_claimed(&locks).await
}

pub async fn a_waiter_rides_out_an_outage_longer_than_its_lease(rig: Rig) -> Result<()> {
    let ((locks, line), holder) = (rig.faulty_client().await?, rig.client().await?);
    let guard = holder.lock("x").await?;
    let waiter = spawn(locks.lock("x"));
    queued(&holder, "x", 1).await?;
    line.refuse();
    drop(guard);
    sleep(FIRST_CONNECTION + WAKE_UP).await;
    assert!(!waiter.is_finished());
    line.heal();
    assert!(waiter.await??.is_held());
    Ok(())
}

pub async fn a_first_connection_is_retried(rig: Rig) -> Result<()> {
    let (builder, line) = rig.faulty_builder()?;
    line.refuse();
    let connecting = spawn(builder.connect());
    eventually("it has tried again", async || Ok(line.attempts().len() >= 2)).await?;
    line.heal();
    assert!(connecting.await??.try_lock("x").await?.is_some());
    Ok(())
}

pub async fn a_first_connection_is_given_up_after_five_seconds(rig: Rig) -> Result<()> {
    let (refused, silent) = (rig.faulty_builder()?, rig.faulty_builder()?);
    refused.1.refuse();
    silent.1.drop_everything();
    let start = Instant::now();
    let connect = async |builder: turnlock_core::Builder| {
        fails(ErrorKind::Unreachable, builder.connect().await)?;
        assert!(start.elapsed() > FIRST_CONNECTION - WAKE_UP, "gave up early");
        anyhow::Ok(())
    };
    let both = async { tokio::try_join!(connect(refused.0), connect(silent.0)) };
    within(FIRST_CONNECTION + WAKE_UP, "giving up", both).await?.map(drop)
}
