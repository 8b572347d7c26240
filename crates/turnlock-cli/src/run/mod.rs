//! `turnlock run`: a command that never outlives its lock.
//!
//! ```text
//! turnlock           holds the lock, and sends each new deadline to the watchdog
//! ├─ lock-watchdog   in a session of its own; ends the tree at the deadline, or if turnlock dies
//! │  └─ COMMAND      in turnlock's process group, with its terminal, files and signal settings
//! └─ cat             the witness, which shows whether a signal went to the whole group
//! ```
//!
//! All but `args` and `acquire` is written for Linux.

mod acquire;
mod args;
mod deadline;
mod gate;
mod hold;
mod leash;
mod message;
mod procfs;
mod signals;
mod tree;
mod watchdog;
mod witness;

use std::process::ExitCode;

pub(crate) use args::Args;
use leash::Leash;
use signals::{Blocked, Signals};

use crate::exit::Failure;
use crate::output;

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    args.check()?;
    let builder = args.store.builder()?;
    let blocked = Blocked::block()?;
    // Before there is any thread, and so that the forks overlap with connecting.
    let leash = Leash::fork(args.command(), blocked.inherited())?;
    let (status, interrupted) = crate::block_on(async {
        let mut signals = Signals::listen(&blocked)?;
        let (locks, guard) = tokio::select! {
            biased;
            signal = signals.fatal() => return Ok((signal?, signals.interrupted())),
            acquired = acquire::acquire(builder, args) => acquired?,
        };
        let status = hold::hold(&guard, locks.lease(), &leash, &mut signals).await;
        match guard.release().await {
            Err(error) if status.is_ok() && error.kind() != turnlock::ErrorKind::Lost => {
                output::say(format!("the command has ended, but {error}"));
            }
            _ => {}
        }
        Ok((status?, signals.interrupted()))
    })?;
    drop(leash);
    Ok(signals::exit_like(status, interrupted))
}
