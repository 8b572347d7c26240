//! Four services share a cap of three concurrent calls to a vendor's API.
//!
//! `cargo run --example concurrency_cap [URL]`

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

const CAP: u32 = 3;

/// Stands in for the vendor, and notes the most calls that it has had at once.
#[derive(Default)]
struct Vendor {
    open: AtomicU32,
    peak: AtomicU32,
}

impl Vendor {
    async fn call(&self) {
        self.peak.fetch_max(self.open.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_millis(50)).await;
        self.open.fetch_sub(1, SeqCst);
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("memory://".into());
    let vendor = Arc::new(Vendor::default());
    let mut calls = JoinSet::new();
    for _service in 0..4 {
        let locks = turnlock::connect(&url).await?;
        for _ in 0..10 {
            let (locks, vendor) = (locks.clone(), Arc::clone(&vendor));
            calls.spawn(
                async move { locks.lock("vendor").limit(CAP).run(async |_| vendor.call().await).await },
            );
        }
    }
    let made = calls.join_all().await.into_iter().collect::<Result<Vec<()>, _>>()?.len();

    let peak = vendor.peak.load(SeqCst);
    println!("{made} calls, at most {peak} at once");
    assert_eq!(peak, CAP);
    Ok(())
}
