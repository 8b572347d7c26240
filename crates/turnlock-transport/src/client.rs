use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::connection::{Carrier, Connection, Served};
use crate::noise::Key;
use crate::{Address, Error, Keys, Protocol, Transport, frames, limits, tcp, udp};

/// How long one of a host's addresses is tried before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(100);

/// A connection to a server. Dropping it closes it.
///
/// It does not reconnect: after an error, every call fails. Only its owner knows what must be
/// said again to a server that may have forgotten it.
pub struct Client<P: Protocol>(Arc<Shared<P>>);

struct Shared<P: Protocol> {
    connection: Connection,
    /// Replies come in the order of the requests.
    waiting: Mutex<VecDeque<oneshot::Sender<P::Reply>>>,
}

impl<P: Protocol> Client<P> {
    /// Connects. A task on the current runtime then hands each push to `on_push`.
    ///
    /// # Errors
    ///
    /// If no address of the host completes a handshake. Over UDP that takes at most 1.5 s;
    /// over TCP the caller sets the timeout.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future closes its sockets, and leaves no task.
    pub async fn connect(
        transport: Transport,
        address: &Address,
        keys: &Keys<P>,
        on_push: impl FnMut(P::Push) + Send + 'static,
    ) -> Result<Self, Error> {
        let addresses = address.resolve(keys.key.is_public).await?;
        let connection = Connection::new(dial_any(transport, addresses, &keys.key).await?);
        let shared = Arc::new(Shared { connection, waiting: Mutex::default() });
        tokio::spawn(Self(shared.clone()).receive(on_push));
        Ok(Self(shared))
    }

    /// Sends a request, and waits for its reply. Several calls may be under way at once.
    ///
    /// # Errors
    ///
    /// If the request is oversized, or the connection has ended.
    ///
    /// # Cancel safety
    ///
    /// The request is sent whole at the first poll. If the future is dropped, so is the reply.
    pub async fn call(&self, request: &P::Request) -> Result<P::Reply, Error> {
        let encoded = frames::encode(request, P::REQUEST_LIMIT)?;
        let (tell, told) = oneshot::channel();
        {
            let mut waiting = self.0.waiting.lock();
            self.0.connection.send(&encoded)?;
            waiting.push_back(tell);
        }
        told.await.map_err(|_| self.0.connection.error())
    }

    /// This task owns a `Client` too, so that calls fail if its runtime shuts down.
    async fn receive(self, mut on_push: impl FnMut(P::Push)) {
        while let Ok(served) = self.0.connection.receive(limits::REPLY).await {
            match served {
                Served::Push(push) => on_push(push),
                Served::Reply(reply) => {
                    let Some(caller) = self.0.waiting.lock().pop_front() else { return };
                    _ = caller.send(reply);
                }
            }
        }
    }
}

impl<P: Protocol> Drop for Client<P> {
    fn drop(&mut self) {
        self.0.connection.close();
        let _waiting = std::mem::take(&mut *self.0.waiting.lock());
    }
}

async fn dial_any(
    transport: Transport,
    addresses: Vec<SocketAddr>,
    key: &Key,
) -> Result<Box<dyn Carrier>, Error> {
    let mut untried = addresses.into_iter();
    let (mut attempts, mut error) = (FuturesUnordered::new(), None);
    loop {
        attempts.extend(untried.next().map(|address| dial(transport, address, key)));
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(carrier))) => return Ok(carrier),
            // A server's own refusal says more than a closed port at its other address.
            Ok(Some(Err(new))) if matches!(error, None | Some(Error::Io(_) | Error::Silent)) => {
                error = Some(new)
            }
            Ok(None) => return Err(error.unwrap_or(Error::Closed)),
            _ => {}
        }
    }
}

async fn dial(transport: Transport, address: SocketAddr, key: &Key) -> Result<Box<dyn Carrier>, Error> {
    Ok(match transport {
        Transport::Tcp => Box::new(tcp::dial(address, key).await?),
        Transport::Udp => Box::new(udp::dial(address, key).await?),
    })
}
