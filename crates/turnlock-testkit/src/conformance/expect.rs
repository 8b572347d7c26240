//! What cases wait for and insist on.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use turnlock_core::{Error, ErrorKind, Guard, Locks};

use crate::wait::PATIENCE;

/// What a loaded machine may add to one of the contract's time bounds.
pub const SLACK: Duration = Duration::from_millis(1500);

/// The most that a lost wake-up may cost.
pub const WAKE_UP: Duration = Duration::from_secs(1);

/// Awaits `future`, and fails if that takes longer than `bound` and the [`SLACK`].
pub async fn within<F: IntoFuture>(bound: Duration, what: &str, future: F) -> Result<F::Output> {
    timeout(bound + SLACK, future).await.with_context(|| format!("{what} took over {bound:?}"))
}

/// Polls until `condition` holds. `what` completes the sentence "gave up waiting until ...".
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let poll = async {
        while !condition().await? {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    timeout(PATIENCE, poll).await.with_context(|| format!("gave up waiting until {what}"))?
}

/// Insists on an error of this `kind`, and returns its message.
pub fn fails<T>(kind: ErrorKind, result: Result<T, Error>) -> Result<String> {
    let Err(error) = result else { bail!("expected {kind:?}, but the call succeeded") };
    ensure!(error.kind() == kind, "expected {kind:?}, got {:?}: {error}", error.kind());
    Ok(error.to_string())
}

/// Insists on an error of this `kind` whose message mentions `cause`, in any case.
pub fn fails_naming<T>(kind: ErrorKind, cause: &str, result: Result<T, Error>) -> Result<String> {
    let message = fails(kind, result).with_context(|| format!("about {cause:?}"))?;
    let named = message.to_lowercase().contains(&cause.to_lowercase());
    ensure!(named, "the message does not mention {cause:?}: {message}");
    Ok(message)
}

/// Makes a request that has a timeout, and again if that found the store silent, three times at most.
///
/// A store that a loaded machine stalls just as a timeout ends is rightly reported as unreachable.
pub async fn answered<T, R>(mut request: impl FnMut() -> R) -> Result<T, Error>
where
    R: IntoFuture<Output = Result<T, Error>>,
{
    for _ in 0..2 {
        match request().await {
            Err(error) if error.kind() == ErrorKind::Unreachable => {}
            outcome => return outcome,
        }
    }
    request().await
}

/// Runs a request in a task of its own.
pub fn spawn<R>(request: R) -> JoinHandle<R::Output>
where
    R: IntoFuture<IntoFuture: Send + 'static, Output: Send + 'static>,
{
    tokio::spawn(request.into_future())
}

/// Waits until exactly `waiters` claims are queued for `name`.
pub async fn queued(locks: &Locks, name: &str, waiters: usize) -> Result<()> {
    let what = format!("{waiters} wait for {name:?}");
    eventually(&what, async || Ok(locks.status(name).await?.waiters == waiters)).await
}

/// Insists that nothing is held or queued, once any releases on their way have arrived.
pub async fn nothing_claimed(locks: &Locks) -> Result<()> {
    let empty = eventually("nothing is claimed", async || Ok(locks.list("").await?.is_empty()));
    match within(WAKE_UP, "releasing", empty).await {
        Ok(outcome) => outcome,
        Err(_) => bail!("still claimed: {:?}", locks.list("").await?),
    }
}

/// Insists that `guard` stays held, and keeps `rival` out, for `duration`.
pub async fn stays_held(guard: &Guard, rival: &Locks, duration: Duration) -> Result<()> {
    tokio::select! {
        loss = guard.lost() => bail!("the lock was lost: {loss}"),
        entered = answered(|| rival.lock(guard.name()).timeout(duration)) => {
            fails(ErrorKind::TimedOut, entered)?
        }
    };
    ensure!(guard.is_held(), "the lock is no longer held");
    Ok(())
}

/// Insists that `next`, which has just been granted, took over lawfully from `old`.
pub fn took_over(next: &Guard, old: &Guard) -> Result<()> {
    ensure!(!old.is_held(), "two guards hold {:?}", old.name());
    let (old, next) = (old.token().get(), next.token().get());
    ensure!(next > old, "the token went from {old} to {next}");
    Ok(())
}
