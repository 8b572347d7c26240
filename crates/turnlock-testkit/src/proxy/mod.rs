//! A TCP proxy that plays a faulty network.

mod relay;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use crate::servers::Port;

/// What the network is doing wrong at present.
#[derive(Clone, Copy, Debug, Default)]
struct Faults {
    request_delay: Duration,
    reply_delay: Duration,
    dropping: bool,
    swallowing: bool,
    refusing: bool,
}

#[derive(Clone, Copy, Debug)]
struct Network {
    upstream: SocketAddr,
    faults: Faults,
    /// Connections with a lower number are reset.
    reset_below: usize,
    /// Connections with a lower number carry nothing more.
    silent_below: usize,
    closed: bool,
}

/// A TCP proxy on a free loopback port, which injects faults between clients and one server.
///
/// It runs on a thread of its own, so it keeps going while the caller's runtime is blocked.
/// A fault lasts until [`heal`](Self::heal). Dropping the proxy closes its connections.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    network: watch::Sender<Network>,
    arrivals: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    /// Starts a proxy that forwards faithfully to `upstream`.
    pub fn start(upstream: SocketAddr) -> Result<Self> {
        let port = Port::reserve()?;
        let (address, listener) = (port.address(), TcpListener::bind(port.address())?);
        listener.set_nonblocking(true)?;
        let (network, watcher) = watch::channel(Network {
            upstream,
            faults: Faults::default(),
            reset_below: 0,
            silent_below: 0,
            closed: false,
        });
        let arrivals = Arc::default();
        let count = Arc::clone(&arrivals);
        let thread = thread::Builder::new().name("proxy".into()).spawn(move || {
            relay::serve(listener, watcher, &count).expect("the proxy failed");
        })?;
        Ok(Self { address, network, arrivals, thread: Some(thread) })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Holds all bytes back for `delay`, each way: a round trip takes twice that.
    pub fn delay(&self, delay: Duration) {
        self.inject(|faults| (faults.request_delay, faults.reply_delay) = (delay, delay));
    }

    /// Holds back for `delay` only what the server sends.
    pub fn delay_replies(&self, delay: Duration) {
        self.inject(|faults| faults.reply_delay = delay);
    }

    /// Lets nothing through either way, not even a close or a reset.
    ///
    /// After healing, the bytes that were missed arrive late, as TCP would retransmit them.
    pub fn drop_everything(&self) {
        self.inject(|faults| faults.dropping = true);
    }

    /// Delivers requests, and throws away what the server sends.
    ///
    /// TCP has no gaps, so a connection that was used meanwhile stays deaf after healing.
    pub fn swallow_replies(&self) {
        self.inject(|faults| faults.swallowing = true);
    }

    /// Resets every connection, and each new one as it arrives.
    pub fn refuse(&self) {
        self.inject(|faults| faults.refusing = true);
        self.reset();
    }

    /// Ends all faults.
    pub fn heal(&self) {
        self.inject(|faults| *faults = Faults::default());
    }

    /// Resets the connections that are open now, and loses the bytes in flight.
    pub fn reset(&self) {
        self.network.send_modify(|network| network.reset_below = self.connections());
    }

    /// Silences for good the connections that are open now, like a firewall that forgot them.
    pub fn silence_connections(&self) {
        self.network.send_modify(|network| network.silent_below = self.connections());
    }

    /// Gives the address to another server, and resets the connections to the old one.
    pub fn move_to(&self, upstream: SocketAddr) {
        self.network.send_modify(|network| network.upstream = upstream);
        self.reset();
    }

    /// How many connections have arrived so far, refused ones included.
    pub fn connections(&self) -> usize {
        self.arrivals.load(SeqCst)
    }

    fn inject(&self, change: impl FnOnce(&mut Faults)) {
        self.network.send_modify(|network| change(&mut network.faults));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.network.send_modify(|network| network.closed = true);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
