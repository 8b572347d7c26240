//! The voter's side: a thread that serves clients from memory.

mod ledger;
mod namespace;
mod seat;
mod state;
mod stats;

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::oneshot;
use tokio::time::sleep;
use turnlock_core::Error;
use turnlock_core::voter::host_now;
use turnlock_transport::discovery::Rendezvous;
use turnlock_transport::{Address, Caller, Error as Fault, Keys, Listener, Server, Transport};

use self::state::State;
pub use self::stats::Stats;
use crate::explain::{explain, misconfigured};
use crate::wire::{Refusal, Reply, Request, Seat, Wire};

/// How often expired claims are swept.
const SWEEP: Duration = Duration::from_secs(1);

/// The least gap between two warnings of strangers, so that they cannot flood the log.
const WARNING_GAP: Duration = Duration::from_secs(10);

/// A running voter. Dropping it stops it, and closes its port.
///
/// It has a thread of its own, so it serves on while the application's runtime is blocked.
/// It keeps nothing on disk: each start is a new voter, which begins with a grace.
pub struct Peer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Peer {
    pub(crate) fn start(
        transport: Transport,
        address: &Address,
        keys: Keys<Wire>,
        numbered: Option<(Rendezvous, Seat)>,
    ) -> Result<Self, Error> {
        let listener = Listener::bind(transport, address, &keys).map_err(|fault| match fault {
            Fault::Io(error) => {
                misconfigured(format!("cannot listen on {address}: {error}; use a free address of this host"))
            }
            fault => explain(fault, transport),
        })?;
        let address = listener.address();
        let state =
            Arc::new(Mutex::new(State::new(numbered.map(|(_, seat)| seat), listener.counters().clone())));
        let ((stop, stopped), (tell, told)) = (oneshot::channel(), mpsc::channel());
        let (shared, tell_failure) = (state.clone(), tell.clone());
        let run = async move {
            let started = async {
                if let Some((place, seat)) = numbered {
                    seat::take(place, seat, keys, &listener, &shared).await?;
                }
                listener.start().map_err(cannot_start)
            };
            match started.await {
                Ok(server) => _ = (tokio::spawn(serve(server, shared)), tell.send(Ok(())), stopped.await),
                Err(error) => _ = tell.send(Err(error)),
            }
        };
        // The thread builds the runtime: dropping one in the caller's async code, if this failed, would panic.
        let thread = thread::Builder::new().name("turnlock-voter".into()).spawn(move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(run),
                Err(error) => _ = tell_failure.send(Err(cannot_start(error))),
            }
        });
        let peer = Self { address, state, running: Some((stop, thread.map_err(cannot_start)?)) };
        told.recv().map_err(cannot_start)??;
        let name = numbered.map_or("the voter".into(), |(place, seat)| format!("{seat}, found at {place},"));
        tracing::info!("{name} listens on {address} over {transport}");
        Ok(peer)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What it holds, and what it has done.
    pub fn stats(&self) -> Stats {
        self.state.lock().stats()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Peer").field(&self.address).finish()
    }
}

fn cannot_start(error: impl std::fmt::Display) -> Error {
    misconfigured(format!("cannot start the voter: {error}"))
}

async fn serve(mut server: Server<Wire>, state: Arc<Mutex<State>>) {
    let accept = async {
        loop {
            tokio::spawn(attend(server.accept().await, state.clone()));
        }
    };
    let sweep = async {
        loop {
            sleep(SWEEP).await;
            state.lock().sweep(host_now());
        }
    };
    let warn = async {
        let mut warned = None;
        loop {
            let strangers = state.lock().stats().strangers();
            let news = strangers.filter(|now| warned.replace(now.clone()).as_ref() != Some(now));
            news.iter().for_each(|strangers| tracing::warn!("{strangers}"));
            sleep(if news.is_some() { WARNING_GAP } else { SWEEP }).await;
        }
    };
    tokio::join!(accept, sweep, warn);
}

/// Serves one connection until it ends.
async fn attend(caller: Caller<Wire>, state: Arc<Mutex<State>>) {
    let mut visitor = None;
    let end = loop {
        let request = match caller.request().await {
            Ok(request) => request,
            Err(end) => break end,
        };
        let reply = match (request, &visitor) {
            (Request::Hello(hello), None) => {
                state.lock().join(&hello, hello.wants_pushes.then(|| caller.pusher())).map(|(new, seat)| {
                    tracing::debug!(namespace = ?hello.namespace, "{} joined", caller.address());
                    visitor = Some(new);
                    Reply::Welcome(seat)
                })
            }
            (request, Some(visitor)) => state.lock().reply(visitor, request, host_now()),
            (_, None) => Err(Refusal::Invalid),
        };
        if let Err(end) = caller.reply(&reply.unwrap_or_else(Reply::Refused)) {
            break end;
        }
    };
    tracing::debug!("{} left: {end}", caller.address());
    if let Some(visitor) = visitor {
        state.lock().leave(&visitor);
    }
}

#[cfg(test)]
mod tests {
    use turnlock_core::{Builder, ErrorKind, Locks};
    use turnlock_testkit::conformance::expect::fails;

    use super::ledger::{CLAIMS, CLAIMS_OF_CLIENT};
    use super::*;
    use crate::Peers;

    #[tokio::test]
    async fn locks_beyond_a_clients_or_a_namespaces_limit_are_refused() -> anyhow::Result<()> {
        let peer = Peer::start(Transport::Tcp, &"127.0.0.1:0".parse()?, Keys::new(None), None)?;
        let connect = async || {
            let voters = Peers::listed([peer.address().into()]).voters()?.into_iter();
            voters.fold(Locks::builder(), Builder::voter).grace(Duration::from_secs(3)).connect().await
        };
        let (greedy, modest) = (connect().await?, connect().await?);
        let first = greedy.lock_all((0..CLAIMS_OF_CLIENT).map(|name| name.to_string())).await?;
        fails(ErrorKind::Refused, greedy.lock("x").await)?;
        let rest = modest.lock_all((CLAIMS_OF_CLIENT..CLAIMS).map(|name| name.to_string())).await?;
        fails(ErrorKind::Refused, modest.lock("x").await)?;

        assert!(first.is_held() && rest.is_held());
        rest.release().await?;
        assert!(modest.lock("x").await?.is_held());
        Ok(())
    }
}
