//! Finds and installs the programs that the tests run.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::run;

struct Need {
    program: &'static str,
    package: &'static str,
    /// The system service that Debian starts on installing the package.
    service: Option<&'static str>,
}

const NEEDS: &[Need] = &[
    Need { program: "redis-server", package: "redis-server", service: Some("redis-server") },
    Need { program: "faketime", package: "faketime", service: None },
    Need { program: "flock", package: "util-linux", service: None },
];

fn is_installed(program: &str) -> bool {
    which::which(program).is_ok()
}

fn missing() -> Vec<&'static Need> {
    NEEDS.iter().filter(|need| !is_installed(need.program)).collect()
}

/// Fails, naming what to install, unless every program is there.
pub(crate) fn require_programs() -> Result<()> {
    let programs: Vec<_> = missing().iter().map(|need| need.program).collect();
    let fix = if is_installed("apt-get") {
        "run `cargo xtask test --install`"
    } else {
        "install them with this system's package manager"
    };
    ensure!(programs.is_empty(), "the tests need these on PATH: {}; {fix}", programs.join(", "));
    Ok(())
}

/// Installs what is missing, if this system has Debian's packages.
pub(crate) fn missing_programs() -> Result<()> {
    let missing = missing();
    if missing.is_empty() || !is_installed("apt-get") {
        return Ok(());
    }
    run(as_root("apt-get").arg("update"))?;
    for need in missing {
        run(as_root("apt-get").args(["install", "--yes", "--no-install-recommends", need.package]))?;
        // The tests start servers of their own. Nobody asked for one that runs at every boot.
        if let Some(service) = need.service {
            run(as_root("service").args([service, "stop"]))?;
            run(as_root("update-rc.d").args([service, "disable"]))?;
        }
    }
    Ok(())
}

fn as_root(program: &str) -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    if !is_root {
        command.arg("env");
    }
    command.args(["DEBIAN_FRONTEND=noninteractive", program]);
    command
}
