//! The command's process, which is forked early and waits at a gate until the lock is held.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{ForkResult, Pid};

use super::leash::fork;
use crate::{exit, output};

/// Dropping a gate unopened ends the process behind it.
pub(super) struct Gate(PipeWriter);

impl Gate {
    /// Forks the process that will run `command`, with the signal mask `mask`.
    pub(super) fn fork(command: Command, mask: SigSet) -> io::Result<(Self, Pid)> {
        let (reader, writer) = io::pipe()?;
        match fork()? {
            ForkResult::Parent { child } => Ok((Self(writer), child)),
            ForkResult::Child => {
                drop(writer);
                process::exit(pass(reader, command, mask).into())
            }
        }
    }

    pub(super) fn open(mut self, token: u64) {
        // This fails only if the process was killed, which its parent hears of anyway.
        let _ = self.0.write_all(&token.to_ne_bytes());
    }
}

/// Returns only if the command was not run.
fn pass(mut gate: PipeReader, mut command: Command, mask: SigSet) -> u8 {
    let mut token = [0; 8];
    // The last resort, should turnlock and the watchdog be killed together.
    let tied = prctl::set_pdeathsig(Signal::SIGKILL).is_ok();
    if !tied || gate.read_exact(&mut token).is_err() || mask.thread_set_mask().is_err() {
        return exit::OS_ERROR;
    }
    let error = command.env("TURNLOCK_TOKEN", u64::from_ne_bytes(token).to_string()).exec();
    let program = command.get_program().to_string_lossy();
    let exists = program.contains('/') && Path::new(command.get_program()).exists();
    let program = if exists { output::printable(&program) } else { output::quotable(&program) };
    if error.kind() == ErrorKind::NotFound && exists {
        output::say(format!(
            "{program}: its interpreter was not found; check its #! line, and for CRLF line ends"
        ));
        return exit::NOT_FOUND;
    } else if error.kind() == ErrorKind::NotFound {
        let hint = if program.contains(' ') { "; for a shell command, use -c" } else { "" };
        output::say(format!("{program}: command not found{hint}"));
        return exit::NOT_FOUND;
    }
    output::say(format!("cannot run {program}: {error}"));
    exit::CANNOT_EXECUTE
}
