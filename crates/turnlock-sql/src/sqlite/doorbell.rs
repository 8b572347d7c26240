//! Wake-ups between the processes of a host, by datagrams to Linux's abstract Unix sockets.
//!
//! Anybody on the host can ring, so a ring names locks to look at, and votes come from the file.
//! One may also carry the row, to save that read. That is believed only if it has the marker's random
//! era and comes from this process's own user, who could write the file as well.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use turnlock_core::Finding;
use turnlock_core::voter::protocol::voter::Queue;
use turnlock_core::voter::protocol::{ClientId, Name};
use turnlock_core::voter::random_id;

use super::socket::{self, address, bind};
use crate::swap::{Row, Shared, Write};

/// With names of 512 bytes that all need escaping, a ring still fits [`LONGEST_RING`].
const NAMES_PER_RING: usize = 16;
const LONGEST_RING: usize = 50_000;

/// The most names that are read at once.
const MOST_NAMES: usize = 512;

#[derive(Serialize, Deserialize)]
enum Ring<N> {
    Look(Vec<N>),
    /// The queue follows, as it is stored.
    Row {
        name: N,
        era: i64,
        version: i64,
    },
}

#[derive(Default)]
pub(super) struct Doorbell(Option<UnixDatagram>);

impl Doorbell {
    /// Rings those whom `write`, of which some has landed, has news for. Whoever misses it finds out by polling.
    pub(super) fn ring(&mut self, write: &Write) {
        if let [only] = &write.changes[..]
            && only.state.len() < LONGEST_RING / 2
        {
            let ring = Ring::Row { name: &*only.name, era: write.era, version: only.version };
            return only.tell.iter().for_each(|client| _ = self.send(*client, &ring, &only.state));
        }
        let mut rings = BTreeMap::<_, Vec<_>>::new();
        for change in &write.changes {
            change.tell.iter().for_each(|client| rings.entry(*client).or_default().push(&*change.name));
        }
        for (client, names) in rings {
            let _ = names
                .chunks(NAMES_PER_RING)
                .try_for_each(|names| self.send(client, &Ring::Look(names.into()), &[]));
        }
    }

    pub(super) fn check(&mut self) -> Finding {
        let client = ClientId(random_id());
        match bind(client).and_then(|_bell| self.send(client, &Ring::Look(Vec::new()), &[])) {
            Ok(()) => Finding::ok("wake-ups", "by a local socket"),
            Err(error) => Finding::warning(
                "wake-ups",
                format!("by polling, as there is no abstract Unix socket ({error})"),
                "nothing is needed, but a hand-over can take 0.1 s",
            ),
        }
    }

    fn send(&mut self, client: ClientId, ring: &Ring<&str>, queue: &[u8]) -> io::Result<()> {
        let socket = match &mut self.0 {
            Some(socket) => socket,
            none => {
                let socket = UnixDatagram::unbound()?;
                socket.set_nonblocking(true)?;
                none.insert(socket)
            }
        };
        let sent = socket.send_to_addr(&[&serde_json::to_vec(ring)?, queue].concat(), &address(client)?);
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
    let mut bytes = vec![0; LONGEST_RING];
    loop {
        let mut names = Vec::new();
        let mut received =
            Ok(socket.async_io(Interest::READABLE, || socket::receive(&socket, &mut bytes)).await?);
        while let Ok((length, is_ours)) = received {
            take_ring(&bytes[..length], is_ours, shared, &mut names);
            if names.is_empty() || names.len() >= MOST_NAMES {
                break;
            }
            received = socket.try_io(Interest::READABLE, || socket::receive(&socket, &mut bytes));
        }
        if !names.is_empty() {
            shared.look(&names).await;
        }
    }
}

/// Passes on a row that can be believed, or else adds the ring's `names`.
fn take_ring(bytes: &[u8], is_ours: bool, shared: &Shared, names: &mut Vec<Name>) {
    let mut parts = serde_json::Deserializer::from_slice(bytes);
    match Ring::deserialize(&mut parts) {
        Ok(Ring::Row { name, era, version }) => match Queue::deserialize(&mut parts) {
            Ok(queue) if is_ours => shared.hear(era, (name, Row { version, wanted: (0, 0), queue })),
            _ => names.push(name),
        },
        Ok(Ring::Look(rung)) => names.extend(rung.into_iter().take(NAMES_PER_RING)),
        Err(_) => {}
    }
}
