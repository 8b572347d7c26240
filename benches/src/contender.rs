//! What a workload needs of a lock library, and Turnlock as one.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

use crate::table::Bound;
use crate::workloads::{Metric, Style, Task, Workload};

pub(crate) struct Contender {
    pub name: &'static str,
    /// Connects one process.
    pub connect: fn(&Setup) -> LocalBoxFuture<'_, Result<Lockers>>,
    /// Bounds on Turnlock's figure divided by this contender's, by workload.
    pub targets: &'static [(&'static str, Metric, Bound)],
}

/// One for each task of a process.
pub(crate) type Lockers = Vec<Box<dyn Locker>>;

#[async_trait]
pub(crate) trait Locker: Send {
    /// Takes the lock `name`, awaits [`Task::inside`], and releases the lock.
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()>;
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub url: String,
    pub rival_urls: Vec<String>,
    pub workload: Workload,
    pub lease: Duration,
    pub retry_delay: Duration,
}

impl Setup {
    /// Gives every task a clone of `locker`.
    pub(crate) fn share(&self, locker: impl Locker + Clone + 'static) -> Lockers {
        let clone = |_| Box::new(locker.clone()) as _;
        (0..self.workload.tasks).map(clone).collect()
    }

    /// The pause after a failed attempt, drawn as rslock draws its own.
    pub(crate) async fn back_off(&self) {
        let millis = fastrand::u64(..self.retry_delay.as_millis() as u64);
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
}

/// A lock name that no earlier round has used.
pub(crate) fn fresh_name() -> String {
    format!("bench/{:012x}", fastrand::u64(..1 << 48))
}

pub(crate) const TURNLOCK: Contender = Contender {
    name: "turnlock",
    connect: |setup| {
        Box::pin(async {
            let locks = turnlock::connect(&setup.url).await?;
            Ok(setup.share(Turnlock(locks, setup.workload.style)))
        })
    },
    targets: &[],
};

#[derive(Clone)]
struct Turnlock(turnlock::Locks, Style);

#[async_trait]
impl Locker for Turnlock {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let Self(locks, style) = self;
        let guard = match style {
            Style::Labelled => locks.lock(name).label(task.id().to_string()).await?,
            Style::Mixed if fastrand::u8(..4) > 0 => {
                let _reader = locks.lock(name).shared().await?;
                return task.read();
            }
            _ => locks.lock(name).await?,
        };
        task.inside(Some(guard.token().get())).await?;
        if let Style::Awaited = style {
            guard.release().await?;
        }
        Ok(())
    }
}
