use std::marker::PhantomData;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::connection::{Carrier, Connection, Served};
use crate::noise::Key;
use crate::{Address, Counters, Error, Keys, Protocol, Transport, frames, limits, tcp, udp};

/// A test cannot count on having two files for each of the real number.
const SEATS: usize = if cfg!(test) { 3 } else { limits::CONNECTIONS };

/// A bound socket. It needs no runtime until it is [started](Self::start).
pub struct Listener<P> {
    socket: Socket,
    address: SocketAddr,
    keys: Keys<P>,
    counters: Counters,
}

enum Socket {
    Tcp(std::net::TcpListener),
    Udp(UdpSocket),
}

impl<P: Protocol> Listener<P> {
    /// Binds the first address of `address` that can be bound.
    ///
    /// # Errors
    ///
    /// If none can, or there is no secret and `address` is not a loopback one.
    pub fn bind(transport: Transport, address: &Address, keys: &Keys<P>) -> Result<Self, Error> {
        let addresses = &*address.resolve_blocking(keys.key.is_public)?;
        let (address, socket) = match transport {
            Transport::Tcp => tcp::bind(addresses).map(|it| (it.local_addr(), Socket::Tcp(it)))?,
            Transport::Udp => udp::bind(addresses).map(|it| (it.local_addr(), Socket::Udp(it)))?,
        };
        Ok(Self { socket, address: address?, keys: keys.clone(), counters: Counters::default() })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The counts of the server that it becomes.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Begins to answer handshakes, on the current runtime.
    ///
    /// # Errors
    ///
    /// If the runtime does not take the socket.
    ///
    /// # Panics
    ///
    /// Outside a runtime.
    pub fn start(self) -> Result<Server<P>, Error> {
        let (admit, admitted) = mpsc::unbounded_channel();
        let seats = Arc::new(Semaphore::new(SEATS));
        let door = Door { key: self.keys.key, counters: self.counters, seats, admit };
        let mut task = JoinSet::new();
        match self.socket {
            Socket::Tcp(socket) => task.spawn(tcp::listen(socket.try_into()?, door)),
            Socket::Udp(socket) => task.spawn(udp::listen(socket.try_into()?, door)),
        };
        Ok(Server { admitted, _task: task, protocol: PhantomData })
    }
}

/// What both transports need to let a client in.
pub(crate) struct Door {
    pub key: Key,
    pub counters: Counters,
    seats: Arc<Semaphore>,
    /// Bounded by the seats.
    admit: mpsc::UnboundedSender<Guest>,
}

impl Door {
    pub(crate) fn seat(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.seats.clone().try_acquire_owned().map_err(|_| Error::Full)
    }

    pub(crate) fn admit(
        &self,
        carrier: impl Carrier + 'static,
        address: SocketAddr,
        seat: OwnedSemaphorePermit,
    ) {
        self.counters.add(|counts| &mut counts.connections);
        let (connection, counters) = (Connection::new(Box::new(carrier)), self.counters.clone());
        _ = self.admit.send(Guest { connection, address, counters, _seat: seat });
    }
}

struct Guest {
    connection: Connection,
    address: SocketAddr,
    counters: Counters,
    _seat: OwnedSemaphorePermit,
}

/// Lets clients in. Dropping it stops that, and on UDP ends their connections too.
pub struct Server<P> {
    admitted: mpsc::UnboundedReceiver<Guest>,
    _task: JoinSet<()>,
    protocol: PhantomData<fn(P)>,
}

impl<P: Protocol> Server<P> {
    /// The next client that has shown that it knows the secret. Give each a task of its own.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no client.
    pub async fn accept(&mut self) -> Caller<P> {
        match self.admitted.recv().await {
            Some(guest) => Caller(Pusher(Arc::new(guest), PhantomData)),
            // The runtime is shutting down.
            None => std::future::pending().await,
        }
    }
}

/// A server's end of a connection. Dropping it closes it.
pub struct Caller<P>(Pusher<P>);

impl<P: Protocol> Caller<P> {
    /// Where the client is.
    pub fn address(&self) -> SocketAddr {
        self.0.0.address
    }

    /// The next request, which must get one [`reply`](Self::reply).
    ///
    /// # Errors
    ///
    /// Once the connection has ended, as it does at a request that cannot be decoded.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no request.
    pub async fn request(&self) -> Result<P::Request, Error> {
        let guest = &self.0.0;
        // One client's many requests must not keep the runtime from the others.
        tokio::task::consume_budget().await;
        let request = guest.connection.receive(P::REQUEST_LIMIT).await?;
        guest.counters.add(|counts| &mut counts.requests);
        Ok(request)
    }

    /// Queues the reply to the oldest request that has none. Replies leave together, once
    /// [`request`](Self::request) has to wait.
    ///
    /// # Errors
    ///
    /// If the reply is oversized, or the connection has ended.
    pub fn reply(&self, reply: &P::Reply) -> Result<(), Error> {
        self.0.0.connection.queue(&frames::encode(&Served::<_, ()>::Reply(reply), limits::REPLY)?)
    }

    /// A way to push to this client from anywhere.
    pub fn pusher(&self) -> Pusher<P> {
        Pusher(self.0.0.clone(), PhantomData)
    }
}

impl<P> Drop for Caller<P> {
    fn drop(&mut self) {
        let guest = &self.0.0;
        guest.counters.reject(&guest.connection.error(), guest.address);
        guest.connection.close();
    }
}

/// Pushes to one client.
pub struct Pusher<P>(Arc<Guest>, PhantomData<fn(P)>);

impl<P: Protocol> Pusher<P> {
    /// Sends `push` without waiting. A client that has fallen too far behind is disconnected.
    ///
    /// # Errors
    ///
    /// If the push is oversized, or the connection has ended.
    pub fn push(&self, push: &P::Push) -> Result<(), Error> {
        self.0.connection.send(&frames::encode(&Served::<(), _>::Push(push), limits::REPLY)?)?;
        self.0.counters.add(|counts| &mut counts.pushes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Client;

    struct Ping;

    impl Protocol for Ping {
        const VERSION: u8 = 1;
        type Request = ();
        type Reply = ();
        type Push = ();
    }

    #[tokio::test]
    async fn a_full_server_refuses_newcomers_until_a_client_leaves() -> Result<(), Error> {
        for transport in [Transport::Tcp, Transport::Udp] {
            let keys = Keys::<Ping>::new(None);
            let listener = Listener::bind(transport, &"127.0.0.1:0".parse()?, &keys)?;
            let (address, counters) = (listener.address().into(), listener.counters().clone());
            let connect = || Client::connect(transport, &address, &keys, drop);
            let (mut server, mut seated) = (listener.start()?, Vec::new());
            for _ in 0..SEATS {
                seated.push((connect().await?, server.accept().await));
            }
            assert!(matches!(connect().await, Err(Error::Full)), "{transport}");
            assert!(counters.read().over_limit > 0);

            let (client, caller) = seated.remove(0);
            let serve = async {
                caller.request().await?;
                caller.reply(&())?;
                caller.request().await
            };
            let call_and_leave = async move { client.call(&()).await };
            assert!(matches!(tokio::join!(call_and_leave, serve), (Ok(()), Err(_))), "{transport}");
            drop(caller);
            connect().await?;
        }
        Ok(())
    }
}
