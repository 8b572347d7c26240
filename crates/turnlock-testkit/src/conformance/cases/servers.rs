//! Stores that cannot know whom they replaced, and so begin with a grace.

use std::sync::mpsc;
use std::time::Instant;

use anyhow::Result;
use turnlock_core::ErrorKind;

use crate::conformance::Rig;
use crate::conformance::expect::{answered, fails_naming};

pub async fn a_first_use_waits_a_grace_and_says_so(rig: Rig) -> Result<()> {
    let (tell, told) = mpsc::channel();
    let start = Instant::now();
    let locks = rig.builder()?.on_grace(move |left| _ = tell.send(left)).connect().await?;
    assert!(start.elapsed() >= rig.lease());
    assert!(told.try_recv()? <= rig.lease() * 11 / 10);
    assert!(locks.try_lock("x").await?.is_some());
    Ok(())
}

pub async fn a_client_may_decline_to_wait_for_the_grace(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let locks = rig.builder()?.wait_for_grace(false).connect().await?;
    assert!(locks.list("").await?.is_empty());
    fails_naming(ErrorKind::Recovering, "grace", locks.try_lock("x").await)?;
    let timed = answered(|| locks.lock("x").timeout(rig.lease() / 10)).await;
    fails_naming(ErrorKind::Recovering, "grace", timed)?;
    assert!(locks.lock("x").await?.is_held());
    Ok(())
}

pub async fn a_lease_above_the_grace_is_refused(rig: Rig) -> Result<()> {
    let too_long = rig.lease() * 2;
    let connected = rig.builder()?.lease(too_long).connect().await;
    fails_naming(ErrorKind::Misconfigured, "grace", connected)?;
    let locked = rig.client().await?.lock("x").lease(too_long).await;
    fails_naming(ErrorKind::Misconfigured, "grace", locked).map(drop)
}

pub async fn another_grace_is_refused_until_the_store_has_been_quiet(rig: Rig) -> Result<()> {
    let old = rig.client().await?;
    let guard = old.lock("x").await?;
    let token = guard.token().get();
    let connect = async || anyhow::Ok(rig.builder()?.grace(rig.lease() * 3 / 2).connect().await);
    fails_naming(ErrorKind::Misconfigured, "grace", connect().await?)?;

    guard.release().await?;
    tokio::time::sleep(rig.lease() * 5 / 2).await;
    let guard = connect().await??.lock("x").await?;
    assert!(guard.token().get() > token);
    // Every batch is checked, so a client from before the change is now the odd one out.
    fails_naming(ErrorKind::Misconfigured, "grace", old.lock("y").await).map(drop)
}
