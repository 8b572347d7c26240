//! Clause 6: what the dead and the lost may cost the living.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::conformance::Rig;
use crate::conformance::child::{NAME, queue};
use crate::conformance::expect::{WAKE_UP, eventually, nothing_claimed, queued, spawn, within};

pub async fn a_dead_holder_and_fifty_dead_waiters_cost_one_lease(rig: Rig) -> Result<()> {
    let ((doomed, line), locks) = (rig.faulty_client().await?, rig.client().await?);
    let _guard = doomed.lock(NAME).await?;
    queue(&doomed, 50);
    queued(&locks, NAME, 50).await?;
    line.drop_everything();
    let guard = within(rig.lease() + WAKE_UP, "passing the dead", locks.lock(NAME)).await??;
    assert!(guard.is_held());
    Ok(())
}

pub async fn a_lost_wake_up_costs_a_second(rig: Rig) -> Result<()> {
    // With a shorter lease the waiter's renewals would hide a missing poll.
    let rig = rig.with_lease(Duration::from_secs(12));
    let ((locks, line), holder) = (rig.faulty_client().await?, rig.client().await?);
    line.drop_wake_ups();
    let guard = holder.lock("x").await?;
    let waiter = spawn(locks.lock("x"));
    queued(&holder, "x", 1).await?;
    guard.release().await?;
    assert!(within(WAKE_UP, "entering by polling", waiter).await???.is_held());
    Ok(())
}

pub async fn one_of_simultaneous_try_locks_wins(rig: Rig) -> Result<()> {
    // A try waits this long for a split vote to be resolved. Slower voters may leave no winner.
    const PROMPT: Duration = Duration::from_secs(1);
    let clients = rig.clients::<5>().await?;
    let mut unwon = 0;
    for round in 0..20 {
        let (name, start) = (format!("round {round}"), Instant::now());
        let attempts = clients.iter().map(|locks| spawn(locks.try_lock(&name)));
        let guards = try_join_all(attempts).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
        match guards.iter().flatten().count() {
            0 if start.elapsed() >= PROMPT && unwon < 2 => unwon += 1,
            winners => assert_eq!(winners, 1, "winners of {name}"),
        }
    }
    Ok(())
}

pub async fn a_claim_whose_reply_was_lost_does_not_wait_behind_itself(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let ((locks, line), observer) = (rig.faulty_client().await?, rig.client().await?);
    line.swallow_replies();
    let waiter = spawn(locks.lock("x"));
    eventually("the claim is applied", async || Ok(!observer.list("x").await?.is_empty())).await?;
    assert!(!waiter.is_finished());
    line.heal();
    let guard = within(rig.lease() / 2, "the retry", waiter).await???;
    guard.release().await?;
    nothing_claimed(&observer).await
}

pub async fn a_thousand_waiters_reconnect_with_back_off_and_jitter(rig: Rig) -> Result<()> {
    const OUTAGE: Duration = Duration::from_secs(4);
    let rig = rig.with_long_lease();
    let holder = rig.client().await?;
    let clients = try_join_all((0..10).map(|_| rig.faulty_client())).await?;
    let guard = holder.lock("x").await?;
    let mut waiters = Vec::new();
    for (locks, _) in &clients {
        let requests = (0..100).map(|_| locks.lock("x"));
        waiters.extend(requests.map(|request| spawn(async { request.await.map(drop) })));
    }
    queued(&holder, "x", clients.len()).await?;

    let start = Instant::now();
    clients.iter().for_each(|(_, line)| line.refuse());
    sleep(OUTAGE).await;
    // The last ones, because the longest of many random pauses are much alike.
    let mut last_pauses = Vec::new();
    for (_, line) in &clients {
        let mut attempts = line.attempts();
        attempts.retain(|&at| at > start);
        assert!((2..60).contains(&attempts.len()), "{} attempts in {OUTAGE:?}", attempts.len());
        last_pauses.extend(attempts.last_chunk().map(|&[before, last]| last - before));
    }
    last_pauses.sort();
    let (least, most) = (last_pauses[0], last_pauses[clients.len() - 1]);
    assert!(most > least * 21 / 20, "the clients retry in step: {last_pauses:?}");

    clients.iter().for_each(|(_, line)| line.heal());
    drop(guard);
    Ok(try_join_all(waiters).await?.into_iter().collect::<Result<(), _>>()?)
}
