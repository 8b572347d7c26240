//! Several services take turns to append to one file, which rejects a stale token.
//!
//! `cargo run --example fenced_file [URL]`

use std::fs;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;
use tokio::task::JoinSet;

const SERVICES: usize = 3;
const ENTRIES: usize = 5;

/// The resource. A holder can stall between looking at its guard and writing, so the last
/// word belongs here: no token below the highest so far is accepted.
struct Ledger {
    file: NamedTempFile,
    highest: u64,
}

impl Ledger {
    fn append(&mut self, token: u64, entry: &str) -> Result<()> {
        ensure!(token >= self.highest, "token {token} is stale: {} has written since", self.highest);
        self.highest = token;
        Ok(writeln!(self.file, "{token} {entry}")?)
    }
}

async fn service(url: String, number: usize, ledger: Arc<Mutex<Ledger>>) -> Result<()> {
    let locks = turnlock::connect(&url).await?;
    for entry in 0..ENTRIES {
        let guard = locks.lock("ledger").label(format!("service {number}")).await?;
        ledger.lock().unwrap().append(guard.token().get(), &format!("service {number}, entry {entry}"))?;
        guard.release().await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("memory://".into());
    let ledger = Arc::new(Mutex::new(Ledger { file: NamedTempFile::new()?, highest: 0 }));

    // This service takes the lock and stalls, until an operator takes the lock away.
    let locks = turnlock::connect(&url).await?;
    let stalled = locks.lock("ledger").lease(Duration::from_secs(1)).await?;
    locks.revoke("ledger").await?;

    let services: JoinSet<_> = (0..SERVICES).map(|n| service(url.clone(), n, Arc::clone(&ledger))).collect();
    services.join_all().await.into_iter().collect::<Result<()>>()?;

    // It wakes up, and writes without a look at its guard.
    let mut ledger = ledger.lock().unwrap();
    let refusal = ledger.append(stalled.token().get(), "too late").expect_err("a stale token was accepted");

    let text = fs::read_to_string(ledger.file.path())?;
    println!("{text}rejected: {refusal}");
    assert_eq!(text.lines().count(), SERVICES * ENTRIES);
    Ok(())
}
