//! Heavy loads: no lock may be lost, and the client and the store must return to their first size.

mod client;
mod refusal;
mod usage;

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use turnlock_testkit::wait;

pub(crate) use self::client::serve;
use self::client::{Client, Order};
use self::usage::Usage;
use crate::checker;
use crate::client::{Habit, Job, Subject};
use crate::resource::Resource;
use crate::stores::{self, Kind, Store};

pub(crate) const HEADINGS: &[&str] = &[
    "Held",
    "Waiters",
    "Labelled waiters",
    "Names",
    "Most heap",
    "Heap left",
    "Connections: first, most, last",
    "Records: first, most, last",
    "Processes",
    "Refusal",
];

/// What caches of bounded size may keep.
const HEAP_SLACK: usize = 8 << 20;

/// A link opens some connections only on need, and each has its tasks.
const TASK_SLACK: usize = 4;

/// The caller's runtime has a link to each voter, and the keeper another. A third may be on its way out.
const MOST_LINKS: usize = 3;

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

/// Returns the cells under [`HEADINGS`], unless a check failed.
pub(crate) fn run(kind: Kind, options: &Options) -> Result<Vec<String>> {
    let store = kind.start()?;
    let crowd = || timed(|| many_processes(&*store, options)).context("with many processes");
    if options.processes {
        let cell = |&heading| if heading == "Processes" { crowd() } else { Ok("not run".into()) };
        return HEADINGS.iter().map(cell).collect();
    }
    let mut cells = one_client(kind, &*store, options)?;
    cells.push(crowd()?);
    eprintln!("{kind}: Refusal");
    let refusal = stores::block_on(refusal::of_a_full_queue(&store.url())).context("with a full queue")?;
    cells.push(format!("{} ms", refusal.as_millis()));
    Ok(cells)
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<String> {
    let start = Instant::now();
    work().map(|()| format!("{:.1} s", start.elapsed().as_secs_f64()))
}

/// What a client and its store take up.
#[derive(Clone, Copy, Debug)]
struct Footprint {
    client: Usage,
    records: usize,
}

impl Footprint {
    fn take(client: &mut Client, store: &dyn Store) -> Result<Self> {
        Ok(Self { client: client.ask(Order::Look)?, records: store.records()? })
    }
}

/// Returns the time of each load, and the sizes.
fn one_client(kind: Kind, store: &dyn Store, options: &Options) -> Result<Vec<String>> {
    let mut client = Client::start(&store.url(), options.lease)?;
    client.ask(Order::Touch)?;
    let first = Footprint::take(&mut client, store)?;
    let [held, waiters, names] = [100_000, 10_000, 1_000_000].map(|full| options.size(full));
    let loads = [
        &[Order::Hold(held), Order::Release][..],
        &[Order::Queue { count: waiters, labelled: false }],
        &[Order::Queue { count: waiters, labelled: true }],
        &[Order::PassThrough(names)],
    ];
    let (mut cells, mut most_records) = (Vec::new(), 0);
    for (heading, orders) in HEADINGS.iter().zip(loads) {
        eprintln!("{kind}: {heading}");
        let load = || {
            orders.iter().try_for_each(|&order| {
                client.ask(order)?;
                most_records = store.records()?.max(most_records);
                Ok(())
            })
        };
        cells.push(timed(load).context(*heading)?);
    }
    let last = shrink(&mut client, store, first)?;
    let connections = [first.client.connections, last.client.most_connections, last.client.connections];
    let bound = MOST_LINKS * store.connections();
    ensure!(connections[1] <= bound, "it had {} connections at once, over {bound}", connections[1]);
    ensure!(
        connections[0] > 0 && most_records >= held,
        "the counts miss something: {first:?}, {most_records}"
    );
    client.ask(Order::Close)?;
    wait::until("a closed client has no connection", || Ok(client.ask(Order::Look)?.connections == 0))?;

    let heaps = [last.client.most_heap, last.client.heap].map(|heap| heap.saturating_sub(first.client.heap));
    cells.extend(heaps.map(|bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))));
    let counts = [connections, [first.records, most_records, last.records]];
    cells.extend(counts.map(|counts| counts.map(|count| count.to_string()).join(", ")));
    Ok(cells)
}

/// Waits until all is back to its `first` size. A large store takes a while to sweep, so only a stall fails.
fn shrink(client: &mut Client, store: &dyn Store, first: Footprint) -> Result<Footprint> {
    let (mut least, mut progress) = (usize::MAX, Instant::now());
    loop {
        // A store sweeps as it is used.
        client.ask(Order::Touch)?;
        sleep(Duration::from_millis(500));
        let now = Footprint::take(client, store)?;
        if now.client.heap <= first.client.heap + HEAP_SLACK
            && now.client.tasks <= first.client.tasks + TASK_SLACK
            && now.client.connections <= store.connections()
            && now.records <= first.records
        {
            return Ok(now);
        } else if now.records < least {
            (least, progress) = (now.records, Instant::now());
        }
        ensure!(progress.elapsed() < wait::PATIENCE, "it began at {first:?}, and stays at {now:?}");
    }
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
