//! `turnlock run NAME true` beside flock(1) and `etcdctl lock`.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use turnlock_testkit::process::ScratchDir;

use crate::options::Options;
use crate::stats::{interleave, sample, timed};
use crate::stores::{EtcdCluster, Store};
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
        &["store", "rival", "its time", "turnlock run", "turnlock ÷ rival", "targets"],
    );
    let (dir, etcd) = (ScratchDir::new()?, EtcdCluster::shared()?);
    let leader = etcd.leader()?;
    for store in stores {
        let mut commands = [
            turnlock(&store.url, &["run", "bench", "true"])?,
            Command::new("flock"),
            Command::new("etcdctl"),
        ];
        commands[1].arg(dir.path().join("lock")).arg("true");
        commands[2].args(["--endpoints", &leader, "lock", "bench", "true"]);
        let times = interleave(options.rounds, &[0, 1, 2], |&at| {
            sample(options.length, || timed(|| output(&mut commands[at])))
        })?;
        let target = store.kind.flock_target;
        table.row(&[store.kind.name, "flock"], Cell::growth(&times[1], &times[0], target));
        table.row(&[store.kind.name, "etcdctl"], Cell::growth(&times[2], &times[0], target.and(Some(0.2))));
    }
    Ok(table)
}
