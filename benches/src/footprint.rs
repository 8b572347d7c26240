//! What a client costs while it only holds locks: memory and CPU, in a process of its own.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use turnlock_testkit::worker::Worker;

use crate::contender::fresh_name;
use crate::features::{release_each, take_each};
use crate::job::Job;
use crate::options::Options;
use crate::stats::median;
use crate::stores::Store;
use crate::table::Bound::AtMost;
use crate::table::{Cell, Table};
use crate::workloads::Flavor;

#[derive(Serialize, Deserialize)]
pub(crate) struct Hold {
    url: String,
    locks: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Footprint {
    seconds_to_take: f64,
    bytes: f64,
    cpu_percent: f64,
    lost: usize,
}

impl Hold {
    pub(crate) fn measure(&self) -> Result<Footprint> {
        Flavor::Multi.build()?.block_on(async {
            let locks = turnlock::connect(&self.url).await?;
            let prefix = fresh_name();
            locks.lock(&prefix).await?.release().await?;
            let (empty, start) = (resident_bytes()?, Instant::now());
            let guards = take_each(self.locks, |n| locks.lock(format!("{prefix}/{n}"))).await?;
            let seconds_to_take = start.elapsed().as_secs_f64();

            // Longer than a lease, so that no lock is kept without a renewal.
            let (cpu, start) = (cpu_time()?, Instant::now());
            tokio::time::sleep(locks.lease() * 5 / 4).await;
            let footprint = Footprint {
                seconds_to_take,
                cpu_percent: 100.0 * (cpu_time()? - cpu).div_duration_f64(start.elapsed()),
                bytes: resident_bytes()? - empty,
                lost: guards.iter().filter(|guard| !guard.is_held()).count(),
            };
            // Claims left to expire would weigh on the next round.
            release_each(guards).await;
            Ok(footprint)
        })
    }
}

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

fn resident_bytes() -> Result<f64> {
    let statm = std::fs::read_to_string("/proc/self/statm").context("this needs Linux's /proc")?;
    let pages: f64 = statm.split(' ').nth(1).context("statm has no second field")?.parse()?;
    Ok(pages * rustix::param::page_size() as f64)
}

fn start(store: &Store, locks: usize) -> Result<Worker> {
    Job::Hold(Hold { url: store.url.clone(), locks }).start()
}

pub(crate) fn held(options: &Options, stores: &[Store]) -> Table {
    let mut table =
        Table::new("Many held locks", &["store", "locks", "time to take", "% of a core", "targets"]);
    let locks = options.size(100_000);
    for store in stores {
        eprintln!("  {}", store.kind.name);
        let rounds = (0..options.rounds).map(|_| start(store, locks)?.receive());
        let figures = rounds.collect::<Result<Vec<Footprint>>>().map(|rounds| {
            let middle = |figure: fn(&Footprint) -> f64| median(rounds.iter().map(figure));
            let lost: usize = rounds.iter().map(|round| round.lost).sum();
            [
                Cell::count(locks),
                Cell::seconds(middle(|round| round.seconds_to_take)),
                Cell::number(middle(|round| round.cpu_percent), 1),
                Cell::targets([
                    ("lost in all rounds", lost as f64, AtMost(0.0)),
                    ("KiB each", middle(|round| round.bytes) / (1024 * locks) as f64, AtMost(1.0)),
                ]),
            ]
        });
        table.attempt(&[store.kind.name], figures);
    }
    table
}

pub(crate) fn idle(options: &Options, stores: &[Store]) -> Table {
    let mut table = Table::new("An idle client", &["store", "locks held", "targets"]);
    for store in stores {
        eprintln!("  {}", store.kind.name);
        // Idle clients do not disturb each other, so all the rounds run at once.
        let rounds = |locks| Vec::from_iter((0..options.rounds).map(|_| start(store, locks)));
        for (locks, workers) in [0, 1].map(|locks| (locks, rounds(locks))) {
            let cpu = workers.into_iter().map(|w| Ok(w?.receive::<Footprint>()?.cpu_percent));
            let figures = cpu
                .collect::<Result<Vec<_>>>()
                .map(|cpu| [Cell::count(locks), Cell::targets([("% of a core", median(cpu), AtMost(0.1))])]);
            table.attempt(&[store.kind.name], figures);
        }
    }
    table
}
