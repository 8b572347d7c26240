//! One round: fresh processes connect, start together, and report.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use turnlock_testkit::worker::{self, Worker};
use turnlock_testkit::{process::ScratchDir, wait::PATIENCE};

use super::task::{Tally, Task, histogram};
use super::{Flavor, Names, Workload, referee};
use crate::contender::{Contender, Setup, fresh_name};
use crate::job::Job;
use crate::options::Options;
use crate::stats::jain;
use crate::stores::{KINDS, Store};

/// In bytes. The longest that every rival takes.
const LONG_NAME: usize = 190;

/// A round's figures. Times are in seconds.
pub(super) struct Outcome {
    pub rate: f64,
    pub p50: f64,
    pub p99: f64,
    pub unfinished: f64,
    pub fairness: f64,
}

pub(super) fn run(
    options: &Options,
    store: &Store,
    contender: &Contender,
    workload: Workload,
    flavor: Flavor,
) -> Result<Outcome> {
    let dir = ScratchDir::new()?;
    let part = Part {
        store: store.kind.name.into(),
        contender: contender.name.into(),
        setup: Setup {
            url: store.url.clone(),
            rival_urls: store.rival_urls.clone(),
            workload,
            lease: options.lease,
            retry_delay: options.retry_delay,
        },
        flavor,
        process: 0,
        prefix: fresh_name(),
        seats: dir.path().join("seats"),
        length: options.length,
    };
    let start = |process| Job::Contend(Part { process, ..part.clone() }).start();
    let mut workers: Vec<_> = (0..workload.processes).map(start).collect::<Result<_>>()?;
    workers.iter_mut().try_for_each(Worker::receive::<()>)?;
    let warm = SystemTime::now() + options.length / 5;
    workers.iter_mut().try_for_each(|worker| worker.send(&warm))?;
    let mut tallies = Vec::new();
    for worker in &mut workers {
        tallies.extend(worker.receive::<Vec<Tally>>()?);
    }

    let mut waits = histogram();
    for &(nanos, count) in tallies.iter().flat_map(|tally| &tally.waits) {
        waits.saturating_record_n(nanos, count);
    }
    let cycles = Vec::from_iter(tallies.iter().map(|tally| tally.cycles));
    Ok(Outcome {
        rate: cycles.iter().sum::<u64>() as f64 / options.length.as_secs_f64(),
        p50: waits.value_at_quantile(0.5) as f64 / 1e9,
        p99: waits.value_at_quantile(0.99) as f64 / 1e9,
        unfinished: tallies.iter().filter(|tally| tally.unfinished).count() as f64,
        fairness: jain(&cycles),
    })
}

/// One process's part in a round.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    store: String,
    contender: String,
    setup: Setup,
    flavor: Flavor,
    process: u32,
    prefix: String,
    seats: PathBuf,
    length: Duration,
}

impl Part {
    pub(crate) fn play(&self) -> Result<Vec<Tally>> {
        let workload = self.setup.workload;
        let seats = referee::seats(&self.seats, workload.locks as usize)?;
        let kinds = KINDS.iter().filter(|kind| kind.name == self.store);
        let mut contenders = kinds.flat_map(|kind| kind.contenders());
        let contender = contenders.find(|c| c.name == self.contender).context("no such contender")?;
        let runtime = self.flavor.build()?;
        let lockers = runtime.block_on((contender.connect)(&self.setup))?;

        worker::to_parent(&())?;
        // An `Instant` cannot be sent to another process, so the wall clock carries it.
        let warm: SystemTime = worker::from_parent()?;
        let start = Instant::now() + warm.duration_since(SystemTime::now()).unwrap_or_default();
        let window = start..start + self.length;
        let width = if workload.names == Names::Long { LONG_NAME } else { 0 };
        let name = |lock| format!("{:x>width$}", format!("{}/{lock}", self.prefix));
        let locks: Arc<[_]> = seats.iter().enumerate().map(|(lock, seat)| (name(lock), seat)).collect();
        let tasks = (self.process * workload.tasks..).zip(lockers).map(|(id, locker)| {
            let dealt = (id % workload.locks) as usize;
            let task = Task::new(id, &seats[dealt], workload.hold, window.clone());
            let mut rng = fastrand::Rng::with_seed(id.into());
            let pick = move || match workload.names {
                Names::Dealt | Names::Long => dealt,
                Names::Skewed => f64::from(workload.locks + 1).powf(rng.f64()) as usize - 1,
            };
            let task = runtime.spawn(task.run(locker, locks.clone(), pick));
            async { task.await? }
        });
        let limit = (window.end + PATIENCE).into();
        let tasks = runtime
            .block_on(async { tokio::time::timeout_at(limit, try_join_all(tasks)).await })
            .context("a task was still waiting long after the round's end")??;
        Ok(tasks.iter().map(Task::tally).collect())
    }
}
