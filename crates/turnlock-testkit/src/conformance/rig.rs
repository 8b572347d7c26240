//! What a case is given: a new store, and ways to make clients of it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::runtime::{self, Runtime};
use turnlock_core::voter::Voter;
use turnlock_core::{Builder, Locks};

use super::Store;
use super::child::{self, Child};
use super::line::Line;
use crate::wait::PATIENCE;

/// Short enough to wait out, long enough that a loaded machine does not lose it.
const LEASE: Duration = Duration::from_secs(2);

/// Long enough to tell a release from an expiry, whatever the slack.
const LONG_LEASE: Duration = Duration::from_secs(6);

/// A case that runs for this long has hung.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// All that a client, in this process or another, needs to know of the store.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settings {
    addresses: Vec<String>,
    namespace: String,
    lease: Duration,
}

impl Settings {
    fn without_voters(&self) -> Builder {
        // Each faulty client has proxies of its own, and so spells the addresses differently.
        let builder = Locks::builder().set("conformance");
        builder.namespace(&self.namespace).lease(self.lease).grace(self.lease)
    }

    fn builder<S: Store>(&self) -> Result<Builder> {
        // Many cases may be setting up one server at once.
        let builder = self.without_voters().connect_timeout(PATIENCE);
        self.addresses.iter().try_fold(builder, |builder, at| Ok(builder.voter(S::voter(at)?)))
    }
}

/// One case's store. It is not generic, so that the cases are compiled once for all backends.
pub struct Rig {
    pub(super) store: Box<dyn Store>,
    settings: Settings,
    test: &'static str,
    builder: fn(&Settings) -> Result<Builder>,
    voter: fn(&str) -> Result<Box<dyn Voter>>,
    tcp_server: fn(&str) -> Option<SocketAddr>,
}

impl Rig {
    fn start<S: Store>(test: &'static str) -> Result<Self> {
        let store = S::start()?;
        Ok(Self {
            settings: Settings { addresses: store.addresses(), namespace: new_namespace(), lease: LEASE },
            store: Box::new(store),
            test,
            builder: Settings::builder::<S>,
            voter: |address| Ok(Box::new(S::voter(address)?)),
            tcp_server: S::tcp_server,
        })
    }

    pub(super) fn with_new_namespace(mut self) -> Self {
        self.settings.namespace = new_namespace();
        self
    }

    pub(super) fn with_lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    pub(super) fn with_long_lease(self) -> Self {
        self.with_lease(LONG_LEASE)
    }

    /// The default lease, and the grace.
    pub(super) fn lease(&self) -> Duration {
        self.settings.lease
    }

    pub(super) fn namespace(&self) -> &str {
        &self.settings.namespace
    }

    pub(super) fn builder(&self) -> Result<Builder> {
        (self.builder)(&self.settings)
    }

    pub(super) async fn client(&self) -> Result<Locks> {
        Ok(self.builder()?.connect().await?)
    }

    pub(super) async fn clients<const N: usize>(&self) -> Result<[Locks; N]> {
        let mut clients = try_join_all((0..N).map(|_| self.client())).await?;
        Ok(std::array::from_fn(|_| clients.remove(0)))
    }

    /// A builder whose client reaches the store over a line that the case can break.
    pub(super) fn faulty_builder(&self) -> Result<(Builder, Line)> {
        let mut line = Line::default();
        let mut builder = self.settings.without_voters();
        for address in &self.settings.addresses {
            builder = builder.voter(line.route(address, (self.tcp_server)(address), self.voter)?);
        }
        Ok((builder, line))
    }

    pub(super) async fn faulty_client(&self) -> Result<(Locks, Line)> {
        let (builder, line) = self.faulty_builder()?;
        Ok((builder.connect_timeout(PATIENCE).connect().await?, line))
    }

    /// A client in a process of its own, with these extra environment variables.
    pub(super) fn child(&self, environment: &[(&str, String)]) -> Result<Child> {
        Child::start(self.test, &self.settings, environment)
    }
}

fn new_namespace() -> String {
    static USED: AtomicUsize = AtomicUsize::new(0);
    format!("case{}", USED.fetch_add(1, Relaxed))
}

/// A runtime that does nothing unless its owner drives it.
pub(super) fn single_threaded() -> Result<Runtime> {
    Ok(runtime::Builder::new_current_thread().enable_all().build()?)
}

/// The body of the test at the path `test`, or, in a process that it started, of its child.
///
/// The case has a thread to itself, so it may block without holding up the clients' tasks.
pub fn run<S: Store, F: Future<Output = Result<()>> + 'static>(
    test: &'static str,
    case: fn(Rig) -> F,
) -> Result<()> {
    let runtime = runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    if let Some(settings) = child::settings()? {
        return runtime.block_on(child::serve(settings.builder::<S>()?));
    }
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::Builder::new().name(test.into()).spawn(move || {
        let _running = running;
        runtime.block_on(case(Rig::start::<S>(test)?))
    })?;
    if ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
        bail!("the case hung for {TIME_LIMIT:?}");
    }
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}
