use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::Server;
use super::back_up::{BACK_UP, RESTORE};
use super::program::{new_password, output, unprivileged};
use super::tls::make_certificates;
use crate::wait;

/// The socket is in a private folder. SCRAM is slow in a debug build, so only a user named for it has to.
const ACCESS: &str = "local all all trust
local replication all trust
host all scram 127.0.0.1/32 scram-sha-256
host all all 127.0.0.1/32 password
";

/// A PostgreSQL server of the caller's own. Dropping it leaves nothing behind.
///
/// It has a database `turnlock`, owned by an ordinary user of that name.
#[derive(Debug)]
pub struct PostgresServer {
    server: Server,
    config: Vec<String>,
    password: String,
}

impl PostgresServer {
    /// Starts a server with PostgreSQL's defaults, and returns once it answers.
    pub fn start() -> Result<Self> {
        Self::with_config(&[])
    }

    /// Starts a server with extra settings, such as `[("timezone", "Asia/Tokyo")]`.
    ///
    /// With `("ssl", "on")` it gets a certificate, which [`authority`](Self::authority) has signed.
    pub fn with_config(config: &[(&str, &str)]) -> Result<Self> {
        let settings = config.iter().map(|(key, value)| format!("--{key}={value}")).collect();
        let mut this = Self { server: Server::new()?, config: settings, password: new_password() };
        if config.contains(&("ssl", "on")) {
            make_certificates(this.dir())?;
            let files =
                [("cert", "cert.pem"), ("key", "key.pem")].map(|(key, file)| (key, this.dir().join(file)));
            this.config.extend(files.map(|(key, path)| format!("--ssl_{key}_file={}", path.display())));
        }
        let initdb = ["--pgdata=data", "--username=postgres", "--encoding=UTF8", "--locale=C", "--no-sync"];
        output(unprivileged("initdb", this.dir())?.args(initdb), "")?;
        fs::write(this.dir().join("data/pg_hba.conf"), ACCESS)?;
        this.restart()?;
        let user = format!("CREATE USER turnlock PASSWORD '{}';", this.password);
        psql(this.dir(), this.address(), "postgres", &(user + "CREATE DATABASE turnlock OWNER turnlock"))?;
        Ok(this)
    }

    /// Starts a read-only copy that follows this server by asynchronous streaming.
    pub fn standby(&self) -> Result<Self> {
        let mut standby =
            Self { server: Server::new()?, config: self.config.clone(), password: self.password.clone() };
        let mut copy = unprivileged("pg_basebackup", standby.dir())?;
        copy.args([
            "--pgdata=data",
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
            "--username=postgres",
        ]);
        output(copy.arg("--host").arg(self.dir()).arg(format!("--port={}", self.address().port())), "")?;
        standby.restart()?;
        Ok(standby)
    }

    /// Makes a standby take writes.
    pub fn promote(&self) -> Result<()> {
        self.sql("SELECT pg_promote(wait => false)")?;
        wait::until("it is promoted", || Ok(self.sql("SELECT pg_is_in_recovery()")? == "f"))
    }

    /// `127.0.0.1:PORT`, the same across restarts.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// `postgres://turnlock:PASSWORD@127.0.0.1:PORT/turnlock`.
    pub fn url(&self) -> String {
        self.url_at(self.address())
    }

    /// The same URL, by way of a proxy at `address`.
    pub fn url_at(&self, address: SocketAddr) -> String {
        format!("postgres://turnlock:{}@{address}/turnlock", self.password)
    }

    /// The password of the user `turnlock`.
    pub fn password(&self) -> &str {
        &self.password
    }

    /// The certificate to trust, for a server that has TLS on.
    pub fn authority(&self) -> PathBuf {
        self.dir().join("ca.pem")
    }

    /// Runs a script in the database `turnlock` as the superuser. Returns its rows, with tabs between columns.
    pub fn sql(&self, script: &str) -> Result<String> {
        psql(self.dir(), self.address(), "turnlock", script)
    }

    /// Stops the server with no checkpoint, so that its next start is that after a crash.
    pub fn kill(&mut self) {
        // Unlike KILL, this takes the other processes and the shared memory with it.
        self.server.stop(Signal::QUIT);
    }

    /// Crashes the server if it runs, and starts it again.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let (dir, address) = (self.dir().to_owned(), self.address());
        let mut command = unprivileged("postgres", &dir)?;
        command.args(["-D", "data", "-h", &address.ip().to_string(), "-p", &address.port().to_string()]);
        // Shared memory in files goes with the folder, however the server ends.
        command.arg("-k").arg(&dir).arg("--dynamic_shared_memory_type=mmap").args(&self.config);
        self.server.launch(&mut command, || psql(&dir, address, "postgres", "SELECT").is_ok())
    }

    /// Shuts the server down in good order, and starts it again.
    pub fn restart_cleanly(&mut self) -> Result<()> {
        self.server.stop(Signal::INT);
        self.restart()
    }

    /// Copies Turnlock's tables, which must exist, for [`restore`](Self::restore).
    pub fn back_up(&self) -> Result<()> {
        self.sql(BACK_UP).map(drop)
    }

    /// Restarts the server with the rows of the last [`back_up`](Self::back_up).
    ///
    /// A clean restart keeps the unlogged tables, as an old copy of a stopped server's files would.
    pub fn restore(&mut self) -> Result<()> {
        // No client may see the old rows before the restart.
        self.sql("ALTER USER turnlock CONNECTION LIMIT 0")?;
        let evict =
            "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = 'turnlock'";
        wait::until("the clients are out", || Ok(self.sql(evict)? == "0"))?;
        self.sql(RESTORE)?;
        self.restart_cleanly()?;
        self.sql("ALTER USER turnlock CONNECTION LIMIT -1").map(drop)
    }

    /// Kills one of the server's processes. The server recovers as from a crash, but keeps its start time.
    pub fn crash_backend(&self) -> Result<()> {
        let victim = || self.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
        let mut old = String::new();
        wait::until("it has a WAL writer", || victim().map(|pid| old = pid).map(|()| !old.is_empty()))?;
        kill_process(Pid::from_raw(old.parse()?).context("no process id")?, Signal::KILL)?;
        wait::until("it has recovered", || Ok(victim().is_ok_and(|new| !new.is_empty() && new != old)))
    }

    fn dir(&self) -> &Path {
        self.server.dir()
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn psql(dir: &Path, address: SocketAddr, database: &str, script: &str) -> Result<String> {
    let mut psql = unprivileged("psql", dir)?;
    psql.args(["-XAtq", "-F", "\t", "-v", "ON_ERROR_STOP=1", "-U", "postgres", "-d", database]);
    output(
        psql.env("PGCLIENTENCODING", "UTF8").arg("-h").arg(dir).arg(format!("--port={}", address.port())),
        script,
    )
}
