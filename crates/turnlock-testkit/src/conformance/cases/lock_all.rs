//! `lock_all`: all or none, in any order.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use turnlock_core::{ErrorKind, Mode};

use crate::conformance::expect::{WAKE_UP, answered, fails, nothing_claimed, queued, spawn, within};
use crate::conformance::{History, Rig};

pub async fn every_name_is_held_until_the_release(rig: Rig) -> Result<()> {
    let [locks, rival] = rig.clients().await?;
    // A name given twice must not wait for itself.
    let guards = locks.lock_all(["b", "a", "b"]).label("both").await?;
    assert!(guards.is_held() && guards.get("c").is_none());
    assert_eq!(guards.len(), 2);
    for name in ["a", "b"] {
        let (guard, status) = (guards.get(name).context("no guard")?, rival.status(name).await?);
        assert_eq!(status.holders[0].label, "both");
        assert_eq!(guard.name(), name);
        assert!(rival.try_lock(name).await?.is_none());
    }
    guards.release().await?;
    assert!(rival.lock_all(["a", "b"]).timeout(Duration::ZERO).await?.is_held());
    Ok(())
}

pub async fn a_timeout_leaves_none_held(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [locks, holder] = rig.clients().await?;
    let guard = holder.lock("m").await?;
    let request = || locks.lock_all(["a", "m", "z"]).timeout(Duration::from_millis(500));
    fails(ErrorKind::TimedOut, answered(request).await)?;
    guard.release().await?;
    nothing_claimed(&holder).await
}

pub async fn opposite_orders_do_not_deadlock(rig: Rig) -> Result<()> {
    let sets = [&["a", "b", "c"][..], &["c", "b", "a"], &["b", "a"], &["c", "a"], &["b"]];
    let (clients, history) = (rig.clients::<3>().await?, History::default());
    let tasks = clients.iter().cycle().zip(sets).map(async |(locks, names)| {
        for _ in 0..15 {
            let guards = locks.lock_all(names.iter().copied()).await?;
            for guard in guards.iter() {
                history.hold(guard, Mode::Exclusive).await;
            }
        }
        anyhow::Ok(())
    });
    try_join_all(tasks).await?;
    assert_eq!(history.spans().len(), 15 * sets.concat().len());
    history.check()
}

pub async fn shared_sets_overlap(rig: Rig) -> Result<()> {
    let [one, two] = rig.clients().await?;
    let first = one.lock_all(["a", "b"]).shared().await?;
    let second = two.lock_all(["b", "c"]).shared().await?;
    assert!(first.is_held() && second.is_held());
    assert!(one.try_lock("c").await?.is_none());
    Ok(())
}

pub async fn losing_one_name_loses_the_set(rig: Rig) -> Result<()> {
    let [locks, admin] = rig.clients().await?;
    let guards = locks.lock_all(["a", "b"]).await?;
    admin.revoke("b").await?;
    within(WAKE_UP, "noticing the loss", guards.lost()).await?;
    assert!(!guards.is_held());
    fails(ErrorKind::Lost, guards.release().await)?;
    nothing_claimed(&admin).await
}

pub async fn a_name_lost_while_waiting_for_another_is_not_handed_out(rig: Rig) -> Result<()> {
    let ((locks, line), holder) = (rig.faulty_client().await?, rig.client().await?);
    let blocker = holder.lock("b").await?;
    let waiter = spawn(locks.lock_all(["a", "b"]));
    queued(&holder, "b", 1).await?;
    line.drop_everything();
    let thief = holder.lock("a").await?;
    let stolen_token = thief.token().get();
    line.heal();
    drop((blocker, thief));

    let guards = waiter.await??;
    assert!(guards.is_held());
    assert!(guards.get("a").context("no guard")?.token().get() > stolen_token);
    Ok(())
}

pub async fn a_thousand_names_are_taken_together(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let locks = rig.client().await?;
    let guards = locks.lock_all((0..1000).map(|number| format!("row/{number}"))).await?;
    assert!(guards.is_held());
    assert_eq!(locks.list("row/").await?.len(), 1000);
    guards.release().await?;
    nothing_claimed(&locks).await
}
