//! A scheduled job fires on ten hosts, and runs on one.
//!
//! A lock alone would not do: the job is over before the hosts with late clocks ask. The cooldown
//! keeps them out.
//!
//! `cargo run --example run_once [URL]`

use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

/// A little under the schedule's period of a minute, so that the next round finds the lock free.
const COOLDOWN: Duration = Duration::from_secs(50);

/// Returns whether this host ran the job.
async fn host(url: String, number: u32) -> Result<bool> {
    let locks = turnlock::connect(&url).await?;
    tokio::time::sleep(Duration::from_millis(20) * number).await;

    // With the process id in the name, the example can be run again at once.
    let name = format!("send-invoices/{}", std::process::id());
    let Some(guard) = locks.try_lock(&name).cooldown(COOLDOWN).await? else {
        println!("host {number} skips the job");
        return Ok(false);
    };
    println!("host {number} sends the invoices");
    guard.release().await?;
    Ok(true)
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("memory://".into());
    let fleet: JoinSet<_> = (0..10).map(|number| host(url.clone(), number)).collect();
    let ran = fleet.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(ran.iter().filter(|&&ran| ran).count(), 1);
    Ok(())
}
