//! Clause 7: whatever is dropped, wherever, is released.
//!
//! The lease is long, so that a claim which merely expires is noticed.

use std::pin::pin;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::poll;
use tokio::runtime::Runtime;
use turnlock_core::Guard;

use crate::conformance::Rig;
use crate::conformance::expect::{nothing_claimed, queued, spawn};
use crate::conformance::rig::single_threaded;

/// Makes one request after another, and drops each after a different number of polls.
///
/// The pause after the last poll lets a grant arrive that nobody will collect.
async fn cancel_everywhere<R: IntoFuture>(mut request: impl AsyncFnMut() -> R) {
    for polls in 0..12 {
        for pause in [0, 100, 1_000, 5_000].map(Duration::from_micros) {
            let mut future = pin!(request().await.into_future());
            for _ in 0..polls {
                if poll!(&mut future).is_ready() {
                    break;
                }
                thread::sleep(pause);
            }
        }
    }
}

pub async fn a_request_dropped_at_any_point_leaves_nothing(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [locks, holder] = rig.clients().await?;
    let guard = holder.lock("busy").await?;
    for name in ["free", "busy"] {
        cancel_everywhere(async || locks.lock(name)).await;
        cancel_everywhere(async || locks.try_lock(name)).await;
        cancel_everywhere(async || locks.lock(name).shared()).await;
        cancel_everywhere(async || locks.lock(name).limit(2)).await;
        cancel_everywhere(async || locks.lock_all(["a", name, "z"])).await;
    }
    drop(guard);
    nothing_claimed(&holder).await
}

#[expect(clippy::async_yields_async, reason = "the release is made only to be dropped")]
pub async fn a_release_dropped_at_any_point_still_releases(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let [locks, observer] = rig.clients().await?;
    let mut names = (0..).map(|number| format!("lock {number}"));
    cancel_everywhere(async || {
        let name = names.next().expect("the names never end");
        locks.lock(&name).await.expect("the lock is free").release()
    })
    .await;
    nothing_claimed(&observer).await
}

pub async fn a_cancelled_waiter_does_not_hold_up_those_behind_it(rig: Rig) -> Result<()> {
    let [holder, locks] = rig.clients().await?;
    let guard = holder.lock("x").await?;
    let cancelled = spawn(locks.lock("x"));
    queued(&holder, "x", 1).await?;
    // This task shares the claim that the first one made.
    let mut survivor = pin!(locks.lock("x").into_future());
    assert!(poll!(&mut survivor).is_pending());
    cancelled.abort();
    assert!(cancelled.await.is_err());
    drop(guard);
    assert!(survivor.await?.is_held());
    Ok(())
}

pub async fn an_awaited_release_has_freed_the_lock(rig: Rig) -> Result<()> {
    let clients = rig.clients::<2>().await?;
    for (round, locks) in clients.iter().cycle().take(30).enumerate() {
        let guard = locks.try_lock("x").await?.ok_or_else(|| anyhow!("busy in round {round}"))?;
        guard.release().await?;
    }
    Ok(())
}

/// Takes a lock on a runtime and thread of its own, and leaves both to `dispose`.
async fn is_released_after(rig: Rig, dispose: fn(Runtime, Guard) -> Option<Runtime>) -> Result<()> {
    let rig = rig.with_long_lease();
    let (builder, observer) = (rig.builder()?, rig.client().await?);
    let holder = thread::spawn(move || {
        let runtime = single_threaded()?;
        let guard = runtime.block_on(async { builder.connect().await?.lock("x").await })?;
        anyhow::Ok(dispose(runtime, guard))
    });
    let idle_runtime = holder.join().map_err(|_| anyhow!("dropping the guard panicked"))??;
    let outcome = nothing_claimed(&observer).await;
    idle_runtime.into_iter().for_each(Runtime::shutdown_background);
    outcome
}

pub async fn a_guard_dropped_in_a_panic_is_released(rig: Rig) -> Result<()> {
    is_released_after(rig, |runtime, guard| {
        let task = runtime.spawn(async move {
            let _guard = guard;
            std::panic::resume_unwind(Box::new("the critical section failed"));
        });
        assert!(runtime.block_on(task).is_err_and(|error| error.is_panic()));
        Some(runtime)
    })
    .await
}

pub async fn a_guard_dropped_outside_its_runtime_is_released(rig: Rig) -> Result<()> {
    is_released_after(rig, |runtime, guard| {
        drop(guard);
        Some(runtime)
    })
    .await
}

pub async fn a_guard_dropped_by_a_runtime_shutdown_is_released(rig: Rig) -> Result<()> {
    is_released_after(rig, |runtime, guard| {
        runtime.spawn(async move { guard.lost().await });
        runtime.block_on(tokio::task::yield_now());
        None
    })
    .await
}

pub async fn a_guard_that_outlives_its_runtime_is_released(rig: Rig) -> Result<()> {
    is_released_after(rig, |runtime, guard| {
        drop(runtime);
        assert!(guard.is_held());
        None
    })
    .await
}
