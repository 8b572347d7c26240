use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

/// How many ports are given out before one may come again. A finished test's client goes on dialling
/// for some seconds, and would bring its settings to a new server on its old port.
const FRESH: usize = 1000;

/// A loopback TCP port that is given to nobody else while this value lives.
///
/// Connections to it are refused until a server that sets `SO_REUSEADDR` listens there, so it
/// also serves as the address of a store that is down.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: Option<Socket>,
}

impl Port {
    /// Reserves a free port that this process has not had lately.
    pub fn reserve() -> Result<Self> {
        static RECENT: Mutex<VecDeque<SocketAddr>> = Mutex::new(VecDeque::new());
        // Kept bound meanwhile, so that the system must offer others.
        let (mut recent, mut stale) = (RECENT.lock(), Vec::new());
        loop {
            let port = Self::any()?;
            if !recent.contains(&port.address) {
                recent.truncate(FRESH);
                recent.push_front(port.address);
                return Ok(port);
            }
            stale.push(port);
        }
    }

    fn any() -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        let address = socket.local_addr()?.as_socket().context("not an IP address")?;
        // Only Linux lets a listener share its address with a socket that is merely bound.
        let reservation = cfg!(target_os = "linux").then_some(socket);
        Ok(Self { address, _reservation: reservation })
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_freed_port_does_not_come_again_soon() -> Result<()> {
        let ports = (0..FRESH / 2).map(|_| Ok(Port::reserve()?.address()));
        assert_eq!(ports.collect::<Result<HashSet<_>>>()?.len(), FRESH / 2);
        Ok(())
    }
}
