//! The client whose locks, permits or watchers give a feature its size.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use turnlock::{Error, Guard, Locks};
use turnlock_testkit::wait::PATIENCE;

use super::{COOLDOWN, Call, Scene};
use crate::workloads::Flavor;

/// Bounded, so that the memory of pending requests is not mistaken for that of held locks.
const AT_ONCE: usize = 1_000;

/// Awaits `request(0)` to `request(count - 1)`, many at a time.
pub(crate) async fn take_each<R>(count: usize, request: impl Fn(usize) -> R) -> Result<Vec<Guard>>
where
    R: IntoFuture<Output = Result<Guard, Error>>,
{
    let requests = stream::iter(0..count).map(|n| request(n).into_future());
    let guards = tokio::time::timeout(PATIENCE, requests.buffer_unordered(AT_ONCE).try_collect());
    Ok(guards.await.with_context(|| format!("taking {count} locks took over {PATIENCE:?}"))??)
}

/// Returns once the store has let go of every lock, whether or not it had been lost.
pub(crate) async fn release_each(guards: Vec<Guard>) {
    let release = async |guard: Guard| drop(guard.release().await);
    stream::iter(guards).for_each_concurrent(AT_ONCE, release).await;
}

pub(super) struct Crowd {
    guards: Vec<Guard>,
    watchers: JoinSet<()>,
    locks: Locks,
    runtime: Runtime,
}

impl Crowd {
    pub(super) fn connect(url: &str) -> Result<Self> {
        let runtime = Flavor::Multi.build()?;
        let locks = runtime.block_on(turnlock::connect(url))?;
        Ok(Self { guards: Vec::new(), watchers: JoinSet::new(), locks, runtime })
    }

    pub(super) fn gather(&mut self, scene: &Scene) -> Result<()> {
        let (locks, name) = (&self.locks, &scene.name);
        self.runtime.block_on(async {
            if scene.call == Call::Watch {
                for _ in 0..scene.size {
                    let mut holders = locks.watch(name);
                    holders.next().await.context("the watch ended")??;
                    self.watchers.spawn(holders.for_each(async |_| ()));
                }
                return Ok(());
            }
            let request = |n| match scene.call {
                Call::Shared | Call::Revoke => locks.lock(name).shared(),
                Call::Limited => locks.lock(name).limit(scene.limit()),
                Call::Cooldown => locks.lock(scene.nth(n)).cooldown(COOLDOWN),
                _ => locks.lock(scene.nth(n)),
            };
            let guards = take_each(scene.size, request).await?;
            match scene.call {
                Call::Cooldown => release_each(guards).await,
                _ => self.guards = guards,
            }
            Ok(())
        })
    }

    pub(super) fn disperse(&mut self) {
        self.runtime.block_on(release_each(std::mem::take(&mut self.guards)));
    }

    pub(super) fn lock(&self, name: &str) -> Result<Guard> {
        Ok(self.runtime.block_on(self.locks.lock(name).into_future())?)
    }

    pub(super) fn is_intact(&self) -> bool {
        self.guards.iter().all(Guard::is_held)
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.disperse();
    }
}
