use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use redis::{Client, FromRedisValue};

use super::{Certificates, Port, Server};
use crate::wait::{self, PATIENCE};

const SNAPSHOT: &str = "dump.rdb";
const SENTINEL_FILE: &str = "sentinel.conf";

/// A `redis-server` of the caller's own, with persistence off. Dropping it leaves nothing behind.
///
/// The environment variable `TURNLOCK_TEST_REDIS` names another program to run, such as `valkey-server`.
#[derive(Debug)]
pub struct RedisServer {
    server: Server,
    config: Vec<(String, String)>,
    tls_port: Option<Port>,
}

impl RedisServer {
    /// Starts a server, and returns once it answers.
    pub fn start() -> Result<Self> {
        Self::with_config(&[])
    }

    /// Starts a server with extra settings, such as `[("requirepass", "secret")]`.
    pub fn with_config(config: &[(&str, &str)]) -> Result<Self> {
        Self::with_tls(None, config)
    }

    /// The same, and with certificates it also takes TLS, from clients that have one.
    pub fn with_tls(tls: Option<&Certificates>, config: &[(&str, &str)]) -> Result<Self> {
        let mut this = Self::reserve(tls, config)?;
        this.restart()?;
        Ok(this)
    }

    /// A server that has its ports, and has not started.
    pub(super) fn reserve(tls: Option<&Certificates>, config: &[(&str, &str)]) -> Result<Self> {
        let mut config = Vec::from_iter(config.iter().map(|&(key, value)| (key.into(), value.into())));
        let tls_port = tls.map(|_| Port::reserve()).transpose()?;
        if let Some((tls, port)) = tls.zip(tls_port.as_ref()) {
            let settings = [
                ("port", port.address().port().to_string()),
                ("ca-cert-file", tls.path("ca.pem")),
                ("cert-file", tls.path("cert.pem")),
                ("key-file", tls.path("key.pem")),
                ("replication", "yes".into()),
            ];
            config.extend(settings.map(|(key, value)| (format!("tls-{key}"), value)));
        }
        Ok(Self { server: Server::new()?, config, tls_port })
    }

    /// Starts it as a sentinel, with these `sentinel` lines in its file.
    pub(super) fn start_as_sentinel(&mut self, lines: &[String]) -> Result<()> {
        let lines = lines.iter().map(|line| format!("sentinel {line}\n"));
        fs::write(self.dir().join(SENTINEL_FILE), String::from_iter(lines))?;
        self.restart()
    }

    /// What the program says to `--version`.
    pub fn version() -> Result<String> {
        let output = Command::new(program()).arg("--version").output().context("cannot run redis-server")?;
        Ok(String::from_utf8(output.stdout)?)
    }

    /// The address for TLS if it takes that, or else its plain [`address`](Self::address).
    pub fn public_address(&self) -> SocketAddr {
        self.tls_port.as_ref().map_or_else(|| self.address(), Port::address)
    }

    /// `127.0.0.1:PORT`, the same across restarts.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// `redis://127.0.0.1:PORT`, with no password and no options.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// The server's working folder.
    pub fn dir(&self) -> &Path {
        self.server.dir()
    }

    /// The id of the running process.
    pub fn pid(&self) -> Result<u32> {
        Ok(self.server.process()?.id())
    }

    /// Sends SIGKILL. Connections are refused until a restart.
    pub fn kill(&mut self) {
        self.server.kill();
    }

    /// Sends SIGSTOP: connections stay open, and nothing is answered.
    pub fn pause(&self) -> Result<()> {
        self.server.process()?.pause()
    }

    /// Sends SIGCONT.
    pub fn resume(&self) -> Result<()> {
        self.server.process()?.resume()
    }

    /// Ends a pause, or starts the server with no data if it was killed.
    pub fn revive(&mut self) -> Result<()> {
        if self.pid().is_ok() { self.resume() } else { self.restart_empty() }
    }

    /// Kills the server if it runs, and starts it again with no data.
    pub fn restart_empty(&mut self) -> Result<()> {
        self.kill();
        let snapshot = self.dir().join(SNAPSHOT);
        if snapshot.exists() {
            fs::remove_file(snapshot)?;
        }
        self.restart()
    }

    /// Saves the present data, for [`restart_from`](Self::restart_from).
    pub fn snapshot(&self) -> Result<Vec<u8>> {
        self.command(&["SAVE"])?;
        Ok(fs::read(self.dir().join(SNAPSHOT))?)
    }

    /// Kills the server if it runs, and starts it again with the data of `snapshot`.
    pub fn restart_from(&mut self, snapshot: &[u8]) -> Result<()> {
        self.kill();
        fs::write(self.dir().join(SNAPSHOT), snapshot)?;
        self.restart()
    }

    /// Makes this server a replica of the one at `primary`, and waits for the first copy.
    pub fn replicate(&self, primary: SocketAddr) -> Result<()> {
        self.command(&["REPLICAOF", &primary.ip().to_string(), &primary.port().to_string()])?;
        wait::until("the replica has caught up", || Ok(self.info("master_link_status")? == "up"))
    }

    /// Leaves this a replica, but one that gets no more of its primary's writes.
    pub fn fall_behind(&self) -> Result<()> {
        self.command(&["CONFIG", "SET", "masterauth", "wrong"])?;
        self.command(&["CLIENT", "KILL", "TYPE", "master"])
    }

    /// Undoes [`fall_behind`](Self::fall_behind).
    pub fn catch_up(&self) -> Result<()> {
        self.command(&["CONFIG", "SET", "masterauth", ""])
    }

    /// How many fields the server's hashes have in all.
    pub fn fields(&self) -> Result<usize> {
        let keys: Vec<String> = self.query(&["KEYS", "*"])?;
        keys.iter().map(|key| self.query::<usize>(&["HLEN", key])).sum()
    }

    /// Runs one command on a new connection, and ignores its reply unless that is an error.
    pub fn command(&self, words: &[&str]) -> Result<()> {
        self.query(words)
    }

    /// Runs one command on a new connection, and reads its reply as a `T`.
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> Result<T> {
        query(self.address(), self.password(), words)
            .with_context(|| format!("{words:?} failed at {}", self.address()))
    }

    /// One field of `INFO`.
    pub fn info(&self, field: &str) -> Result<String> {
        let info: redis::InfoDict = self.query(&["INFO", "everything"])?;
        info.get(field).with_context(|| format!("INFO has no field {field:?}"))
    }

    fn password(&self) -> Option<&str> {
        let setting = self.config.iter().rfind(|(key, _)| key == "requirepass");
        setting.map(|(_, password)| password.as_str())
    }

    fn restart(&mut self) -> Result<()> {
        let address = self.address();
        let mut command = Command::new(program());
        let is_sentinel = self.dir().join(SENTINEL_FILE).exists();
        if is_sentinel {
            command.args([SENTINEL_FILE, "--sentinel"]);
        }
        command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string()]);
        command.args(["--save", "", "--dbfilename", SNAPSHOT, "--repl-diskless-sync-delay", "0"]);
        for (key, value) in &self.config {
            command.arg(format!("--{key}")).arg(value);
        }
        let password = self.password().map(str::to_owned);
        // Unlike PING on some versions, DBSIZE fails while a snapshot is loading.
        let ask = if is_sentinel { "PING" } else { "DBSIZE" };
        let ready = || query::<()>(address, password.as_deref(), &[ask]).is_ok();
        self.server.launch(&mut command, ready)
    }
}

fn program() -> OsString {
    env::var_os("TURNLOCK_TEST_REDIS").filter(|it| !it.is_empty()).unwrap_or_else(|| "redis-server".into())
}

/// `HOST:PORT,HOST:PORT`.
pub(super) fn hosts<'a>(servers: impl IntoIterator<Item = &'a RedisServer>) -> String {
    Vec::from_iter(servers.into_iter().map(|server| server.public_address().to_string())).join(",")
}

fn query<T: FromRedisValue>(at: SocketAddr, password: Option<&str>, words: &[&str]) -> Result<T> {
    let client = Client::open((at.ip().to_string(), at.port()))?;
    let mut connection = client.get_connection_with_timeout(PATIENCE)?;
    connection.set_read_timeout(Some(PATIENCE))?;
    if let Some(password) = password {
        redis::cmd("AUTH").arg(password).exec(&mut connection)?;
    }
    Ok(redis::Cmd::new().arg(words).query(&mut connection)?)
}
