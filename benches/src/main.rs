//! Turnlock's benchmarks, run as `cargo xtask bench`. `docs/benchmarks.md` gives the method.

mod chart;
mod command;
mod contender;
mod criterion;
mod endurance;
mod features;
mod footprint;
mod job;
mod options;
mod stats;
mod stores;
mod table;
mod workloads;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;

use options::{Options, Section};

fn main() -> Result<()> {
    let options = Options::parse();
    if options.worker {
        return job::serve();
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build: its figures say nothing about speed.");
    }
    let mut failures = 0;
    for section in options.sections()? {
        let start = Instant::now();
        eprintln!("{section:?}: starting the stores, and waiting out their grace");
        // Fresh stores, so that no section pays for what another left behind.
        let stores = stores::start(&options)?;
        let table = match section {
            Section::Workloads => workloads::compare(&options, &stores)?,
            Section::HandOff => workloads::hand_off(&options, &stores),
            Section::Features => features::time(&options, &stores),
            Section::Command => command::compare(&options, &stores)?,
            Section::Held => footprint::held(&options, &stores),
            Section::Idle => footprint::idle(&options, &stores),
            Section::Endurance => endurance::run(&options, &stores),
            Section::Criterion => {
                criterion::run(&options, &stores)?;
                continue;
            }
        };
        table.print(options.json)?;
        if let (Section::Workloads, Some(path)) = (section, &options.chart) {
            chart::draw(&table, path)?;
        }
        failures += table.failures();
        eprintln!("{section:?}: took {:.0?}", start.elapsed());
    }
    ensure!(failures == 0, "{failures} measurements failed");
    Ok(())
}
