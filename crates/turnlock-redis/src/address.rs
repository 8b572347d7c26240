//! Where a server is, as a sentinel or a Cluster node tells it.

use std::fmt;

use redis::{ConnectionAddr, ConnectionInfo};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    pub(crate) fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).to_ascii_lowercase(), port }
    }

    /// The address in `info`, unless that is a Unix socket.
    pub(crate) fn of(info: &ConnectionInfo) -> Option<Self> {
        match info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Some(Self::new(host, *port))
            }
            _ => None,
        }
    }

    /// The way to this address with the credentials and the TLS settings of `other`.
    pub(crate) fn like(&self, other: &ConnectionInfo) -> ConnectionInfo {
        let mut addr = other.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut addr {
            (*host, *port) = (self.host.clone(), self.port);
        }
        other.clone().set_addr(addr)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The servers that a URL lists, from which the others are found.
pub(crate) struct Seeds {
    /// Sorted, so that their order makes no other list of voters.
    pub(crate) addresses: Vec<Address>,
    /// The credentials and the TLS settings of them all.
    pub(crate) info: ConnectionInfo,
}

impl Seeds {
    pub(crate) fn new(infos: impl IntoIterator<Item = ConnectionInfo>) -> Result<Self, turnlock_core::Error> {
        let infos = Vec::from_iter(infos);
        let addresses: Option<Vec<_>> = infos.iter().map(Address::of).collect();
        let Some((mut addresses, info)) = addresses.zip(infos.into_iter().next()) else {
            return Err(crate::error::misconfigured("list at least one server, each as HOST:PORT"));
        };
        addresses.sort_unstable();
        if let Some([twice, _]) = addresses.array_windows().find(|[a, b]| a == b) {
            return Err(crate::error::misconfigured(format!("{twice} is listed twice; list it once")));
        }
        Ok(Self { addresses, info })
    }
}

impl fmt::Display for Seeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.addresses.iter().map(Address::to_string)).join(","))
    }
}
