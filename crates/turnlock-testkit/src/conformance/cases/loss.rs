//! Clause 5: a holder learns of loss first, and loss is final.

use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use turnlock_core::{ErrorKind, Loss};

use crate::conformance::Rig;
use crate::conformance::expect::{fails, queued, spawn, stays_held, took_over, within};

pub async fn a_cut_off_holder_learns_before_the_next_enters(rig: Rig) -> Result<()> {
    let ((locks, line), rival) = (rig.faulty_client().await?, rig.client().await?);
    let old = locks.lock("x").await?;
    line.drop_everything();
    let next = rival.lock("x").await?;
    took_over(&next, &old)?;
    assert!(matches!(old.lost().now_or_never(), Some(Loss::Expired)));
    assert_eq!(old.remaining(), Duration::ZERO);

    // The renewals that were held up now arrive, and so does the release.
    line.heal();
    locks.lock("y").await?.release().await?;
    assert!(!old.is_held());
    fails(ErrorKind::Lost, old.release().await)?;
    stays_held(&next, &locks, rig.lease()).await
}

pub async fn loss_is_final_even_if_nobody_else_came(rig: Rig) -> Result<()> {
    let (locks, line) = rig.faulty_client().await?;
    let old = locks.lock("x").await?;
    // The voters go on accepting renewals, so for them the claim never lapses.
    line.delay_replies(rig.lease() * 2);
    within(rig.lease(), "noticing the loss", old.lost()).await?;
    line.heal();
    let next = locks.lock("x").await?;
    took_over(&next, &old)
}

pub async fn a_reply_later_than_the_lease_grants_nothing(rig: Rig) -> Result<()> {
    let (locks, line) = rig.faulty_client().await?;
    line.delay_replies(rig.lease() * 11 / 10);
    assert!(locks.lock("x").timeout(rig.lease() * 2).await.is_err());
    line.heal();
    assert!(locks.lock("x").await?.is_held());
    Ok(())
}

pub async fn a_wake_up_later_than_the_lease_grants_nothing(rig: Rig) -> Result<()> {
    let ((locks, line), holder) = (rig.faulty_client().await?, rig.client().await?);
    let guard = holder.lock("x").await?;
    let waiter = spawn(locks.lock("x").timeout(rig.lease() * 5 / 2));
    queued(&holder, "x", 1).await?;
    line.delay_replies(rig.lease() * 11 / 10);
    guard.release().await?;
    assert!(waiter.await?.is_err());
    Ok(())
}

pub async fn a_lease_of_its_own_bounds_a_request(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let ((locks, line), rival) = (rig.faulty_client().await?, rig.client().await?);
    let lease = rig.lease() / 6;
    let old = locks.lock("x").lease(lease).await?;
    assert!(old.remaining() < lease);
    line.drop_everything();
    let next = within(lease * 2, "replacing the holder", rival.lock("x")).await??;
    took_over(&next, &old)
}
