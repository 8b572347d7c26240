//! Criterion benchmarks, in one process. Each run is compared with the one before.

use std::time::{Duration, Instant};

use anyhow::Result;
use criterion::{Criterion, SamplingMode, Throughput};
use futures_util::future::try_join_all;
use turnlock::Locks;

use crate::options::Options;
use crate::stores::Store;
use crate::workloads::Flavor;

const CLIENTS: usize = 4;
const TASKS: usize = 4 * CLIENTS;

pub(crate) fn run(options: &Options, stores: &[Store]) -> Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(options.length)
        .measurement_time(options.length * options.rounds.into())
        .sample_size(options.size(100));
    let runtime = Flavor::Current.build()?;
    let memory = options.store.is_empty().then_some(("memory", "memory://"));
    let stores = stores.iter().map(|store| (store.kind.name, store.url.as_str()));
    for (name, url) in memory.into_iter().chain(stores) {
        let clients = runtime.block_on(try_join_all((0..CLIENTS).map(|_| turnlock::connect(url))))?;
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        group.bench_function("acquire", |bencher| {
            bencher.iter_custom(|n| runtime.block_on(acquire(&clients[0], n)).expect("acquire"));
        });
        group.throughput(Throughput::Elements(TASKS as u64));
        group.bench_function("contention", |bencher| {
            bencher.iter_custom(|n| runtime.block_on(contend(&clients, n)).expect("contend"));
        });
        group.finish();
    }
    Ok(())
}

/// The time that `cycles` uncontended acquisitions take, without their releases.
async fn acquire(locks: &Locks, cycles: u64) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for _ in 0..cycles {
        let start = Instant::now();
        let guard = locks.lock("free").await?;
        total += start.elapsed();
        guard.release().await?;
    }
    Ok(total)
}

/// The time until every task has had one lock `cycles` times.
async fn contend(clients: &[Locks], cycles: u64) -> Result<Duration> {
    let start = Instant::now();
    let tasks = clients.iter().cycle().take(TASKS).cloned().map(|locks| {
        tokio::spawn(async move {
            for _ in 0..cycles {
                drop(locks.lock("hot").await?);
            }
            anyhow::Ok(())
        })
    });
    try_join_all(tasks).await?.into_iter().collect::<Result<()>>()?;
    Ok(start.elapsed())
}
