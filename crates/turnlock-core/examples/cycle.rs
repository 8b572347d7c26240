//! Times a cycle on the memory voter, where the engine's own costs show most.
//!
//! For what tracing and metrics cost when nobody listens, compare release builds with
//! `--features tracing/max_level_off`, with no feature, and with `--features metrics`.

use std::time::Instant;

use turnlock_core::{Error, Locks, MemoryVoter};

const ROUNDS: usize = 101;
const CYCLES: u32 = 2_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let locks = Locks::builder().voter(MemoryVoter::new()).connect().await?;
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for _ in 0..CYCLES {
            drop(locks.lock("x").await?);
        }
        times.push(start.elapsed() / CYCLES);
    }
    times.sort();
    println!("{:?} a cycle, the median of {ROUNDS} rounds", times[ROUNDS / 2]);
    Ok(())
}
