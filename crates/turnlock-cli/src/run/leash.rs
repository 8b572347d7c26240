//! Turnlock's end of the watchdog.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::process::{self, Command};
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult, Pid};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use super::message::{Frame, Order, Report};
use super::procfs::{self, Birth};
use super::{tree, watchdog};
use crate::exit::{self, Failure};
use crate::output;

pub(super) struct Leash {
    watchdog: Pid,
    orders: PipeWriter,
    reports: PipeReader,
    /// The command was started, and the watchdog has not said that it is over.
    running: Cell<bool>,
}

impl Leash {
    /// Forks the watchdog. No thread may have been started yet.
    pub(super) fn fork(command: Command, mask: SigSet) -> Result<Self, Failure> {
        if !procfs::is_ours() {
            let message = "cannot watch over the command without /proc; mount it in this PID namespace";
            return Err(Failure::new(exit::OS_ERROR, message));
        }
        // If the watchdog is killed, its orphans come here.
        prctl::set_child_subreaper(true)?;
        let ((their_orders, orders), (reports, their_reports)) = (io::pipe()?, io::pipe()?);
        let ForkResult::Parent { child: watchdog } = fork()? else {
            drop((orders, reports));
            match watchdog::serve(their_orders, their_reports, command, mask) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    output::say(format!("the watchdog failed: {error}"));
                    process::exit(exit::OS_ERROR.into())
                }
                _ => process::exit(0),
            }
        };
        leave_pipes_to_command();
        Ok(Self { watchdog, orders, reports, running: Cell::new(false) })
    }

    pub(super) fn order(&self, order: Order) {
        if matches!(order, Order::Start { .. }) {
            self.running.set(true);
        }
        // If the watchdog is gone, its reports say so.
        let _ = order.send(&self.orders);
        // Somebody may have stopped it. Left to itself, it would wake only at the deadline.
        let _ = kill(self.watchdog, Signal::SIGCONT);
    }

    pub(super) fn reports(&self) -> io::Result<Reports<'_>> {
        Ok(Reports { leash: self, pipe: Receiver::from_owned_fd(self.reports.try_clone()?.into())? })
    }

    /// Kills the watchdog and the tree, and returns once they are dead.
    fn kill_all(&self) {
        // Children that are older than the watchdog were started by a shell that exec'd turnlock.
        let born = Birth::of(self.watchdog);
        let is_older = |pid| Birth::of(pid).zip(born).is_some_and(|(birth, born)| birth.is_before(born));
        // One search can miss a process whose parent dies meanwhile.
        let mut empty_searches = 0;
        while empty_searches < 2 {
            let tree = tree::descendants(|pid| !is_older(pid));
            empty_searches = if tree.is_empty() { empty_searches + 1 } else { 0 };
            let immune = tree::signal(&tree, Signal::SIGKILL);
            std::thread::sleep(Duration::from_millis(if immune.is_some() { 250 } else { 2 }));
            // The dead stay in the tree until they are collected.
            while let Ok(Some(_)) = rustix::process::wait(rustix::process::WaitOptions::NOHANG) {}
        }
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        self.order(Order::End);
        let _ = waitpid(self.watchdog, None);
    }
}

/// The watchdog's reports. Dropping this before the last one kills the tree, so that no error or
/// panic gets as far as releasing the lock while the command runs.
pub(super) struct Reports<'a> {
    leash: &'a Leash,
    pipe: Receiver,
}

impl Reports<'_> {
    /// `None` if the watchdog has died. Frames arrive whole, so cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Option<Report> {
        let mut frame = Frame::default();
        self.pipe.read_exact(frame.as_flattened_mut()).await.ok()?;
        let report = Report::decode(frame);
        self.leash.running.set(matches!(report, Report::Suspended { .. }));
        Some(report)
    }
}

impl Drop for Reports<'_> {
    fn drop(&mut self) {
        if self.leash.running.take() {
            self.leash.kill_all();
        }
    }
}

#[expect(
    unsafe_code,
    reason = "std cannot fork without exec, and a second exec would double the start-up time"
)]
pub(super) fn fork() -> nix::Result<ForkResult> {
    // SAFETY: both callers run before their process has a second thread, so the child may do anything.
    unsafe { unistd::fork() }
}

/// Lets go of stdin and stdout, so that the rest of a pipeline sees when the command closes them.
pub(super) fn leave_pipes_to_command() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null));
    }
}
