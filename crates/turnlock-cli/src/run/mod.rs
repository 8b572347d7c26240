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

use std::process::{ExitCode, ExitStatus};
use std::time::Instant;

pub(crate) use args::Args;
use leash::Leash;
use signals::{Blocked, Signals};
use turnlock::{Builder, ErrorKind};

use crate::exit::Failure;
use crate::output;

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    args.check()?;
    let blocked = Blocked::block()?;
    // Before there is any thread, which even reading a URL can start. The forks overlap with connecting.
    let leash = Leash::fork(args.command(), blocked.inherited())?;
    let builder = args.store.builder()?;
    let (status, interrupted) = crate::block_on(async {
        let mut signals = Signals::listen(&blocked)?;
        let status = take_turn(builder, args, &leash, &mut signals).await?;
        Ok((status, signals.interrupted()))
    })?;
    drop(leash);
    Ok(signals::exit_like(status, interrupted))
}

/// Returns how the command ended, or how a signal would have ended it before it began.
async fn take_turn(
    builder: Builder,
    args: &Args,
    leash: &Leash,
    signals: &mut Signals,
) -> Result<ExitStatus, Failure> {
    let start = Instant::now();
    let locks = tokio::select! {
        biased;
        status = signals.fatal() => return Ok(status?),
        locks = acquire::connect(builder, args) => locks?,
    };
    let acquired = tokio::select! {
        biased;
        status = signals.fatal() => Err(status.map_err(Failure::from)),
        guard = acquire::acquire(&locks, args, start) => guard.map_err(Err),
    };
    let guard = match acquired {
        Ok(guard) => guard,
        Err(end) => {
            // Dying of Ctrl-C would skip the library's flush at exit, and leave the claim queued.
            locks.close().await;
            return end;
        }
    };
    let status = hold::hold(&guard, locks.lease(), leash, signals).await;
    match guard.release().await {
        Err(error) if status.is_ok() && error.kind() != ErrorKind::Lost => {
            output::say(format!("the command has ended, but its release was not confirmed: {error}"));
        }
        _ => {}
    }
    status
}
