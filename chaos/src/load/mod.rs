//! Heavy loads: no lock may be lost, and the client and the store must return to their first size.

use std::alloc::System;
use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use tokio::task::block_in_place;
use tokio::time::sleep;
use turnlock::{Builder, Guard, Locks};
use turnlock_testkit::wait;

use crate::checker;
use crate::client::{Habit, Job, Subject};
use crate::resource::Resource;
use crate::stores::{self, Kind, Store};

#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

pub(crate) const HEADINGS: &[&str] =
    &["Held", "Waiters", "Labelled waiters", "Names", "Processes", "Most heap", "Heap left", "Most files"];

/// What caches of bounded size may keep.
const HEAP_SLACK: usize = 8 << 20;

/// How many requests a client has under way at once.
const AT_ONCE: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A fiftieth of each size, and a short lease
    #[arg(long)]
    quick: bool,
    /// The lease and the grace; a slow store needs a long one to renew 100,000 locks
    #[arg(long, default_value = "10s", default_value_if("quick", "true", "3s"), value_parser = humantime::parse_duration)]
    lease: Duration,
    /// Only the load of many processes
    #[arg(long)]
    processes: bool,
}

impl Options {
    fn size(&self, full: usize) -> usize {
        if self.quick { full / 50 } else { full }
    }
}

/// What a client and its store take up.
#[derive(Clone, Copy, Debug)]
struct Footprint {
    heap: usize,
    tasks: usize,
    records: Option<usize>,
}

impl Footprint {
    fn take(store: &dyn Store) -> Result<Self> {
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        Ok(Self { heap: HEAP.allocated(), tasks, records: block_in_place(|| store.records())? })
    }
}

/// Returns the cells under [`HEADINGS`], unless a check failed.
pub(crate) fn run(kind: Kind, options: &Options) -> Result<Vec<String>> {
    let store = kind.start()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let files = open_files();
    let (mut cells, [most_heap, heap_left, most_files]) =
        runtime.block_on(one_client(kind, &*store, options))?;
    drop(runtime);
    let start = Instant::now();
    many_processes(&*store, options).context("with many processes")?;
    cells.push(format!("{:.1} s", start.elapsed().as_secs_f64()));
    cells.extend([most_heap, heap_left].map(|bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))));
    cells.push(most_files.saturating_sub(files).to_string());
    Ok(cells)
}

/// Returns the time of each load, and the most heap, the heap left and the most open files.
async fn one_client(kind: Kind, store: &dyn Store, options: &Options) -> Result<(Vec<String>, [usize; 3])> {
    let builder = stores::voters(&store.url())?.into_iter().fold(Locks::builder(), Builder::voter);
    let locks = builder.set("chaos").grace(options.lease).connect().await?;
    locks.lock("first").await?.release().await?;
    let (first, mut times, mut most) = (Footprint::take(store)?, Vec::new(), [0; 2]);
    for (number, heading) in HEADINGS.iter().enumerate().take(4) {
        if options.processes {
            times.push("not run".into());
            continue;
        }
        eprintln!("{kind}: {heading}");
        let start = Instant::now();
        let load = async {
            match number {
                0 => hold(&locks, options.size(100_000)).await,
                1 | 2 => queue(&locks, options.size(10_000), number == 2).await,
                _ => pass_through(&locks, options.size(1_000_000)).await,
            }
        };
        let watch = async {
            loop {
                most = [most[0].max(HEAP.allocated()), most[1].max(open_files())];
                sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! { outcome = load => outcome.context(*heading)?, () = watch => {} }
        times.push(format!("{:.1} s", start.elapsed().as_secs_f64()));
    }
    let last = shrink(&locks, store, first).await?;
    locks.close().await;
    let [most_heap, heap_left] = [most[0], last.heap].map(|heap| heap.saturating_sub(first.heap));
    Ok((times, [most_heap, heap_left, most[1]]))
}

/// Waits until all is back to its `first` size. A large store takes a while to sweep, so only a stall fails.
async fn shrink(locks: &Locks, store: &dyn Store, first: Footprint) -> Result<Footprint> {
    let (mut least, mut progress) = (Some(usize::MAX), Instant::now());
    loop {
        // A store sweeps as it is used.
        locks.lock("first").await?.release().await?;
        sleep(Duration::from_millis(500)).await;
        let now = Footprint::take(store)?;
        if now.heap <= first.heap + HEAP_SLACK && now.tasks <= first.tasks + 4 && now.records <= first.records
        {
            return Ok(now);
        } else if now.records < least {
            (least, progress) = (now.records, Instant::now());
        }
        ensure!(progress.elapsed() < wait::PATIENCE, "it began at {first:?}, and stays at {now:?}");
    }
}

fn open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count)
}

/// Holds `count` locks for longer than a lease.
async fn hold(locks: &Locks, count: usize) -> Result<()> {
    let requests = stream::iter(0..count).map(|number| locks.lock(format!("held/{number}")).into_future());
    let guards: Vec<Guard> = requests.buffer_unordered(AT_ONCE).try_collect().await?;
    sleep(locks.lease() * 5 / 4).await;
    let lost = guards.iter().filter(|guard| !guard.is_held()).count();
    ensure!(lost == 0, "{lost} of {count} locks were lost");
    Ok(stream::iter(guards).map(Guard::release).buffer_unordered(AT_ONCE).try_collect().await?)
}

/// Has `count` tasks wait behind a long hold, and then each take the lock once.
async fn queue(locks: &Locks, count: usize, labelled: bool) -> Result<()> {
    let (first, last_token) = (locks.lock("queue").await?, AtomicU64::new(0));
    let waiter = async |number: usize| {
        let request = locks.lock("queue");
        let guard = if labelled { request.label(number.to_string()).await? } else { request.await? };
        ensure!(last_token.swap(guard.token().get(), Relaxed) < guard.token().get(), "a token did not rise");
        Ok(())
    };
    let holder = async {
        sleep(locks.lease() / 2).await;
        ensure!(last_token.load(Relaxed) == 0, "a waiter entered beside the holder");
        Ok(first.release().await?)
    };
    tokio::try_join!(stream::iter(0..count).map(waiter).buffer_unordered(count).try_collect::<()>(), holder)
        .map(drop)
}

/// Takes and releases `count` different names.
async fn pass_through(locks: &Locks, count: usize) -> Result<()> {
    let cycle = async |number| locks.lock(format!("brief/{number}")).await?.release().await;
    Ok(stream::iter(0..count).map(cycle).buffer_unordered(AT_ONCE).try_collect().await?)
}

/// Has each of many processes take one lock three times.
fn many_processes(store: &dyn Store, options: &Options) -> Result<()> {
    let (count, resource) = (options.size(200), Resource::start()?);
    let job = |client| Job {
        client,
        subject: Subject::Turnlock,
        url: store.url(),
        tcp_servers: Vec::new(),
        lease: options.lease,
        resource: resource.path(),
        tasks: vec![("crowd".into(), Habit::Brisk)],
        seed: client as u64,
    };
    let clients = (0..count).map(|client| job(client).start()).collect::<Result<Vec<_>>>()?;
    for _ in 0..3 {
        let (mut served, mut seen) = (HashSet::new(), resource.ledger().visits.len());
        wait::until("every process is served", || {
            let visits = &resource.ledger().visits;
            served.extend(
                visits[std::mem::replace(&mut seen, visits.len())..].iter().map(|visit| visit.client),
            );
            Ok(served.len() == count)
        })?;
    }
    drop(clients);
    let ledger = resource.ledger();
    ensure!(ledger.fenced == 0, "{} locks were lost", ledger.fenced);
    checker::safety(&ledger)
}
