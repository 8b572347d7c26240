//! Clause 3: first come, first served.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::task::JoinSet;
use turnlock_core::Locks;

use crate::conformance::Rig;
use crate::conformance::expect::{queued, spawn};

/// Order follows causality: having heard the voters, a client draws a later ticket than any there.
pub(super) async fn hear_the_voters(locks: &Locks) -> Result<()> {
    Ok(locks.lock("clock").await?.release().await?)
}

/// Takes the lock as fast as it can, counting its acquisitions.
async fn greedily(locks: Locks, count: Arc<AtomicUsize>) {
    loop {
        let _guard = locks.lock("x").await.expect("the store is healthy");
        count.fetch_add(1, Relaxed);
    }
}

pub async fn waiters_are_served_in_the_order_they_came(rig: Rig) -> Result<()> {
    let [holder, waiters @ ..] = rig.clients::<7>().await?;
    let guard = holder.lock("x").await?;
    let mut tasks = Vec::new();
    for locks in &waiters {
        hear_the_voters(locks).await?;
        let request = locks.lock("x");
        tasks.push(spawn(async { request.await.map(|guard| guard.token().get()) }));
        queued(&holder, "x", tasks.len()).await?;
    }
    drop(guard);
    let tokens = try_join_all(tasks).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
    assert!(tokens.is_sorted(), "served out of order: {tokens:?}");
    Ok(())
}

pub async fn a_waiter_is_overtaken_by_one_turn_at_most(rig: Rig) -> Result<()> {
    const TASKS: usize = 4;
    let [holder, greedy, patient] = rig.clients().await?;
    let guard = holder.lock("x").await?;
    let count = Arc::default();
    let _tasks: JoinSet<()> = (0..TASKS).map(|_| greedily(greedy.clone(), Arc::clone(&count))).collect();
    queued(&holder, "x", 1).await?;
    let waiter = spawn(patient.lock("x"));
    queued(&holder, "x", 2).await?;
    hear_the_voters(&greedy).await?;

    drop(guard);
    let _guard = waiter.await??;
    let overtakes = count.load(Relaxed);
    assert!(overtakes <= TASKS, "{TASKS} tasks overtook a waiter {overtakes} times");
    Ok(())
}

pub async fn a_tight_loop_starves_nobody(rig: Rig) -> Result<()> {
    let [greedy, other] = rig.clients().await?;
    let count = Arc::<AtomicUsize>::default();
    let _task = JoinSet::from_iter([greedily(greedy.clone(), Arc::clone(&count))]);
    let mut rounds = 0;
    while rounds < 20 || count.load(Relaxed) < 20 {
        // Neither another client nor a task of the greedy one is shut out.
        for locks in [&other, &greedy] {
            locks.lock("x").timeout(rig.lease() * 2).await?.release().await?;
        }
        rounds += 1;
    }
    Ok(())
}
