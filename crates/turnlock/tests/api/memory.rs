//! `memory://`: the conformance suite, and what applications use to test their own code.

use std::future::pending;
use std::sync::Arc;
use std::task::{self, Wake};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime;
use tokio::time::{Instant, sleep};
use turnlock::voter::Voter;
use turnlock::{ErrorKind, Guard, Locks, Loss, MemoryVoter};
use turnlock_testkit::conformance;
use turnlock_testkit::conformance::Store;
use turnlock_testkit::conformance::expect::{fails, spawn, took_over, within};

conformance!(suite: Memory => locks);

const HOUR: Duration = Duration::from_secs(60 * 60);

struct Memory;

impl Store for Memory {
    fn start() -> Result<Self> {
        Ok(Self)
    }

    fn voter(_: &str) -> Result<impl Voter> {
        Ok(MemoryVoter::new())
    }

    fn addresses(&self) -> Vec<String> {
        vec!["memory".into()]
    }
}

async fn two_clients(namespace: &str) -> Result<[Locks; 2]> {
    let url = format!("memory://?namespace={namespace}");
    Ok([turnlock::connect(&url).await?, turnlock::connect(&url).await?])
}

#[tokio::test(start_paused = true)]
async fn an_hour_on_a_paused_clock_loses_no_lock() -> Result<()> {
    let [locks, rival] = two_clients("paused-hour").await?;
    let guard = locks.lock("x").await?;
    let start = Instant::now();
    fails(ErrorKind::TimedOut, rival.lock("x").timeout(HOUR).await)?;
    assert_eq!(start.elapsed().as_secs(), HOUR.as_secs());
    assert!(guard.is_held());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stall_of_the_thread_costs_no_lock_on_a_paused_clock() -> Result<()> {
    /// The engine's task wakes this, and so stalls for long enough that the keeper steps in.
    struct Slow;
    impl Wake for Slow {
        fn wake(self: Arc<Self>) {
            std::thread::sleep(Duration::from_millis(300));
        }
    }
    let [locks, _] = two_clients("paused-stall").await?;
    // The cooldown has the grant come on a timer, so that no other timer is set.
    locks.lock("y").cooldown(locks.lease()).await?.release().await?;
    let (guard, mut other) = (locks.lock("x").await?, Box::pin(locks.lock("y").into_future()));
    assert!(other.as_mut().poll(&mut task::Context::from_waker(&Arc::new(Slow).into())).is_pending());
    sleep(HOUR).await;
    assert!(guard.is_held());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cooldown_follows_the_paused_clock() -> Result<()> {
    let [locks, rival] = two_clients("paused-cooldown").await?;
    let first = locks.try_lock("job").cooldown(HOUR).await?.context("busy")?.token();
    sleep(HOUR * 99 / 100).await;
    assert!(rival.try_lock("job").cooldown(HOUR).await?.is_none());
    sleep(HOUR * 2 / 100).await;
    assert!(rival.try_lock("job").cooldown(HOUR).await?.context("still cooling")?.token() > first);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_the_paused_clock_past_the_lease_expires_a_lock() -> Result<()> {
    let [locks, rival] = two_clients("paused-jump").await?;
    let old = locks.lock("x").await?;
    tokio::time::advance(locks.lease() * 2).await;
    assert_eq!(old.lost().await, Loss::Expired);
    took_over(&rival.lock("x").await?, &old)
}

#[tokio::test(start_paused = true)]
async fn a_revoke_loses_a_lock_on_demand() -> Result<()> {
    let [locks, test] = two_clients("on-demand").await?;
    let work = spawn(async move { locks.lock("x").run(async |_| pending::<()>().await).await });
    sleep(Duration::from_secs(1)).await;
    assert_eq!(test.revoke("x").await?.len(), 1);
    fails(ErrorKind::Lost, work.await?)?;
    assert!(test.try_lock("x").await?.is_some());
    Ok(())
}

#[test]
fn tests_on_different_clocks_may_follow_one_another_in_a_namespace() -> Result<()> {
    let mut tokens = Vec::new();
    for (paused, idle) in [(true, HOUR), (false, Duration::ZERO)].repeat(2) {
        let runtime = runtime::Builder::new_current_thread().enable_all().start_paused(paused).build()?;
        runtime.block_on(async {
            sleep(idle).await;
            let [locks, rival] = within(Duration::ZERO, "connecting", two_clients("in-turn")).await??;
            let guard = locks.try_lock("x").await?.context("an earlier test left its lock")?;
            sleep(idle).await;
            assert!(guard.is_held() && rival.try_lock("x").await?.is_none());
            tokens.push(guard.token());
            anyhow::Ok(guard.release().await?)
        })?;
    }
    assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
    Ok(())
}

// The handles can be sent and shared.
const _: () = {
    const fn sendable<T: Send + Sync + 'static>() {}
    sendable::<(Locks, Guard, turnlock::Guards, turnlock::Error)>();
};
