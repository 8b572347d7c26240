use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::Server;

/// Three `turnlock peer` processes, and the secret that they share.
#[derive(Debug)]
pub struct PeerCluster {
    /// The voters.
    pub voters: [Server; 3],
    transport: &'static str,
    turnlock: PathBuf,
}

impl PeerCluster {
    /// Runs the program at `turnlock`, with the transport `tcp` or `udp`.
    pub fn start(turnlock: &Path, transport: &'static str) -> Result<Self> {
        let voters = [Server::new()?, Server::new()?, Server::new()?];
        let mut cluster = Self { voters, transport, turnlock: turnlock.into() };
        fs::write(cluster.secret_file(), Command::new(turnlock).arg("secret").output()?.stdout)?;
        (0..3).try_for_each(|voter| cluster.restart(voter))?;
        Ok(cluster)
    }

    /// Kills a voter if it runs, and starts it again.
    pub fn restart(&mut self, voter: usize) -> Result<()> {
        let mut peer = Command::new(&self.turnlock);
        peer.args(["peer", "--url", &self.url(), "--listen", &self.address(voter)]);
        let log = self.log_file(voter);
        let listens = || fs::read_to_string(&log).is_ok_and(|log| log.contains("listens on"));
        self.voters[voter].launch(&mut peer, listens)
    }

    /// The URL, which has options already.
    pub fn url(&self) -> String {
        format!("{}&secret_file={}", self.url_without_secret(), self.secret_file().display())
    }

    /// The URL for a client that has the secret in its environment.
    pub fn url_without_secret(&self) -> String {
        format!(
            "peers://{}?transport={}",
            [0, 1, 2].map(|voter| self.address(voter)).join(","),
            self.transport
        )
    }

    /// Where the secret is.
    pub fn secret_file(&self) -> PathBuf {
        self.voters[0].dir().join("secret")
    }

    /// Where a voter logs.
    pub fn log_file(&self, voter: usize) -> PathBuf {
        self.voters[voter].dir().join("server.log")
    }

    /// A port is reserved for TCP only, so UDP uses an address that clients' sockets do not.
    fn address(&self, voter: usize) -> String {
        let host = if self.transport == "udp" && cfg!(target_os = "linux") { 2 } else { 1 };
        SocketAddr::from(([127, 0, 0, host], self.voters[voter].address().port())).to_string()
    }
}
