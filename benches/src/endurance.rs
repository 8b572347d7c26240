//! Whether throughput lasts: a store that keeps dead rows or versions gets slower by the minute.

use std::cell::Cell as Count;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::contender::fresh_name;
use crate::options::Options;
use crate::stores::Store;
use crate::table::Bound::AtLeast;
use crate::table::{Cell, Table};
use crate::workloads::Flavor;

const TASKS: usize = 16;

pub(crate) fn run(options: &Options, stores: &[Store]) -> Table {
    let mut table = Table::new(
        "Cycles a second, in each fifth of a long run",
        &["store", "1", "2", "3", "4", "5", "targets"],
    );
    let fifth = Duration::from_secs(options.size(60) as u64);
    for store in stores {
        eprintln!("  {}", store.kind.name);
        let rates = Flavor::Current.build().and_then(|runtime| runtime.block_on(rates(&store.url, fifth)));
        let figures = rates.map(|rates| {
            let target = Cell::targets([("last ÷ first", rates[4] / rates[0], AtLeast(0.9))]);
            Vec::from_iter(rates.iter().map(|&rate| Cell::number(rate, 0)).chain([target]))
        });
        table.attempt(&[store.kind.name], figures);
    }
    table
}

/// Half of the tasks keep to one name each, and half never use a name twice.
async fn rates(url: &str, fifth: Duration) -> Result<[f64; 5]> {
    let (locks, cycles) = (turnlock::connect(url).await?, Count::new(0));
    let task = async |task: usize| -> Result<()> {
        let own = fresh_name();
        loop {
            drop(locks.lock(if task < TASKS / 2 { own.clone() } else { fresh_name() }).await?);
            cycles.set(cycles.get() + 1);
        }
    };
    let (mut rates, mut tasks) = ([0.0; 5], try_join_all((0..TASKS).map(task)));
    for rate in &mut rates {
        tokio::time::timeout(fifth, &mut tasks).await.ok().transpose()?;
        *rate = f64::from(cycles.take()) / fifth.as_secs_f64();
    }
    Ok(rates)
}
