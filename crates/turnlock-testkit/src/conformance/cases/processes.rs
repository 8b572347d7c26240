//! Stores that several processes share: real signals, exits and clock steps.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use tokio::time::{sleep, timeout};
use turnlock_core::{ErrorKind, Locks};

use crate::conformance::child::{Child, NAME, Order};
use crate::conformance::expect::{
    SLACK, WAKE_UP, answered, eventually, fails, queued, spawn, stays_held, within,
};
use crate::conformance::{History, Rig, Span};
use crate::wall_clock::{WallClock, unlink_shared_memory};

pub async fn processes_take_turns(rig: Rig) -> Result<()> {
    let mut children = [rig.child(&[])?, rig.child(&[])?, rig.child(&[])?];
    children.iter_mut().try_for_each(|child| child.send(Order::Contend(40)))?;
    let history = History::default();
    for child in &mut children {
        history.extend(child.reply::<Vec<Span>>()?);
    }
    history.check()
}

/// Sends SIGSTOP, but not in the middle of a write, which would stall an embedded store.
async fn pause_between_writes(child: &Child, locks: &Locks) -> Result<()> {
    eventually("the child is stopped between writes", async || {
        child.process.pause()?;
        let store_works = matches!(timeout(SLACK, locks.lock("probe")).await, Ok(Ok(_)));
        if !store_works {
            child.process.resume()?;
        }
        Ok(store_works)
    })
    .await
}

pub async fn a_stopped_holder_wakes_to_find_its_lock_lost(rig: Rig) -> Result<()> {
    let ([locks, rival], mut child) = (rig.clients().await?, rig.child(&[])?);
    let token: u64 = child.ask(Order::Lock)?;
    pause_between_writes(&child, &locks).await?;
    let (next, ()) = tokio::join!(locks.lock(NAME), sleep(rig.lease() * 2));
    let next = next?;
    assert!(next.token().get() > token);

    // The question is waiting when the child wakes, so it is answered before any renewal.
    child.send(Order::IsHeld)?;
    child.process.resume()?;
    assert!(!child.reply::<bool>()?);
    assert!(!child.ask::<bool>(Order::Release)?);
    stays_held(&next, &rival, rig.lease()).await
}

pub async fn a_killed_holder_is_replaced_within_a_lease(rig: Rig) -> Result<()> {
    let (locks, mut child) = (rig.client().await?, rig.child(&[])?);
    let token: u64 = child.ask(Order::Lock)?;
    assert_eq!(locks.status(NAME).await?.holders[0].pid, child.process.id());
    child.process.kill();
    let next = within(rig.lease() + WAKE_UP, "replacing it", locks.lock(NAME)).await??;
    assert!(next.token().get() > token);
    Ok(())
}

pub async fn fifty_killed_waiters_cost_one_lease(rig: Rig) -> Result<()> {
    let ([holder, locks], mut child) = (rig.clients().await?, rig.child(&[])?);
    let guard = holder.lock(NAME).await?;
    child.ask::<()>(Order::Queue(50))?;
    queued(&holder, NAME, 50).await?;
    let waiter = spawn(locks.lock(NAME));
    queued(&holder, NAME, 51).await?;
    child.process.kill();
    guard.release().await?;
    assert!(within(rig.lease() + WAKE_UP, "passing the dead", waiter).await???.is_held());
    Ok(())
}

/// An exit waits only a second for its releases, so one that a loaded machine made use all of it is tried again.
async fn ending_releases(rig: Rig, ending: Order) -> Result<()> {
    let rig = rig.with_long_lease();
    let locks = rig.client().await?;
    for _ in 0..3 {
        let mut child = rig.child(&[])?;
        child.ask::<u64>(Order::Lock)?;
        let start = Instant::now();
        child.send(ending)?;
        assert!(child.wait()?);
        let took = start.elapsed();
        if let Some(guard) = locks.try_lock(NAME).await? {
            return Ok(guard.release().await?);
        }
        ensure!(took >= Duration::from_secs(1), "it ended after {took:?}, without releasing");
    }
    bail!("no exit released the lock")
}

pub async fn returning_from_main_flushes_releases(rig: Rig) -> Result<()> {
    ending_releases(rig, Order::Return).await
}

pub async fn calling_exit_flushes_releases(rig: Rig) -> Result<()> {
    ending_releases(rig, Order::Exit).await
}

async fn a_clock_step_changes_nothing(rig: Rig, hours: i32) -> Result<()> {
    let (locks, clock) = (rig.client().await?, WallClock::new()?);
    let mut child = rig.child(&clock.environment())?;
    unlink_shared_memory(child.process.id());
    let mut tokens: Vec<u64> = vec![child.ask(Order::Lock)?];
    clock.set_offset(hours)?;
    let theirs: SystemTime = child.ask(Order::Time)?;
    let apart = theirs.elapsed().unwrap_or_else(|ahead| ahead.duration());
    assert!(apart > Duration::from_secs(60 * 60), "the child's clock did not move: is libfaketime there?");

    // The lease has not become shorter.
    fails(ErrorKind::TimedOut, answered(|| locks.lock(NAME).timeout(rig.lease() * 3 / 2)).await)?;
    assert!(child.ask::<bool>(Order::Release)?);
    tokens.push(locks.lock(NAME).await?.token().get());
    let asked = Instant::now();
    tokens.push(child.ask(Order::Lock)?);

    // Nor longer.
    child.process.kill();
    let next = within(rig.lease() + WAKE_UP, "replacing it", locks.lock(NAME)).await??;
    assert!(asked.elapsed() > rig.lease() * 9 / 10);
    tokens.push(next.token().get());
    assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
    Ok(())
}

pub async fn a_clients_clock_may_step_forward(rig: Rig) -> Result<()> {
    a_clock_step_changes_nothing(rig, 5).await
}

pub async fn a_clients_clock_may_step_back(rig: Rig) -> Result<()> {
    a_clock_step_changes_nothing(rig, -5).await
}
