//! Real servers to try Turnlock against by hand.

use std::fs::{File, TryLockError};
use std::io::{Write, read_to_string};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use turnlock_testkit::process::{Process, ScratchDir};
use turnlock_testkit::servers::{
    MySqlServer, PeerCluster, PgBouncer, PostgresServer, RedisCluster, RedisServer, SentinelGroup,
};
use turnlock_testkit::wait;

use crate::command::{build_dir, cargo, run};
use crate::install;

const REDLOCK_VOTERS: usize = 5;

struct Cluster {
    sqlite: ScratchDir,
    redis: RedisServer,
    redlock: Vec<RedisServer>,
    sentinels: SentinelGroup,
    shards: RedisCluster,
    pgbouncer: PgBouncer,
    standby: PostgresServer,
    postgres: PostgresServer,
    mariadb: MySqlServer,
    peers: PeerCluster,
}

impl Cluster {
    fn start(turnlock: &Path) -> Result<Self> {
        let postgres = PostgresServer::start()?;
        Ok(Self {
            sqlite: ScratchDir::new()?,
            redis: RedisServer::start()?,
            redlock: (0..REDLOCK_VOTERS).map(|_| RedisServer::start()).collect::<Result<_>>()?,
            sentinels: SentinelGroup::start()?,
            shards: RedisCluster::start(3, 1)?,
            pgbouncer: PgBouncer::start(&postgres)?,
            standby: postgres.standby()?,
            postgres,
            mariadb: MySqlServer::start()?,
            peers: PeerCluster::start(turnlock, "tcp")?,
        })
    }

    fn urls(&self) -> Vec<(&'static str, String)> {
        let voters: Vec<_> = self.redlock.iter().map(|it| it.address().to_string()).collect();
        vec![
            ("SQLite", format!("sqlite://{}", self.sqlite.path().join("locks.db").display())),
            ("Redis", self.redis.url()),
            ("Redlock", format!("redlock://{}", voters.join(","))),
            ("Redis Sentinel", self.sentinels.url()),
            ("Redis Cluster", self.shards.url()),
            ("PostgreSQL", self.postgres.url()),
            ("PostgreSQL through PgBouncer", self.pgbouncer.url()),
            ("MariaDB", self.mariadb.url()),
            ("Peers", self.peers.url()),
        ]
    }
}

/// Runs the servers until Ctrl-C or [`down`].
pub(crate) fn up() -> Result<()> {
    install::require(install::SERVERS)?;
    let mut pid_file = pid_file()?;
    if !try_lock(&pid_file)? {
        bail!("a cluster is already running from this checkout; `cargo xtask cluster down` stops it");
    }
    pid_file.set_len(0)?;
    write!(pid_file, "{}", std::process::id())?;
    run(&mut cargo(&["build", "--package", "turnlock-cli"]))?;

    let (stop, stopped) = mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(()))?;
    let turnlock = build_dir()?.join("turnlock");
    let cluster = Cluster::start(&turnlock)?;
    let urls = cluster.urls();

    eprintln!("Waiting for the first locks: a new server grants none for 10 s.");
    let mut probes = Vec::new();
    for (store, url) in &urls {
        let args = ["run", "--url", url, "-w", "30", "xtask/ready", "true"];
        probes.push((store, Process::spawn(Command::new(&turnlock).args(args))?));
    }
    for (store, mut probe) in probes {
        while probe.status()?.is_none() {
            if stopped.recv_timeout(Duration::from_millis(50)).is_ok() {
                return Ok(());
            }
        }
        let granted = probe.status()?.is_some_and(|status| status.success());
        ensure!(granted, "{store} granted no lock");
    }

    for (store, url) in &urls {
        println!("export TURNLOCK_URL='{url}'  # {store}");
    }
    println!("# PostgreSQL's standby, which is read-only: {}", cluster.standby.url());
    eprintln!("\nPaste one into another shell, then try: {} run demo date", turnlock.display());
    eprintln!("Ctrl-C or `cargo xtask cluster down` stops the servers.");
    Ok(stopped.recv()?)
}

/// Stops a running [`up`], and returns once its servers are gone.
pub(crate) fn down() -> Result<()> {
    let pid_file = pid_file()?;
    if try_lock(&pid_file)? {
        eprintln!("No cluster is running from this checkout.");
        return Ok(());
    }
    let pid = read_to_string(&pid_file)?.parse().ok().and_then(Pid::from_raw);
    kill_process(pid.context("the cluster is just starting; try again")?, Signal::TERM)?;
    wait::until("the cluster has stopped", || try_lock(&pid_file))
}

/// Locked while a cluster runs, so a process id left in it by a dead one is never signalled.
fn pid_file() -> Result<File> {
    let path = build_dir()?.join("xtask-cluster.pid");
    Ok(File::options().read(true).write(true).create(true).truncate(false).open(path)?)
}

fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
