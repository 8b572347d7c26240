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
}

impl PeerCluster {
    /// Runs the program at `turnlock`, with the transport `tcp` or `udp`.
    pub fn start(turnlock: &Path, transport: &'static str) -> Result<Self> {
        let mut cluster = Self { voters: [Server::new()?, Server::new()?, Server::new()?], transport };
        fs::write(cluster.secret_file(), Command::new(turnlock).arg("secret").output()?.stdout)?;
        for voter in 0..3 {
            let mut peer = Command::new(turnlock);
            peer.args(["peer", "--url", &cluster.url(), "--listen", &cluster.address(voter)]);
            let log = cluster.log_file(voter);
            let listens = || fs::read_to_string(&log).is_ok_and(|log| log.contains("listens on"));
            cluster.voters[voter].launch(&mut peer, listens)?;
        }
        Ok(cluster)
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
