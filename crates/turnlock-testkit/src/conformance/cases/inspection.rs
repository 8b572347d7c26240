//! `list`, `status`, `watch`, `revoke` and `check`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::{Stream, StreamExt};
use turnlock_core::{Error, ErrorKind, Holder, Loss, Mode, VoterReport};

use crate::conformance::Rig;
use crate::conformance::expect::{
    SLACK, WAKE_UP, eventually, fails, nothing_claimed, queued, spawn, stays_held, took_over, within,
};

pub async fn a_listing_shows_holders_and_waiters(rig: Rig) -> Result<()> {
    const AGE: Duration = Duration::from_millis(300);
    let [locks, other] = rig.clients().await?;
    let start = Instant::now();
    let guard = locks.lock("x").label("worker 7").await?;
    let _waiter = spawn(other.lock("x"));
    queued(&other, "x", 1).await?;
    stays_held(&guard, &locks, AGE * 2).await?;
    queued(&other, "x", 1).await?;

    let listed = other.list("").await?;
    let [lock] = &listed[..] else { panic!("expected one lock: {listed:?}") };
    let [holder] = &lock.holders[..] else { panic!("expected one holder: {lock:?}") };
    assert_eq!((&*lock.name, lock.waiters, lock.cooldown), ("x", 1, None));
    assert_eq!((&*holder.label, holder.pid), ("worker 7", std::process::id()));
    assert_eq!((holder.token, holder.mode), (guard.token(), Mode::Exclusive));
    assert!(!holder.host.is_empty() && !holder.revoked);
    assert!(AGE <= holder.age && holder.age <= start.elapsed() + AGE, "age {:?}", holder.age);
    Ok(())
}

pub async fn a_listing_shows_every_reader_and_permit(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    let _readers = (locks.lock("r").shared().await?, locks.lock("r").shared().await?);
    let _permits = (locks.lock("p").limit(3).await?, locks.lock("p").limit(3).await?);
    for (name, mode) in [("r", Mode::Shared), ("p", Mode::Limited(3))] {
        let modes: Vec<_> = locks.status(name).await?.holders.iter().map(|it| it.mode).collect();
        assert_eq!(modes, [mode; 2]);
    }
    let free = locks.status("free").await?;
    assert!(free.holders.is_empty() && free.waiters == 0);
    Ok(())
}

pub async fn a_prefix_is_plain_text(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    let names = ["a", "a/1", "a/2", "A/1", "ab", "a*", "a%", "a_", "a?", "a[b]", "a\\", "aé", "b"];
    let _guards = locks.lock_all(names).await?;
    for prefix in names.into_iter().chain(["", "a/", "a[", "c"]) {
        let mut expected: Vec<_> = names.into_iter().filter(|it| it.starts_with(prefix)).collect();
        expected.sort_unstable();
        let listed: Vec<_> = locks.list(prefix).await?.into_iter().map(|lock| lock.name).collect();
        assert_eq!(listed, expected, "under {prefix:?}");
    }
    Ok(())
}

pub async fn a_dead_holder_is_not_listed(rig: Rig) -> Result<()> {
    let ((doomed, line), observer) = (rig.faulty_client().await?, rig.client().await?);
    let guard = doomed.lock("x").await?;
    line.drop_everything();
    guard.lost().await;
    nothing_claimed(&observer).await
}

/// Reads `watch` until it shows just these labels. States in between may be skipped or shown.
async fn shows(
    watch: &mut (impl Stream<Item = Result<Vec<Holder>, Error>> + Unpin),
    labels: &[&str],
) -> Result<()> {
    loop {
        let holders = watch.next().await.context("the watch ended")??;
        if holders.iter().map(|holder| &holder.label).eq(labels) {
            return Ok(());
        }
    }
}

pub async fn a_watch_follows_the_leader(rig: Rig) -> Result<()> {
    let (first, line) = rig.faulty_client().await?;
    let [second, observer] = rig.clients().await?;
    let mut watch = observer.watch("leader");
    assert!(watch.next().await.context("the watch ended")??.is_empty());

    let _old = first.lock("leader").label("first").await?;
    within(WAKE_UP, "seeing the leader", shows(&mut watch, &["first"])).await??;
    let successor = spawn(second.lock("leader").label("second"));
    // Neither renewals nor waiters change who holds the lock.
    assert!(tokio::time::timeout(SLACK, watch.next()).await.is_err());

    line.drop_everything();
    let guard = successor.await??;
    within(WAKE_UP, "seeing the fail-over", shows(&mut watch, &["second"])).await??;
    drop(guard);
    within(WAKE_UP, "seeing the release", shows(&mut watch, &[])).await?
}

pub async fn a_watch_goes_on_after_an_outage(rig: Rig) -> Result<()> {
    let ((observer, line), locks) = (rig.faulty_client().await?, rig.client().await?);
    let mut watch = observer.watch("leader");
    shows(&mut watch, &[]).await?;
    line.refuse();
    let _guard = locks.lock("leader").label("new").await?;
    // A follower must not go on believing a stale answer in silence.
    fails(ErrorKind::Unreachable, watch.next().await.context("the watch ended")?)?;
    line.heal();
    let mut answers = watch.filter(|item| std::future::ready(item.is_ok()));
    shows(&mut answers, &["new"]).await
}

pub async fn a_revoked_holder_is_told_and_hands_over_by_dropping(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [locks, admin] = rig.clients().await?;
    assert!(admin.revoke("x").await?.is_empty());
    let old = locks.lock("x").label("stuck").await?;

    let revoked = admin.revoke("x").await?;
    assert_eq!(revoked.iter().map(|holder| &holder.label).collect::<Vec<_>>(), ["stuck"]);
    assert!(matches!(within(WAKE_UP, "hearing of it", old.lost()).await?, Loss::Revoked));
    assert!(!old.is_held());
    // It may still be cleaning up, on the strength of its last `remaining()`.
    assert!(admin.try_lock("x").await?.is_none());
    assert!(admin.status("x").await?.holders[0].revoked);

    fails(ErrorKind::Lost, old.release().await)?;
    assert!(within(Duration::ZERO, "the hand-over", admin.lock("x")).await??.is_held());
    Ok(())
}

pub async fn a_revoked_holder_that_clings_on_lasts_one_lease(rig: Rig) -> Result<()> {
    let ((locks, line), admin) = (rig.faulty_client().await?, rig.client().await?);
    line.drop_wake_ups();
    let old = locks.lock("x").await?;
    let promised = Instant::now() + old.remaining();
    admin.revoke("x").await?;
    let next = within(rig.lease() + WAKE_UP, "the hand-over", admin.lock("x")).await??;
    assert!(Instant::now() >= promised);
    took_over(&next, &old)
}

pub async fn a_revoke_takes_every_reader_and_spares_waiters(rig: Rig) -> Result<()> {
    let [locks, admin] = rig.clients().await?;
    let readers = [locks.lock("x").shared().await?, locks.lock("x").shared().await?];
    let waiter = spawn(locks.lock("x"));
    queued(&admin, "x", 1).await?;
    assert_eq!(admin.revoke("x").await?.len(), 2);
    eventually("both know", async || Ok(readers.iter().all(|reader| !reader.is_held()))).await?;
    drop(readers);
    stays_held(&waiter.await??, &admin, rig.lease()).await
}

pub async fn a_check_tells_a_working_store_from_one_that_is_down(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    let report = rig.builder()?.check().await?;
    assert!(report.works(), "{report:?}");
    nothing_claimed(&locks).await?;

    let (builder, line) = rig.faulty_builder()?;
    line.refuse();
    let report = builder.check().await?;
    let names_a_fix = |voter: &VoterReport| voter.findings.iter().any(|finding| finding.fix.is_some());
    assert!(!report.works() && report.voters.iter().all(names_a_fix), "{report:?}");
    Ok(())
}
