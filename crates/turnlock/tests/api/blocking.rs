//! The blocking API, with no runtime and inside one.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use turnlock::blocking::{Locks, connect};
use turnlock::{ErrorKind, Loss};
use turnlock_testkit::conformance::expect::fails;

const LEASE: Duration = Duration::from_secs(2);

fn two_clients(namespace: &str) -> Result<[Locks; 2]> {
    let url = format!("memory://?namespace=blocking-{namespace}&lease={LEASE:?}");
    Ok([connect(&url)?, connect(&url)?])
}

/// Makes each kind of call once.
fn tour(namespace: &str) -> Result<()> {
    let [locks, rival] = two_clients(namespace)?;
    let guard = locks.lock("x").label("mine").wait()?;
    assert!(guard.is_held() && guard.name() == "x" && guard.remaining() < LEASE);
    assert!(rival.try_lock("x").wait()?.is_none());
    fails(ErrorKind::TimedOut, rival.lock("x").timeout(Duration::from_millis(50)).wait())?;
    assert_eq!(rival.status("x")?.holders[0].token, guard.token());
    assert_eq!(rival.revoke("x")?[0].label, "mine");
    assert_eq!(guard.lost(), Loss::Revoked);
    fails(ErrorKind::Lost, guard.release())?;

    let _readers = [locks.lock("r").shared().wait()?, rival.lock("r").shared().wait()?];
    let _permit = locks.lock("p").limit(1).wait()?;
    assert!(rival.try_lock("p").limit(1).wait()?.is_none());
    let set = locks.lock_all(["set/a", "set/b"]).wait()?;
    assert_eq!(rival.list("set/")?.len(), set.len());
    set.release()?;
    let job = || locks.try_lock("job").cooldown(LEASE * 1000).wait();
    job()?.context("busy")?.release()?;
    assert!(job()?.is_none());

    locks.close();
    fails(ErrorKind::Closed, locks.lock("x").wait()).map(drop)
}

#[test]
fn it_works_with_no_runtime() -> Result<()> {
    tour("plain")
}

#[tokio::test]
async fn it_works_inside_a_single_threaded_runtime() -> Result<()> {
    tour("single")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn it_works_on_a_worker_and_on_a_blocking_thread() -> Result<()> {
    tokio::spawn(async { tour("worker") }).await??;
    tokio::task::spawn_blocking(|| tour("pool")).await?
}

#[tokio::test(start_paused = true)]
async fn it_works_beside_a_paused_clock() -> Result<()> {
    tokio::time::advance(LEASE * 1000).await;
    tour("paused")
}

#[tokio::test]
async fn a_task_that_has_used_up_its_budget_does_not_hang() -> Result<()> {
    // Tokio's own channels and timers stop answering a task that has not yielded for long.
    let [locks, _] = two_clients("budget")?;
    for _ in 0..500 {
        locks.lock("x").timeout(LEASE * 10).wait()?.release()?;
        assert!(locks.list("y")?.is_empty());
    }
    Ok(())
}

#[test]
fn a_guard_is_renewed_while_its_thread_is_busy() -> Result<()> {
    let [locks, rival] = two_clients("renewal")?;
    let guard = locks.lock("x").wait()?;
    drop(locks);
    fails(ErrorKind::TimedOut, rival.lock("x").timeout(LEASE * 3 / 2).wait())?;
    Ok(guard.release()?)
}

#[test]
fn threads_take_turns() -> Result<()> {
    let (clients, count) = (two_clients("threads")?, AtomicU64::new(0));
    thread::scope(|scope| {
        for locks in clients.iter().cycle().take(6) {
            scope.spawn(|| {
                for _ in 0..100 {
                    let _guard = locks.lock("x").wait().expect("the store is healthy");
                    let read = count.load(SeqCst);
                    thread::yield_now();
                    count.store(read + 1, SeqCst);
                }
            });
        }
    });
    assert_eq!(count.into_inner(), 600);
    Ok(())
}
