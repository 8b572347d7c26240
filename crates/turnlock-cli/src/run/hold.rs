//! While the command runs: feeding the watchdog, forwarding signals, and following Ctrl-Z.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use tokio::time::sleep;
use turnlock::{Guard, Loss};

use super::deadline::{self, Deadline};
use super::leash::Leash;
use super::message::{Order, Report};
use super::procfs::Stat;
use super::signals::{self, Signals};
use super::witness::Witness;
use crate::exit::{self, Failure};
use crate::output;

/// timeout(1) and systemd signal turnlock first and the others just after, which is one signal.
const SETTLE: Duration = Duration::from_millis(20);

struct Hold<'a> {
    guard: &'a Guard,
    lease: Duration,
    leash: &'a Leash,
    /// The command has been sent TSTP, and no CONT since.
    suspending: Cell<bool>,
    loss: Cell<Option<Loss>>,
}

/// Runs the command. Whatever this returns, the lock may then be released.
pub(super) async fn hold(
    guard: &Guard,
    lease: Duration,
    leash: &Leash,
    signals: &mut Signals,
) -> Result<ExitStatus, Failure> {
    let hold = Hold { guard, lease, leash, suspending: Cell::new(false), loss: Cell::new(None) };
    tokio::select! {
        // In this order: the witness is there before the command, and TSTP is seen before its effect.
        biased;
        Err(error) = hold.forward(signals) => Err(error.into()),
        result = hold.follow() => result,
        never = hold.feed() => match never {},
    }
}

impl Hold<'_> {
    /// Starts the command, and keeps the watchdog's deadline up with the renewals.
    async fn feed(&self) -> Infallible {
        let renewals = async {
            let mut start = Some(Order::Start { token: self.guard.token().get() });
            loop {
                // The clock is read first, so that a pause in between makes the deadline earlier.
                let (now, remaining) = (deadline::now(), self.guard.remaining());
                // Zero may mean revoked, and then the last deadline still leaves time for TERM.
                if !remaining.is_zero() {
                    self.leash.order(Order::Extend(Deadline::before(now + remaining, self.lease)));
                }
                // A grant that arrived late is renewed first, or the command would start only to be ended.
                if let Some(start) = start.take_if(|_| remaining > self.lease / 2) {
                    self.leash.order(start);
                }
                sleep((self.lease / 32).min(Duration::from_secs(60))).await;
            }
        };
        tokio::select! {
            biased;
            never = renewals => never,
            loss = self.guard.lost() => self.loss.set(Some(loss)),
        }
        self.leash.order(Order::End);
        std::future::pending().await
    }

    async fn forward(&self, signals: &mut Signals) -> io::Result<Infallible> {
        let mut witness = Witness::start();
        loop {
            let mut received = vec![signals.next().await?];
            self.note(received[0].signal);
            sleep(SETTLE).await;
            while let Some(more) = signals.try_next()? {
                self.note(more.signal);
                received.push(more);
            }
            // A TSTP that a CONT has undone would stop the command a second time.
            if !self.suspending.get() {
                received.retain(|received| received.signal != Signal::SIGTSTP);
            }
            received.dedup_by_key(|received| received.signal);
            let seen = witness.and_then(Witness::testify).unwrap_or_else(SigSet::empty);
            witness = Witness::start();
            for signals::Received { signal, typed } in received {
                self.leash.order(Order::Forward { signal, went_to_group: typed || seen.contains(signal) });
            }
        }
    }

    fn note(&self, signal: Signal) {
        if matches!(signal, Signal::SIGTSTP | Signal::SIGCONT) {
            self.suspending.set(signal == Signal::SIGTSTP);
        }
    }

    /// Waits for the command's end.
    async fn follow(&self) -> Result<ExitStatus, Failure> {
        let mut reports = self.leash.reports()?;
        loop {
            match reports.next().await {
                Some(Report::Finished(status)) => return Ok(status),
                Some(Report::Ended) => return Err(self.lost()),
                // A debugger's STOP is not the shell's business, but an editor's answer to TSTP is.
                Some(Report::Suspended { command, signal }) => {
                    let job_control = self.suspending.get() || signal == Signal::SIGTSTP as i32;
                    if job_control && Stat::of(command).is_some_and(|stat| stat.is_stopped()) {
                        self.suspend();
                    }
                }
                None => {
                    return Err(Failure::new(exit::OS_ERROR, "the watchdog died, so the command was killed"));
                }
            }
        }
    }

    /// Stops along with the command, which is how the shell learns of it.
    fn suspend(&self) {
        if io::stderr().is_terminal() {
            let left = output::rounded(Deadline::before(self.guard.remaining(), self.lease).term);
            let name = self.guard.name();
            output::say(format!(
                "{name:?} is not renewed while suspended; resume within {left}, or the command is ended"
            ));
        }
        signals::suffer(Signal::SIGTSTP);
    }

    fn lost(&self) -> Failure {
        let cause = match self.loss.get() {
            Some(Loss::Revoked) => "it was revoked",
            _ => {
                "it could not be renewed in time (the store was silent or refused, or turnlock was suspended)"
            }
        };
        Failure::new(exit::LOST, format!("lost {:?}, so the command was ended: {cause}", self.guard.name()))
    }
}
