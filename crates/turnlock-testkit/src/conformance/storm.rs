//! Random faults between clients that hold every kind of lock for about a lease.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use tokio::time::sleep;
use turnlock_core::Mode;

use super::line::Line;
use super::{Load, Rig};
use crate::wait::PATIENCE;

/// So short that the faults end many leases.
const LEASE: Duration = Duration::from_millis(400);

pub(super) struct Storm {
    load: Load,
    lines: Vec<Line>,
    seed: u64,
    random: fastrand::Rng,
}

impl Storm {
    /// Starts the clients, with no faults yet.
    pub(super) async fn gather(rig: &Rig) -> Result<Self> {
        let connect = async |_| {
            let (builder, line) = rig.faulty_builder()?;
            anyhow::Ok((builder.lease(LEASE).connect_timeout(PATIENCE).connect().await?, line))
        };
        let (clients, lines): (Vec<_>, _) = try_join_all((0..4).map(connect)).await?.into_iter().unzip();
        let mut load = Load::exclusive(&clients, 2);
        let modes = [Mode::Exclusive, Mode::Exclusive, Mode::Shared, Mode::Limited(2)];
        for (locks, mode) in clients.iter().zip(modes) {
            load.add_slow(locks, mode, LEASE * 3 / 2);
            load.add(locks, Mode::Limited(2));
        }
        let seed = fastrand::u64(..);
        Ok(Self { load, lines, seed, random: fastrand::Rng::with_seed(seed) })
    }

    /// Breaks or heals, `steps` times, the way from one client to one voter or to all.
    pub(super) async fn blow(&mut self, steps: usize) {
        for _ in 0..steps {
            let line = &self.lines[self.random.usize(..self.lines.len())];
            let line = if self.random.bool() { line.clone() } else { line.to_one(self.random.usize(..)) };
            match self.random.u8(..10) {
                0 | 1 => line.drop_everything(),
                2 => line.delay_replies(LEASE.mul_f32(self.random.f32() * 1.5)),
                3 => line.swallow_replies(),
                4 => line.refuse(),
                5 => line.silence_connections(),
                _ => line.heal(),
            }
            sleep(LEASE / 8).await;
        }
    }

    /// Heals all. Fails unless every task gets its turn again, and the history is lawful.
    pub(super) async fn pass(self) -> Result<()> {
        self.lines.iter().for_each(Line::heal);
        let outcome = async {
            self.load.progress(1).await?;
            self.load.forgive_refusals();
            self.load.finish().await.map(drop)
        };
        outcome.await.with_context(|| format!("the faults had the seed {}", self.seed))
    }
}
