//! Wake-ups between the processes of a host, by datagrams to Linux's abstract Unix sockets.
//!
//! Anybody on the host can ring, so a ring only names locks to look at: votes come from the file.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::time::Duration;

use turnlock_core::Finding;
use turnlock_core::voter::protocol::{ClientId, Name};
use turnlock_core::voter::random_id;

use crate::swap::{Change, Shared};

/// With names of 512 bytes that all need escaping, a ring still fits [`LONGEST_RING`].
const NAMES_PER_RING: usize = 16;
const LONGEST_RING: usize = 50_000;

/// The most names that are read at once.
const MOST_NAMES: usize = 512;

#[derive(Default)]
pub(super) struct Doorbell(Option<UnixDatagram>);

impl Doorbell {
    /// Rings those whom `changes` have news for. Whoever misses it finds out by polling.
    pub(super) fn ring(&mut self, changes: &[Change]) {
        let mut rings = BTreeMap::<_, Vec<_>>::new();
        for change in changes {
            change.tell.iter().for_each(|client| rings.entry(*client).or_default().push(&*change.name));
        }
        for (client, names) in rings {
            let _ = names.chunks(NAMES_PER_RING).try_for_each(|names| self.send(client, names));
        }
    }

    pub(super) fn check(&mut self) -> Finding {
        let client = ClientId(random_id());
        match bind(client).and_then(|_bell| self.send(client, &[])) {
            Ok(()) => Finding::ok("wake-ups", "by a local socket"),
            Err(error) => Finding::warning(
                "wake-ups",
                format!("by polling, as there is no abstract Unix socket ({error})"),
                "nothing is needed, but a hand-over can take 0.1 s",
            ),
        }
    }

    fn send(&mut self, client: ClientId, names: &[&str]) -> io::Result<()> {
        let socket = match &mut self.0 {
            Some(socket) => socket,
            none => {
                let socket = UnixDatagram::unbound()?;
                socket.set_nonblocking(true)?;
                none.insert(socket)
            }
        };
        let sent = socket.send_to_addr(&serde_json::to_vec(names)?, &address(client)?);
        // Rings that a stopped process has not taken count against the socket that sent them.
        if sent.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.0 = None;
        }
        sent.map(drop)
    }
}

/// Looks at whatever `client` is rung about.
pub(super) async fn answer(client: ClientId, shared: Arc<Shared>) {
    // The client's last link may have the address for a moment yet.
    while let Err(error) = listen(client, &shared).await
        && error.kind() != io::ErrorKind::Unsupported
    {
        tracing::debug!(%error, "the doorbell is out of order");
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn listen(client: ClientId, shared: &Shared) -> io::Result<()> {
    let socket = tokio::net::UnixDatagram::from_std(bind(client)?)?;
    let mut ring = vec![0; LONGEST_RING];
    loop {
        let mut names = Vec::new();
        let mut received = Ok(socket.recv(&mut ring).await?);
        while let Ok(length) = received {
            let rung: Vec<Name> = serde_json::from_slice(&ring[..length]).unwrap_or_default();
            names.extend(rung.into_iter().take(NAMES_PER_RING));
            if names.is_empty() || names.len() >= MOST_NAMES {
                break;
            }
            received = socket.try_recv(&mut ring);
        }
        if !names.is_empty() {
            shared.look(&names).await;
        }
    }
}

fn bind(client: ClientId) -> io::Result<UnixDatagram> {
    let socket = UnixDatagram::bind_addr(&address(client)?)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

#[cfg(target_os = "linux")]
fn address(client: ClientId) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(format!("turnlock/1/{:016x}", client.0))
}

#[cfg(not(target_os = "linux"))]
fn address(_: ClientId) -> io::Result<SocketAddr> {
    Err(io::ErrorKind::Unsupported.into())
}
