//! Development tasks, run as `cargo xtask TASK`.

mod cluster;
mod command;
mod install;

use std::ffi::OsString;
use std::fs;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use command::{build_turnlock, cargo, run, workspace};

/// Turnlock's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test, doc test and example, against real servers
    Test {
        /// First install any server or tool that is missing, from Debian's packages
        #[arg(long)]
        install: bool,
    },
    /// Start servers on free loopback ports and print their URLs; Ctrl-C stops them
    Cluster {
        #[command(subcommand)]
        action: Option<ClusterAction>,
    },
    /// Run the benchmarks in a release build; `bench --help` lists them
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
}

#[derive(Subcommand)]
enum ClusterAction {
    /// Stop the cluster that was started from this checkout
    Down,
}

fn main() -> ExitCode {
    match perform(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> Result<()> {
    match task {
        Task::Test { install } => test(install),
        Task::Cluster { action: None } => cluster::up(),
        Task::Cluster { action: Some(ClusterAction::Down) } => cluster::down(),
        Task::Bench { args } => {
            run(build_turnlock().arg("--release"))?;
            run(cargo(&["run", "--release", "--package", "turnlock-benches", "--"]).args(args))
        }
    }
}

fn test(install: bool) -> Result<()> {
    for needs in [install::SERVERS, install::TOOLS] {
        if install {
            install::install_missing(needs)?;
        }
        install::require(needs)?;
    }
    run(&mut cargo(&["test", "--workspace", "--all-features", "--no-fail-fast"]))?;
    for entry in fs::read_dir(workspace().join("crates/turnlock/examples"))? {
        let path = entry?.path();
        run(cargo(&["run", "--all-features", "--example"]).args(path.file_stem()))?;
    }
    Ok(())
}
