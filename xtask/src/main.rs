//! Development tasks, run as `cargo xtask TASK`.

mod cluster;
mod command;
mod install;
mod package;

use std::ffi::OsString;
use std::fs;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};

use command::{build_dir, built, cargo, run, workspace};

/// Turnlock's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test, doc test and example, and a short chaos run, against real servers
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
    /// Build each feature alone, make the packages, and use them and a git URL outside the checkout
    Package,
    /// Run the benchmarks in a release build; `bench --help` lists them
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run clients against real servers under faults; `chaos --help` has the options
    #[command(disable_help_flag = true)]
    Chaos {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Check that a heavy load loses no lock and leaves nothing behind; `load --help` has the options
    #[command(disable_help_flag = true)]
    Load {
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
        Task::Package => package::check(),
        Task::Bench { args } => run(released("turnlock-benches")?.args(args)),
        Task::Chaos { args } => run(released("turnlock-chaos")?.arg("chaos").args(args)),
        Task::Load { args } => run(released("turnlock-chaos")?.arg("load").args(args)),
    }
}

/// One of the workspace's programs, in a release build.
fn released(program: &str) -> Result<Command> {
    install::require(install::SERVERS)?;
    // Built together, the programs share one build of each dependency.
    run(&mut cargo(&["build", "--release", "--workspace", "--exclude", "xtask"]))?;
    Ok(built(&build_dir()?.with_file_name("release").join(program)))
}

fn test(install: bool) -> Result<()> {
    for needs in [install::SERVERS, install::TOOLS] {
        if install {
            install::install_missing(needs)?;
        }
        install::require(needs)?;
    }
    run(&mut cargo(&["test", "--workspace", "--all-features", "--no-fail-fast"]))?;
    // The tests' build has made these.
    for entry in fs::read_dir(workspace().join("crates/turnlock/examples"))? {
        run(&mut built(&build_dir()?.join("examples").join(entry?.file_name()).with_extension("")))?;
    }
    let chaos = build_dir()?.join("turnlock-chaos");
    run(built(&chaos).args(["chaos", "--minutes=0.3", "--seed=1"]))?;
    run(built(&chaos).args(["load", "--quick", "sqlite", "redis", "peers-tcp"]))
}
