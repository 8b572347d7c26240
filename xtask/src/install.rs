//! Finds and installs the programs that the tests run.

use std::process::Command;

use anyhow::{Result, ensure};
use turnlock_testkit::servers::find_program;

use crate::command::run;

pub(crate) struct Need {
    /// A program's name, or a file's whole path.
    program: &'static str,
    package: &'static str,
    /// The system service that Debian starts on installing the package.
    service: Option<&'static str>,
}

const fn tool(program: &'static str, package: &'static str) -> Need {
    Need { program, package, service: None }
}

const fn server(program: &'static str, package: &'static str, service: &'static str) -> Need {
    Need { program, package, service: Some(service) }
}

/// What `cargo xtask cluster` runs.
pub(crate) const SERVERS: &[Need] = &[
    server("redis-server", "redis-server", "redis-server"),
    server("initdb", "postgresql", "postgresql"),
    server("pgbouncer", "pgbouncer", "pgbouncer"),
    server("mariadbd", "mariadb-server", "mariadb"),
];

/// What the tests run besides.
pub(crate) const TOOLS: &[Need] = &[
    tool("faketime", "faketime"),
    tool("flock", "util-linux"),
    tool("openssl", "openssl"),
    tool("/usr/lib/python3/dist-packages/redis/lock.py", "python3-redis"),
    #[cfg(target_os = "linux")]
    tool("ip", "iproute2"),
    #[cfg(target_os = "linux")]
    tool("nft", "nftables"),
    #[cfg(target_os = "linux")]
    tool("nsenter", "util-linux"),
    #[cfg(target_os = "linux")]
    tool("unshare", "util-linux"),
];

fn is_installed(program: &str) -> bool {
    find_program(program).is_some()
}

fn missing(needs: &[Need]) -> Vec<&Need> {
    needs.iter().filter(|need| !is_installed(need.program)).collect()
}

/// Fails, naming what to install, unless every program is there.
pub(crate) fn require(needs: &[Need]) -> Result<()> {
    let programs: Vec<_> = missing(needs).iter().map(|need| need.program).collect();
    let fix = if is_installed("apt-get") {
        "run `cargo xtask test --install`"
    } else {
        "install them with this system's package manager"
    };
    ensure!(programs.is_empty(), "these programs are missing: {}; {fix}", programs.join(", "));
    Ok(())
}

/// Installs what is missing, if this system has Debian's packages.
pub(crate) fn install_missing(needs: &[Need]) -> Result<()> {
    let missing = missing(needs);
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
