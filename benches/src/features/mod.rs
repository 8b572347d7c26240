//! Each feature through each API, at a small and a 100× size.

mod api;
mod crowd;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::contender::fresh_name;
use crate::options::{Options, selects};
use crate::stats::{interleave, sample, timed};
use crate::stores::Store;
use crate::table::{Cell, Table};
use api::{Api, Async, Blocking, Cli};
use crowd::Crowd;
pub(crate) use crowd::{release_each, take_each};

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Lock,
    Shared,
    Limited,
    LockAll,
    Cooldown,
    Watch,
    List,
    Revoke,
}

#[derive(Clone, Copy)]
pub(crate) struct Feature {
    pub name: &'static str,
    call: Call,
    small: usize,
    /// What the size counts.
    unit: &'static str,
}

const fn feature(name: &'static str, call: Call, small: usize, unit: &'static str) -> Feature {
    Feature { name, call, small, unit }
}

pub(crate) const FEATURES: [Feature; 8] = [
    feature("lock", Call::Lock, 1_000, "other locks"),
    feature("shared", Call::Shared, 10, "readers"),
    feature("limited", Call::Limited, 10, "permits"),
    feature("lock_all", Call::LockAll, 100, "names"),
    feature("cooldown", Call::Cooldown, 100, "cooling names"),
    feature("watch", Call::Watch, 10, "watchers"),
    feature("list", Call::List, 1_000, "locks"),
    feature("revoke", Call::Revoke, 10, "readers"),
];

const GROWTH: usize = 100;
const COOLDOWN: Duration = Duration::from_secs(30);

/// A feature at one size, on names of its own.
struct Scene {
    call: Call,
    name: String,
    size: usize,
}

impl Scene {
    fn nth(&self, n: usize) -> String {
        format!("{}/{n}", self.name)
    }

    /// The crowd leaves one permit free.
    fn limit(&self) -> u32 {
        self.size as u32 + 1
    }
}

/// What was timed in one round, and its seconds.
type Timings = Vec<(String, f64)>;

pub(crate) fn time(options: &Options, stores: &[Store]) -> Table {
    let mut table =
        Table::new("Features", &["store", "feature", "sizes", "timed", "small", "100×", "growth", "targets"]);
    for store in stores {
        for feature in FEATURES.iter().filter(|f| selects(&options.feature, f.name)) {
            let small = options.size(feature.small);
            let sizes = [small, small * GROWTH];
            let described = format!("{small}, {} {}", sizes[1], feature.unit);
            let labels = |timed| [store.kind.name, feature.name, &described, timed];
            eprintln!("  {} {}", store.kind.name, feature.name);
            let results = interleave(options.rounds, &sizes, |&size| {
                let scene = Scene { call: feature.call, name: fresh_name(), size };
                round(&store.url, &scene, options)
            });
            let Ok(results) = &results else {
                table.attempt(&[store.kind.name, feature.name], results.map(|_| []));
                continue;
            };
            for (row, (timed, _)) in results[0][0].iter().enumerate() {
                let times = |size: usize| Vec::from_iter(results[size].iter().map(|r| r[row].1));
                let cells = Cell::growth(&times(0), &times(1), Some(GROWTH as f64));
                table.row(&labels(timed), cells);
            }
        }
    }
    table
}

fn round(url: &str, scene: &Scene, options: &Options) -> Result<Timings> {
    let (mut crowd, length) = (Crowd::connect(url)?, options.length / 10);
    let mut timings = Timings::new();
    if scene.call != Call::LockAll {
        timings.push(("setting up".into(), timed(|| crowd.gather(scene))?.as_secs_f64()));
    }
    if scene.call == Call::List {
        let ((), stall) = with_holder(url, || {
            // As long as a large list may take, so that it meets as many of the crowd's renewals.
            thread::sleep(options.length);
            Ok(())
        })?;
        timings.push(("a holder's stall, no list".into(), stall));
    }
    let (asynchronous, blocking) = (Async::connect(url)?, Blocking::connect(url)?);
    let cli = Cli(url);
    let mut apis: Vec<(&str, &dyn Api)> = vec![("async", &asynchronous), ("blocking", &blocking)];
    if scene.call != Call::LockAll {
        apis.push(("CLI", &cli));
    }
    for (name, api) in apis {
        let call = || timed(|| api.call(scene));
        let seconds = match scene.call {
            Call::Watch => watch(api, &crowd, scene, length)?,
            Call::Revoke => sample(length, || {
                let time = call()?;
                crowd.disperse();
                crowd.gather(scene).map(|()| time)
            })?,
            Call::List => {
                let (seconds, stall) = with_holder(url, || sample(length, call))?;
                timings.push((format!("a holder's stall, {name}"), stall));
                seconds
            }
            _ => sample(length, call)?,
        };
        timings.push((name.into(), seconds));
    }
    ensure!(crowd.is_intact(), "a lock was lost meanwhile");
    Ok(timings)
}

/// The time from asking for a free lock until one more watcher has seen its holder.
fn watch(api: &dyn Api, crowd: &Crowd, scene: &Scene, length: Duration) -> Result<f64> {
    let mut counts = api.watch(&scene.name)?;
    let mut until = |holders| {
        let seen = counts.find(|count| !matches!(count, Ok(count) if *count != holders));
        seen.unwrap_or_else(|| Err(anyhow!("the watch ended")))
    };
    sample(length, || {
        until(0)?;
        let start = Instant::now();
        let _guard = crowd.lock(&scene.name)?;
        until(1).map(|_| start.elapsed())
    })
}

/// Does `work` while another client takes a lock about every millisecond.
/// Also returns the seconds of that client's slowest cycle.
fn with_holder<T>(url: &str, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let holder = Async::connect(url)?;
    let scene = Scene { call: Call::Lock, name: fresh_name(), size: 0 };
    let done = AtomicBool::new(false);
    let cycle = || {
        let mut slowest = Duration::ZERO;
        loop {
            slowest = slowest.max(timed(|| holder.call(&scene))?);
            if done.load(Relaxed) {
                return anyhow::Ok(slowest.as_secs_f64());
            }
            thread::sleep(Duration::from_millis(1));
        }
    };
    thread::scope(|scope| {
        let cycling = scope.spawn(cycle);
        let result = work();
        done.store(true, Relaxed);
        Ok((result?, cycling.join().expect("the holder panicked")?))
    })
}
