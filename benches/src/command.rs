//! `turnlock run NAME true` beside flock(1).

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use turnlock_testkit::process::ScratchDir;

use crate::options::Options;
use crate::stats::{interleave, sample, timed};
use crate::stores::Store;
use crate::table::{Cell, Table};

/// `turnlock ARGS` on the store at `url`, from the build that this program is part of.
pub(crate) fn turnlock(url: &str, args: &[&str]) -> Result<Command> {
    let path = std::env::current_exe()?.with_file_name("turnlock");
    ensure!(path.exists(), "{} is missing; `cargo xtask bench` builds it", path.display());
    let mut command = Command::new(path);
    command.env("TURNLOCK_URL", url).args(args);
    Ok(command)
}

/// Runs `command`, which must succeed, and returns what it printed.
pub(crate) fn output(command: &mut Command) -> Result<Vec<u8>> {
    // cargo's library path would slow the start of every program.
    command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} ended with {}: {complaint}", output.status);
    Ok(output.stdout)
}

pub(crate) fn compare(options: &Options, stores: &[Store]) -> Result<Table> {
    let mut table = Table::new(
        "Running `true` under a lock",
        &["store", "flock", "turnlock run", "turnlock ÷ flock", "targets"],
    );
    let dir = ScratchDir::new()?;
    for store in stores {
        let flock = || {
            let mut command = Command::new("flock");
            command.arg(dir.path().join("lock")).arg("true");
            Ok(command)
        };
        let ours = || turnlock(&store.url, &["run", "bench", "true"]);
        let commands: [&dyn Fn() -> Result<Command>; 2] = [&flock, &ours];
        let times = interleave(options.rounds, &commands, |command| {
            let mut command = command()?;
            sample(options.length, || timed(|| output(&mut command)))
        })?;
        table.row(&[store.kind.name], Cell::growth(&times[0], &times[1], store.kind.flock_target));
    }
    Ok(table)
}
