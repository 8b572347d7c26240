//! How messages and time per acquisition grow with the numbers of voters and of clients.
//!
//! `ulimit -n 16384; cargo run --release -p turnlock-peer --example scaling`
//!
//! Everything is in this process, on loopback: each voter has a thread, and the clients share one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::task::JoinSet;
use tokio::time::sleep;
use turnlock_core::{Builder, Locks};
use turnlock_peer::{Address, Peer, Peers, Secret, Transport};
use turnlock_testkit::servers::Port;

const WARM_UP: Duration = Duration::from_millis(500);
const ROUND: Duration = Duration::from_millis(500);
const ROUNDS: usize = 5;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    println!(
        "| Transport | Voters | Clients | Messages per acquisition | µs per acquisition |\n|---|---|---|---|---|"
    );
    for transport in [Transport::Tcp, Transport::Udp] {
        for (voters, clients) in [(3, 1), (5, 1), (9, 1), (3, 10), (9, 10), (3, 100), (3, 1000)] {
            let (messages, micros) = measure(transport, voters, clients).await?;
            println!("| {transport} | {voters} | {clients} | {messages:.1} | {micros:.0} |");
        }
    }
    Ok(())
}

/// The median round, in which each client has one task that takes the same lock over and over.
async fn measure(transport: Transport, voters: usize, clients: usize) -> Result<(f64, f64)> {
    let ports = (0..voters).map(|_| Port::reserve()).collect::<Result<Vec<_>>>()?;
    let addresses = || ports.iter().map(|port| Address::from(port.address()));
    let peers = Peers::listed(addresses()).transport(transport).secret(Secret::generate());
    let serve = |address| peers.clone().listen(address).serve();
    let voters = addresses().map(serve).collect::<Result<Vec<_>, _>>()?;
    let mut all = Vec::new();
    for _ in 0..clients {
        let builder = peers.clone().voters()?.into_iter().fold(Locks::builder(), Builder::voter);
        all.push(builder.grace(Duration::from_secs(3)).connect().await?);
    }

    let (turns, ending, mut tasks) =
        (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)), JoinSet::new());
    for locks in all {
        let (turns, ending) = (turns.clone(), ending.clone());
        tasks.spawn(async move {
            while !ending.load(Relaxed) {
                let _guard = locks.lock("x").await?;
                turns.fetch_add(1, Relaxed);
            }
            locks.close().await;
            anyhow::Ok(())
        });
    }
    sleep(WARM_UP).await;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (start, turns_before, messages_before) = (Instant::now(), turns.load(Relaxed), messages(&voters));
        sleep(ROUND).await;
        let turns = (turns.load(Relaxed) - turns_before) as f64;
        ensure!(turns > 0.0, "no lock was granted");
        rounds.push((
            (messages(&voters) - messages_before) as f64 / turns,
            start.elapsed().as_micros() as f64 / turns,
        ));
    }
    ending.store(true, Relaxed);
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    rounds.sort_by(|a, b| a.1.total_cmp(&b.1));
    Ok(rounds[ROUNDS / 2])
}

/// Requests, their replies, and pushes.
fn messages(voters: &[Peer]) -> u64 {
    voters
        .iter()
        .map(|voter| voter.stats().traffic)
        .map(|traffic| 2 * traffic.requests + traffic.pushes)
        .sum()
}
