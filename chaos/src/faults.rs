//! Choosing faults, and inflicting those that befall clients.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use turnlock_testkit::worker::Worker;

use crate::client::{Job, Order};
use crate::stores::Harm;

/// A fault that was injected.
pub(crate) struct Fault {
    pub name: &'static str,
    /// The client that it befell, or else it was the store.
    pub client: Option<usize>,
    pub span: Range<Duration>,
}

/// A client process, which is started again after it has been killed.
pub(crate) struct Victim {
    job: Job,
    worker: Option<Worker>,
}

pub(crate) const HARMS: &[Harm<Victim>] = &[
    ("kill-client", |victim, _| {
        victim.worker = None;
        Ok(())
    }),
    ("stop-client", |victim, _| victim.worker.iter().try_for_each(|worker| worker.process().pause())),
    ("partition", |victim, rng| victim.order(Order::Drop, rng)),
    ("lose-replies", |victim, rng| victim.order(Order::SwallowReplies, rng)),
    ("delay-replies", |victim, rng| {
        victim.order(Order::DelayReplies(victim.job.lease.mul_f32(rng.f32() * 1.2)), rng)
    }),
    ("reset-connections", |victim, rng| victim.order(Order::Refuse, rng)),
    ("silence-connections", |victim, rng| victim.order(Order::Silence, rng)),
];

impl Victim {
    pub(crate) fn start(job: Job) -> Result<Self> {
        Ok(Self { worker: Some(job.start()?), job })
    }

    pub(crate) fn heal(&mut self) -> Result<()> {
        let Some(worker) = &mut self.worker else {
            self.job.seed = Rng::with_seed(self.job.seed).u64(..);
            self.worker = Some(self.job.start()?);
            return Ok(());
        };
        worker.process().resume()?;
        worker.send(&(Order::Heal, None::<usize>))
    }

    /// Breaks the line to every voter, or now and then to one.
    fn order(&mut self, order: Order, rng: &mut Rng) -> Result<()> {
        let voter = (rng.u8(..3) == 0).then(|| rng.usize(..100));
        self.worker.iter_mut().try_for_each(|worker| worker.send(&(order, voter)))
    }
}
