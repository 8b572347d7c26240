//! The multi-process workloads, and the two tables that are made from them.

mod referee;
mod round;
mod task;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};

use crate::contender::{Contender, TURNLOCK};
use crate::options::{Options, selects};
use crate::stats::{interleave, median, median_ratio};
use crate::stores::Store;
use crate::table::{Bound, Cell, Table};
use round::Outcome;
pub(crate) use {round::Part, task::Task};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Workload {
    processes: u32,
    /// In each process.
    pub tasks: u32,
    locks: u32,
    names: Names,
    hold: Duration,
    pub style: Style,
}

/// Which of the locks a task takes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Names {
    /// Always the same: the tasks of all the processes are dealt out to the locks in turn.
    Dealt,
    /// The same, with long names.
    Long,
    /// A random one each time, the nth about 1/n as often as the first.
    Skewed,
}

/// How Turnlock is called. The rivals have one way only, and await their releases.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Style {
    Dropped,
    Awaited,
    /// A label for each task keeps them from sharing a claim, so that the voters queue them all.
    Labelled,
    /// Three cycles in four take the lock shared.
    Mixed,
}

impl Workload {
    const fn new(processes: u32, tasks: u32, locks: u32) -> Self {
        Self { processes, tasks, locks, names: Names::Dealt, hold: Duration::ZERO, style: Style::Dropped }
    }

    const fn style(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn is_contended(self) -> bool {
        self.processes * self.tasks > self.locks
    }
}

const SOLO: Workload = Workload::new(1, 1, 1);
const HOT: Workload = Workload::new(4, 4, 1);
const MANY: Workload = Workload::new(4, 64, 256);
const HOT_THIN: Workload = Workload::new(4, 1, 1);

pub(crate) const WORKLOADS: [(&str, Workload); 10] = [
    ("solo", SOLO),
    ("solo-awaited", SOLO.style(Style::Awaited)),
    ("hot", HOT),
    ("hot-wide", Workload::new(4, 32, 1)),
    ("hot-thin", HOT_THIN),
    ("hot-hold", Workload { hold: Duration::from_millis(1), ..HOT }),
    ("many", MANY),
    ("long-names", Workload { names: Names::Long, ..MANY }),
    ("skewed", Workload { names: Names::Skewed, ..Workload::new(4, 16, 256) }),
    ("mixed", HOT.style(Style::Mixed)),
];

const TENFOLD: [(&str, [Workload; 2]); 4] = [
    ("waiters: 16, 160", [HOT, Workload::new(4, 40, 1)]),
    (
        "waiters with their own claims: 16, 160",
        [HOT.style(Style::Labelled), Workload::new(4, 40, 1).style(Style::Labelled)],
    ),
    ("names: 16, 160", [Workload::new(4, 16, 16), Workload::new(4, 160, 160)]),
    ("processes: 4, 40", [HOT_THIN, Workload::new(40, 1, 1)]),
];

/// A kind of tokio runtime.
#[derive(Clone, Copy, Serialize, Deserialize, clap::ValueEnum)]
pub(crate) enum Flavor {
    #[value(alias = "current-thread")]
    Current,
    #[value(alias = "multi-thread")]
    Multi,
}

impl Flavor {
    pub(crate) fn build(self) -> Result<Runtime> {
        let mut builder = match self {
            Self::Current => Builder::new_current_thread(),
            Self::Multi => Builder::new_multi_thread(),
        };
        Ok(builder.enable_all().build()?)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Multi => "multi",
        }
    }
}

/// A figure that a target compares between Turnlock and a rival.
#[derive(Clone, Copy)]
pub(crate) enum Metric {
    Rate,
    P50,
    P99,
}

/// Runs every workload for Turnlock and its rivals.
pub(crate) fn compare(options: &Options, stores: &[Store]) -> Result<Table> {
    let mut table = Table::new(
        "Workloads",
        &[
            "store",
            "workload",
            "runtime",
            "contender",
            "cycles/s",
            "spread %",
            "p50 wait",
            "p99 wait",
            "unfinished",
            "fairness",
            "turnlock ÷ this",
            "targets",
        ],
    );
    let mut any = false;
    for store in stores {
        let mut contenders = Vec::from_iter(store.kind.contenders());
        contenders.retain(|contender| selects(&options.contender, contender.name));
        any |= !contenders.is_empty();
        for (name, workload) in WORKLOADS.into_iter().filter(|w| selects(&options.workload, w.0)) {
            for &flavor in &options.runtime {
                eprintln!("  {} {name} {}", store.kind.name, flavor.name());
                let results = interleave(options.rounds, &contenders, |contender| {
                    round::run(options, store, contender, workload, flavor)
                        .with_context(|| format!("{} failed in {name}", contender.name))
                })?;
                let ours = contenders.iter().position(|c| c.name == TURNLOCK.name);
                let ours = ours.map(|index| results[index].as_slice());
                for (contender, rounds) in contenders.iter().zip(&results) {
                    let labels = [store.kind.name, name, flavor.name(), contender.name];
                    let verdict = judge(contender, (name, workload), ours, rounds);
                    table.row(&labels, figures(rounds).into_iter().chain(verdict));
                }
            }
        }
    }
    ensure!(any, "none of these contenders runs on these stores");
    Ok(table)
}

fn figures(rounds: &[Outcome]) -> [Cell; 6] {
    let middle = |figure: fn(&Outcome) -> f64| median(rounds.iter().map(figure));
    let rates = || rounds.iter().map(|round| round.rate);
    let range = rates().fold(0.0, f64::max) - rates().fold(f64::INFINITY, f64::min);
    [
        Cell::number(median(rates()), 0),
        Cell::number(100.0 * range / median(rates()), 0),
        Cell::seconds(middle(|round| round.p50)),
        Cell::seconds(middle(|round| round.p99)),
        Cell::number(middle(|round| round.unfinished), 0),
        Cell::number(middle(|round| round.fairness), 3),
    ]
}

/// The ratio and the targets of one contender's row.
fn judge(
    contender: &Contender,
    (name, workload): (&str, Workload),
    ours: Option<&[Outcome]>,
    theirs: &[Outcome],
) -> [Cell; 2] {
    let Some(ours) = ours else {
        return [Cell::default(), Cell::targets([])];
    };
    if contender.name == TURNLOCK.name {
        let fairness = median(ours.iter().map(|round| round.fairness));
        let target = ("fairness", fairness, Bound::AtLeast(0.99));
        return [Cell::default(), Cell::targets(workload.is_contended().then_some(target))];
    }
    let ratio = |figure: fn(&Outcome) -> f64| median_ratio(ours, theirs, figure);
    let rate = ratio(|round| round.rate);
    let targets = contender.targets.iter().filter(|target| target.0 == name);
    let targets = targets.map(|&(_, metric, bound)| match metric {
        Metric::Rate => ("rate ratio", rate, bound),
        Metric::P50 => ("p50 ratio", ratio(|round| round.p50), bound),
        Metric::P99 => ("p99 ratio", ratio(|round| round.p99), bound),
    });
    [Cell::ratio(rate), Cell::targets(targets)]
}

/// Compares Turnlock's time per hand-off at one size and at ten times that.
pub(crate) fn hand_off(options: &Options, stores: &[Store]) -> Table {
    let mut table = Table::new(
        "Cost of a hand-off",
        &["store", "what grows", "runtime", "small", "10×", "growth", "targets"],
    );
    for store in stores {
        for (what, sizes) in TENFOLD {
            for &flavor in &options.runtime {
                let labels = [store.kind.name, what, flavor.name()];
                eprintln!("  {}", labels.join(" "));
                let costs = interleave(options.rounds, &sizes, |&workload| {
                    let rate = round::run(options, store, &TURNLOCK, workload, flavor)?.rate;
                    ensure!(rate > 0.0, "no lock was handed over in a whole round; try a longer --length");
                    Ok(rate.recip())
                });
                table.attempt(&labels, costs.map(|costs| Cell::growth(&costs[0], &costs[1], Some(2.0))));
            }
        }
    }
    table
}
