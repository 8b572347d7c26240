//! A client's datagram socket, at an abstract address. Only Linux has those.

#[cfg(target_os = "linux")]
pub(super) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(super) use other::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, IoSliceMut};
    use std::mem::MaybeUninit;
    use std::os::fd::AsFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg, sockopt};
    use turnlock_core::voter::protocol::ClientId;

    /// What any user from outside this process's user namespace looks like.
    const NOBODY: u32 = 65534;

    pub(crate) fn address(client: ClientId) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("turnlock/1/{:016x}", client.0))
    }

    pub(crate) fn bind(client: ClientId) -> io::Result<UnixDatagram> {
        let socket = UnixDatagram::bind_addr(&address(client)?)?;
        socket.set_nonblocking(true)?;
        sockopt::set_socket_passcred(&socket, true)?;
        Ok(socket)
    }

    /// Takes a datagram. Returns its length, and whether this process's own user sent it.
    pub(crate) fn receive(socket: impl AsFd, into: &mut [u8]) -> io::Result<(usize, bool)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = recvmsg(socket, &mut [IoSliceMut::new(into)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let us = rustix::process::geteuid();
        let is_ours = |message| matches!(message, RecvAncillaryMessage::ScmCredentials(it) if it.uid == us);
        Ok((received.bytes, control.drain().any(is_ours) && us.as_raw() != NOBODY))
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::io::{self, ErrorKind::Unsupported};
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    use turnlock_core::voter::protocol::ClientId;

    pub(crate) fn address(_: ClientId) -> io::Result<SocketAddr> {
        Err(Unsupported.into())
    }

    pub(crate) fn bind(_: ClientId) -> io::Result<UnixDatagram> {
        Err(Unsupported.into())
    }

    pub(crate) fn receive(_: impl std::os::fd::AsFd, _: &mut [u8]) -> io::Result<(usize, bool)> {
        Err(Unsupported.into())
    }
}
