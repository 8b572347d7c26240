//! The true time, and what happened when.

use std::fmt::Arguments;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::stage::referee::Violation;

/// Far more polls than one instant has work for.
const SPIN: u32 = 20_000;

#[derive(Debug)]
pub(super) struct Journal {
    start: Instant,
    trace: Option<Mutex<Vec<String>>>,
    violation: OnceLock<Violation>,
    /// An instant, and the polls made in it.
    polls: Mutex<(u64, u32)>,
}

impl Journal {
    pub(super) fn new(traced: bool) -> Self {
        let trace = traced.then(Mutex::default);
        Self { start: Instant::now(), trace, violation: OnceLock::new(), polls: Mutex::default() }
    }

    /// Microseconds since the start. Tokio's timers move it in whole milliseconds.
    pub(super) fn now(&self) -> u64 {
        self.start.elapsed().as_micros() as u64
    }

    pub(super) fn instant(&self, time: u64) -> Instant {
        self.start + Duration::from_micros(time)
    }

    pub(super) fn note(&self, event: Arguments<'_>) {
        if let Some(trace) = self.trace.as_ref().filter(|_| self.violation().is_none()) {
            trace.lock().push(format!("{:>6} ms  {event}", self.now() / 1000));
        }
    }

    /// Only the first violation is kept: the rest may follow from it.
    pub(super) fn require(&self, holds: bool, otherwise: Violation) {
        if !holds {
            self.note(format_args!("{otherwise:?}"));
            _ = self.violation.set(otherwise);
        }
    }

    pub(super) fn count_poll(&self, now: u64) {
        let mut polls = self.polls.lock();
        *polls = (now, if polls.0 == now { polls.1 + 1 } else { 0 });
        self.require(polls.1 < SPIN, Violation::Spin);
    }

    pub(super) fn violation(&self) -> Option<Violation> {
        self.violation.get().copied()
    }

    pub(super) fn take_trace(&self) -> Vec<String> {
        self.trace.as_ref().map(|trace| std::mem::take(&mut *trace.lock())).unwrap_or_default()
    }
}
