//! Three voters on loopback.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use turnlock_core::voter::Voter;
use turnlock_core::{Builder, Locks};
use turnlock_peer::{Peer, Peers, Secret, Stats, Transport};
use turnlock_testkit::conformance::Store;
use turnlock_testkit::servers::Port;
use turnlock_testkit::wait::PATIENCE;

pub(crate) const SECRET: &str = "the secret that the peers' tests share";

/// The lease, and the grace.
pub(crate) const LEASE: Duration = Duration::from_secs(3);

pub(crate) type Tcp = Cluster<false>;
pub(crate) type Udp = Cluster<true>;

pub(crate) struct Cluster<const UDP: bool> {
    voters: Vec<Option<Peer>>,
    ports: Vec<Port>,
}

pub(crate) fn builder(peers: Peers) -> Result<Builder> {
    Ok(peers
        .voters()?
        .into_iter()
        .fold(Locks::builder().grace(LEASE).connect_timeout(PATIENCE), Builder::voter))
}

impl<const UDP: bool> Cluster<UDP> {
    pub(crate) const TRANSPORT: Transport = if UDP { Transport::Udp } else { Transport::Tcp };

    /// Has the addresses, and runs no voter yet.
    pub(crate) fn stopped() -> Result<Self> {
        Ok(Self {
            voters: vec![None, None, None],
            ports: (0..3).map(|_| Port::reserve()).collect::<Result<_>>()?,
        })
    }

    /// A `Port` is reserved for TCP only, so UDP uses an address that clients' sockets do not.
    pub(crate) fn address(&self, voter: usize) -> SocketAddr {
        let host = if UDP && cfg!(target_os = "linux") { 2 } else { 1 };
        ([127, 0, 0, host], self.ports[voter].address().port()).into()
    }

    pub(crate) fn peers_at(addresses: impl IntoIterator<Item = SocketAddr>) -> Result<Peers> {
        let peers = Peers::listed(addresses.into_iter().map(Into::into));
        Ok(peers.transport(Self::TRANSPORT).secret(Secret::new(SECRET)?))
    }

    pub(crate) fn peers(&self) -> Result<Peers> {
        Self::peers_at((0..3).map(|voter| self.address(voter)))
    }

    pub(crate) async fn client(&self) -> Result<Locks> {
        Ok(builder(self.peers()?)?.connect().await?)
    }

    pub(crate) fn stop(&mut self, voter: usize) {
        self.voters[voter] = None;
    }

    pub(crate) fn restart(&mut self, voter: usize) -> Result<()> {
        self.stop(voter);
        let peers = self.peers()?.listen(self.address(voter).into());
        // A child that another test has forked holds the old socket until it starts its program.
        turnlock_testkit::wait::until("the port is free", || {
            self.voters[voter] = peers.serve().ok();
            Ok(self.voters[voter].is_some())
        })
    }

    pub(crate) fn stats(&self, voter: usize) -> Result<Stats> {
        Ok(self.voters[voter].as_ref().context("the voter is stopped")?.stats())
    }
}

impl<const UDP: bool> Store for Cluster<UDP> {
    fn start() -> Result<Self> {
        let mut cluster = Self::stopped()?;
        cluster.forget()?;
        Ok(cluster)
    }

    fn voter(address: &str) -> Result<impl Voter> {
        Self::peers_at([address.parse()?])?.voters()?.pop().context("no voter")
    }

    fn addresses(&self) -> Vec<String> {
        (0..3).map(|voter| self.address(voter).to_string()).collect()
    }

    fn tcp_server(address: &str) -> Option<SocketAddr> {
        address.parse().ok().filter(|_| !UDP)
    }

    fn records(&self, _namespace: &str) -> Result<usize> {
        (0..3).map(|voter| self.stats(voter).map(|stats| stats.names.max(stats.claims))).sum()
    }

    /// Restarts all at once.
    fn forget(&mut self) -> Result<()> {
        (0..3).for_each(|voter| self.stop(voter));
        (0..3).try_for_each(|voter| self.restart(voter))
    }
}
