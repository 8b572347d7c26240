//! Waiting for a condition, with a limit that only a real failure reaches.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// How long something that should happen soon may take on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Blocks until `condition` holds. `what` completes the sentence "gave up waiting until ...".
pub fn until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
