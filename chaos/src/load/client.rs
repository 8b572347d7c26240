//! The client under load. It has a process to itself, so that nothing of the fixtures is measured.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use turnlock::{Guard, Locks};
use turnlock_testkit::worker::{self, Worker};

use super::usage::{Gauge, Usage};
use crate::stores;

/// How many requests a client has under way at once.
const AT_ONCE: usize = 1000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Order {
    /// Does nothing but report.
    Look,
    /// Takes and releases one lock.
    Touch,
    /// Takes so many locks, and holds them for longer than a lease.
    Hold(usize),
    /// Releases those. Fails if any was lost.
    Release,
    Queue {
        count: usize,
        labelled: bool,
    },
    /// Takes and releases so many different names.
    PassThrough(usize),
    Close,
}

/// The parent's end.
pub(super) struct Client(Worker);

impl Client {
    pub(super) fn start(url: &str, lease: Duration) -> Result<Self> {
        Worker::start("load-client", &(url, lease)).map(Self)
    }

    /// Returns what the client takes up once it has obeyed.
    pub(super) fn ask(&mut self, order: Order) -> Result<Usage> {
        self.0.send(&order)?;
        self.0.receive::<Result<Usage, String>>()?.map_err(Error::msg)
    }
}

/// The client's `main`.
pub(crate) fn serve() -> Result<()> {
    let (url, lease): (String, Duration) = worker::from_parent()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let gauge = Gauge::start(runtime.handle())?;
    let locks = runtime.block_on(stores::builder(&url)?.grace(lease).connect())?;
    let mut guards = Vec::new();
    while let Ok(order) = worker::from_parent() {
        let usage = runtime.block_on(obey(order, &locks, &mut guards)).and_then(|()| gauge.read());
        worker::to_parent(&usage.map_err(|error| format!("{error:#}")))?;
    }
    Ok(())
}

async fn obey(order: Order, locks: &Locks, guards: &mut Vec<Guard>) -> Result<()> {
    match order {
        Order::Look => {}
        Order::Touch => locks.lock("first").await?.release().await?,
        Order::Hold(count) => *guards = hold(locks, count).await?,
        Order::Release => release(std::mem::take(guards)).await?,
        Order::Queue { count, labelled } => queue(locks, count, labelled).await?,
        Order::PassThrough(count) => pass_through(locks, count).await?,
        Order::Close => locks.close().await,
    }
    Ok(())
}

async fn hold(locks: &Locks, count: usize) -> Result<Vec<Guard>> {
    let requests = stream::iter(0..count).map(|number| locks.lock(format!("held/{number}")).into_future());
    let guards = requests.buffer_unordered(AT_ONCE).try_collect().await?;
    sleep(locks.lease() * 5 / 4).await;
    Ok(guards)
}

async fn release(guards: Vec<Guard>) -> Result<()> {
    let lost = guards.iter().filter(|guard| !guard.is_held()).count();
    ensure!(lost == 0, "{lost} of {} locks were lost", guards.len());
    Ok(stream::iter(guards).map(Guard::release).buffer_unordered(AT_ONCE).try_collect().await?)
}

/// Has `count` tasks wait behind a long hold, and then each take the lock once.
async fn queue(locks: &Locks, count: usize, labelled: bool) -> Result<()> {
    let (first, last_token) = (locks.lock("queue").await?, AtomicU64::new(0));
    let waiter = async |number: usize| {
        let request = locks.lock("queue");
        let guard = if labelled { request.label(number.to_string()).await? } else { request.await? };
        ensure!(last_token.swap(guard.token().get(), Relaxed) < guard.token().get(), "a token did not rise");
        Ok(())
    };
    let holder = async {
        sleep(locks.lease() / 2).await;
        ensure!(last_token.load(Relaxed) == 0, "a waiter entered beside the holder");
        Ok(first.release().await?)
    };
    tokio::try_join!(stream::iter(0..count).map(waiter).buffer_unordered(count).try_collect::<()>(), holder)
        .map(drop)
}

async fn pass_through(locks: &Locks, count: usize) -> Result<()> {
    let cycle = async |number| locks.lock(format!("brief/{number}")).await?.release().await;
    Ok(stream::iter(0..count).map(cycle).buffer_unordered(AT_ONCE).try_collect().await?)
}
