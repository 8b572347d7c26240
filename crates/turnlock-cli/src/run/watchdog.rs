//! The process that ends the command's tree on time, whatever becomes of turnlock.

use std::ffi::CStr;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::{Pid, getpgid, getpgrp, setsid};
use rustix::process::{WaitOptions, setpriority_process, wait};

use super::deadline::{self, Deadline};
use super::gate::Gate;
use super::message::{Frame, Order, Report};
use super::{leash, procfs, tree};
use crate::output;

/// It has no "turnlock" in it, so that killing turnlock by name spares the watchdog.
const TITLE: &CStr = c"lock-watchdog";

/// The least gap between rounds of KILL. A round misses what is forked while it goes on.
const KILL_AGAIN: Duration = Duration::from_millis(2);

/// How a program says that HUP, INT, QUIT or TERM ended it, though it caught the signal.
const SIGNAL_CODES: [i32; 4] = [129, 130, 131, 143];

const HIGHEST_PRIORITY: i32 = -20;

struct Watchdog {
    /// Gone once turnlock has closed its end.
    orders: Option<PipeReader>,
    reports: PipeWriter,
    command: Pid,
    /// The command's pid may now be another's.
    reaped: bool,
    /// Turnlock was sent TERM, so however the command ends, it does not do so by itself.
    terminated: bool,
    /// Turnlock's process group.
    group: Pid,
    gate: Option<Gate>,
    deadline: Option<Deadline>,
    /// Once the tree has had TERM: what to report when it is gone, and when KILL is due.
    ending: Option<(Report, Duration)>,
    warned: bool,
}

/// The whole life of the forked process.
pub(super) fn serve(
    orders: PipeReader,
    reports: PipeWriter,
    command: Command,
    mask: SigSet,
) -> io::Result<()> {
    SigSet::all().thread_block()?;
    prctl::set_child_subreaper(true)?;
    let group = getpgrp();
    let (gate, command) = Gate::fork(command, mask)?;
    // Out of reach of what is sent to the job. A mere process group would not do: a parent
    // elsewhere in the session changes how the kernel treats the job's stop signals.
    setsid()?;
    // Where it is allowed, so that a busy host runs the watchdog in time. The command keeps its own.
    let _ = setpriority_process(None, HIGHEST_PRIORITY);
    prctl::set_name(TITLE)?;
    let _ = procfs::retitle(TITLE.to_bytes());
    leash::leave_pipes_to_command();
    let (orders, gate) = (Some(orders), Some(gate));
    Watchdog {
        orders,
        reports,
        command,
        reaped: false,
        terminated: false,
        group,
        gate,
        deadline: None,
        ending: None,
        warned: false,
    }
    .watch()
}

impl Watchdog {
    fn watch(mut self) -> io::Result<()> {
        let wakers = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGCONT]);
        let wakers = SignalFd::with_flags(&wakers, SfdFlags::SFD_NONBLOCK)?;
        // The alarm's signal is CONT, so that it wakes even a watchdog that somebody has stopped.
        let ring = SigevNotify::SigevSignal { signal: Signal::SIGCONT, si_value: 0 };
        let mut alarm = Timer::new(ClockId::CLOCK_BOOTTIME, SigEvent::new(ring))?;
        loop {
            while wakers.read_signal()?.is_some() {}
            while let Some(order) = self.next_order()? {
                self.obey(order);
            }
            if self.deadline.is_some_and(|deadline| deadline.term <= deadline::now()) {
                self.end(Report::Ended);
            }
            if let Some(report) = self.reap() {
                return report.send(&self.reports);
            }
            if let Some(due) = self.kill_if_due().or(self.deadline.map(|deadline| deadline.term)) {
                alarm.set(Expiration::OneShot(due.into()), TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
            }
            let sources = self.orders.iter().map(AsFd::as_fd).chain([wakers.as_fd()]);
            let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            poll(&mut sources, PollTimeout::NONE)?;
        }
    }

    fn next_order(&mut self) -> io::Result<Option<Order>> {
        let Some(pipe) = &mut self.orders else { return Ok(None) };
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? == 0 {
            return Ok(None);
        }
        let mut frame = Frame::default();
        if pipe.read_exact(frame.as_flattened_mut()).is_err() {
            self.orders = None;
            return Ok(Some(Order::End));
        }
        Order::decode(frame).map(Some)
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Extend(deadline) => self.deadline = Some(deadline),
            Order::Start { token } => {
                let in_time = self.deadline.is_some_and(|deadline| deadline::now() < deadline.term);
                match self.gate.take_if(|_| in_time) {
                    Some(gate) => gate.open(token),
                    None => self.end(Report::Ended),
                }
            }
            Order::Forward { signal, went_to_group } => {
                self.terminated |= signal == Signal::SIGTERM;
                if !(self.reaped || went_to_group && getpgid(Some(self.command)) == Ok(self.group)) {
                    let _ = kill(self.command, signal);
                }
            }
            Order::End => self.end(Report::Ended),
        }
    }

    /// Asks the tree to end, if that has not been done yet.
    fn end(&mut self, report: Report) {
        if self.ending.is_some() {
            return;
        }
        let now = deadline::now();
        let due = self.deadline.map_or(now, |deadline| deadline.kill_after_term_at(now));
        self.ending = Some((report, due));
        if self.gate.is_none() && now < due {
            let tree = tree::descendants(|_| true);
            tree::signal(&tree, Signal::SIGTERM);
            // A stopped process would not see it.
            tree::signal(&tree, Signal::SIGCONT);
        }
        self.gate = None;
    }

    /// Collects ended children. Returns the last report once there is nothing more to watch.
    fn reap(&mut self) -> Option<Report> {
        loop {
            let (pid, status) = match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(change) => change?,
                Err(_no_children) => return Some(self.ending.map_or(Report::Ended, |(report, _)| report)),
            };
            self.reaped |= pid.as_raw_pid() == self.command.as_raw() && !status.stopped();
            if pid.as_raw_pid() != self.command.as_raw() || self.ending.is_some() {
                continue;
            }
            let finished = Report::Finished(ExitStatus::from_raw(status.as_raw()));
            if let Some(signal) = status.stopping_signal() {
                let _ = Report::Suspended { command: self.command, signal }.send(&self.reports);
            } else if status
                .exit_status()
                .is_some_and(|code| !self.terminated && !SIGNAL_CODES.contains(&code))
            {
                return Some(finished);
            } else {
                // A shell that was killed leaves its unfinished work running, which is no daemon.
                self.end(finished);
            }
        }
    }

    /// While the tree is ending, returns when to come back.
    fn kill_if_due(&mut self) -> Option<Duration> {
        let (_, due) = self.ending?;
        let Some(overdue) = deadline::now().checked_sub(due) else { return Some(due) };
        let immune = tree::signal(&tree::descendants(|_| true), Signal::SIGKILL);
        if let Some(pid) = immune.filter(|_| !self.warned) {
            self.warned = true;
            output::say(format!(
                "not allowed to kill process {pid}, which may outlive the lock; run turnlock as its user"
            ));
        }
        Some(deadline::now() + KILL_AGAIN.max(overdue / 4))
    }
}
