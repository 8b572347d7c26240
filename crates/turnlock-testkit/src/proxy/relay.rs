//! Carries the proxy's bytes, as the network's present state allows.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};

use super::Network;

/// Chunks in flight each way, past which the sender is made to wait.
const WINDOW: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Request,
    Reply,
}

/// Serves until the proxy is dropped.
pub(super) fn serve(
    listener: std::net::TcpListener,
    network: watch::Receiver<Network>,
    arrivals: &AtomicUsize,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            let (client, _) = tokio::select! {
                accepted = listener.accept() => accepted?,
                () = until(&network, |now| now.closed) => return Ok(()),
            };
            let number = arrivals.fetch_add(1, SeqCst);
            let connection = Connection { number, network: network.clone(), deaf: false.into() };
            tokio::spawn(connection.run(client));
        }
    })
}

async fn until(network: &watch::Receiver<Network>, condition: impl FnMut(&Network) -> bool) {
    // An error means that the proxy is gone, and this task with it.
    let _ = network.clone().wait_for(condition).await;
}

struct Connection {
    number: usize,
    network: watch::Receiver<Network>,
    /// No more replies reach the client.
    deaf: AtomicBool,
}

impl Connection {
    async fn run(self, mut client: TcpStream) {
        let reset = |now: &Network| now.faults.refusing || self.number < now.reset_below;
        let closed_cleanly = tokio::select! {
            biased;
            () = until(&self.network, reset) => false,
            outcome = self.relay(&mut client) => outcome.is_ok(),
        };
        if !closed_cleanly {
            let _ = SockRef::from(&client).set_linger(Some(Duration::ZERO));
        }
    }

    async fn relay(&self, client: &mut TcpStream) -> io::Result<()> {
        self.passable().await;
        let upstream = self.network.borrow().upstream;
        let mut server = TcpStream::connect(upstream).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        tokio::try_join!(
            self.carry(Direction::Request, from_client, to_server),
            self.carry(Direction::Reply, from_server, to_client),
        )?;
        Ok(())
    }

    async fn carry(
        &self,
        direction: Direction,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> io::Result<()> {
        let (wire, mut in_flight) = mpsc::channel(WINDOW);
        let read = async move {
            let mut buffer = vec![0; 16 * 1024];
            // A reset travels like a close: behind the bytes before it, and not through a cut.
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let faults = self.network.borrow().faults;
                let delay = match direction {
                    Direction::Request => faults.request_delay,
                    Direction::Reply => faults.reply_delay,
                };
                // A request counts too, so that its reply is lost even if it comes after the healing.
                self.deaf.fetch_or(faults.swallowing, SeqCst);
                if direction == Direction::Request || !self.deaf.load(SeqCst) {
                    let _ = wire.send((Instant::now() + delay, buffer[..length].to_vec())).await;
                }
            }
            Ok(())
        };
        let write = async {
            while let Some((due, bytes)) = in_flight.recv().await {
                // Even a sleep that is already due would cost a tick of the timer.
                if due > Instant::now() {
                    tokio::time::sleep_until(due.into()).await;
                }
                self.passable().await;
                to.write_all(&bytes).await?;
            }
            self.passable().await;
            to.shutdown().await
        };
        tokio::try_join!(read, write).map(drop)
    }

    async fn passable(&self) {
        until(&self.network, |now| !now.faults.dropping && self.number >= now.silent_below).await;
    }
}
