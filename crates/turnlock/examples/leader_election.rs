//! Leader election with fail-over: whoever holds the lock leads, and anybody can watch who that is.
//!
//! `cargo run --example leader_election [URL]`

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use turnlock::{ErrorKind, Locks};

/// Leads whenever it can. `run` cancels the work if the lock is lost.
async fn candidate(locks: Locks, name: &'static str) {
    loop {
        let term = locks.lock("leader").label(name).run(async |guard| {
            loop {
                println!("{name} is at work, with token {}", guard.token());
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        let Err(error) = term.await;
        eprintln!("{name} does not lead: {error}");
        if error.kind() != ErrorKind::Lost {
            return;
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("memory://".into());
    let mut candidates = HashMap::new();
    for name in ["node-1", "node-2", "node-3"] {
        candidates.insert(name, tokio::spawn(candidate(turnlock::connect(&url).await?, name)));
    }

    // Stop each leader as soon as it is seen, until all have had a term.
    let mut leaders = turnlock::connect(&url).await?.watch("leader");
    let mut last_token = None;
    while !candidates.is_empty() {
        let holders = leaders.next().await.context("the watch ended")??;
        assert!(holders.len() <= 1, "two leaders: {holders:?}");
        let Some(leader) = holders.first() else { continue };
        let Some(task) = candidates.remove(leader.label.as_str()) else { continue };
        println!("the leader is {}; stopping it", leader.label);
        assert!(last_token.replace(leader.token) < Some(leader.token), "the token did not rise");
        task.abort();
    }
    Ok(())
}
