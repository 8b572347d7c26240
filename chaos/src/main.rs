//! Evidence that anybody can rerun: `cargo xtask chaos` and `cargo xtask load`.
//! `docs/guarantees.md` gives the method.

mod checker;
mod client;
mod faults;
mod load;
mod resource;
mod run;
mod stores;
mod timeline;

use std::thread;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use stores::Kind;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run client processes against real servers under faults, and check their history
    Chaos {
        /// The backends, which run side by side [default: all]
        #[arg(ignore_case = true)]
        backends: Vec<Kind>,
        #[command(flatten)]
        options: run::Options,
    },
    /// Check that a heavy load loses no lock, and leaves nothing behind
    Load {
        /// The backends, one after another [default: all]
        #[arg(ignore_case = true)]
        backends: Vec<Kind>,
        #[command(flatten)]
        options: load::Options,
    },
    #[command(hide = true)]
    Client,
    #[command(hide = true)]
    LoadClient,
}

fn main() -> Result<()> {
    let or_all = |kinds: Vec<Kind>| if kinds.is_empty() { Kind::value_variants().to_vec() } else { kinds };
    match Task::parse() {
        Task::Client => client::serve(),
        Task::LoadClient => load::serve(),
        Task::Chaos { backends, options } => {
            let (kinds, options) = (or_all(backends), &options);
            eprintln!("The seed is {}.", options.seed);
            let rows = thread::scope(|scope| {
                let runs =
                    Vec::from_iter(kinds.iter().map(|&kind| scope.spawn(move || run::run(kind, options))));
                Vec::from_iter(runs.into_iter().map(|run| run.join().expect("a run panicked")))
            });
            report(run::HEADINGS, kinds.into_iter().zip(rows))
        }
        Task::Load { backends, options } => {
            report(load::HEADINGS, or_all(backends).into_iter().map(|kind| (kind, load::run(kind, &options))))
        }
    }
}

/// Prints a Markdown table of the backends, and fails unless all passed.
fn report(headings: &[&str], rows: impl Iterator<Item = (Kind, Result<Vec<String>>)>) -> Result<()> {
    println!("| Backend | {} |\n|---|{}", headings.join(" | "), "---|".repeat(headings.len()));
    let mut failures = Vec::new();
    for (kind, row) in rows {
        match row {
            Ok(cells) => println!("| `{kind}` | {} |", cells.join(" | ")),
            Err(error) => {
                println!("| `{kind}` | failed: {} |", format!("{error:#}").replace('\n', " "));
                failures.push(format!("{kind}: {error:#}"));
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
