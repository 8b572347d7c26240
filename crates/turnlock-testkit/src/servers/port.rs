use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};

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
    /// Reserves a free port.
    pub fn reserve() -> Result<Self> {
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
