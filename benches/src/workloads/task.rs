//! One task's loop of cycles, and what it counts.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::referee::Seat;
use crate::contender::Locker;

pub(crate) struct Task {
    id: u32,
    seat: &'static Seat,
    hold: Duration,
    /// The measured time, which follows the warm-up.
    window: Range<Instant>,
    asked: Instant,
    cycles: u64,
    unfinished: bool,
    waits: Histogram<u32>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tally {
    pub cycles: u64,
    pub unfinished: bool,
    /// Nanoseconds, and how many waits took that long.
    pub waits: Vec<(u64, u32)>,
}

/// A histogram of nanoseconds, to within 1%, that never grows during a round.
pub(super) fn histogram() -> Histogram<u32> {
    Histogram::new_with_max(1 << 40, 2).expect("the bounds are valid")
}

impl Task {
    pub(super) fn new(id: u32, seat: &'static Seat, hold: Duration, window: Range<Instant>) -> Self {
        let asked = window.start;
        Self { id, seat, hold, window, asked, cycles: 0, unfinished: false, waits: histogram() }
    }

    /// Differs among all the tasks of a round.
    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// The critical section.
    pub(crate) async fn inside(&mut self, token: Option<u64>) -> Result<()> {
        self.seat.enter(token)?;
        self.count(Instant::now());
        let hold = self.hold;
        if !hold.is_zero() {
            // tokio's timer would round 1 ms up to about 2.
            tokio::task::spawn_blocking(move || std::thread::sleep(hold)).await?;
        }
        self.seat.leave();
        Ok(())
    }

    /// The same, for a shared holder.
    pub(crate) fn read(&mut self) -> Result<()> {
        self.seat.read()?;
        self.count(Instant::now());
        Ok(())
    }

    fn count(&mut self, entered: Instant) {
        if entered >= self.window.start {
            self.unfinished = entered >= self.window.end;
            self.cycles += u64::from(!self.unfinished);
            let wait = entered.min(self.window.end) - self.asked;
            self.waits.saturating_record(wait.as_nanos() as u64);
        }
    }

    /// Finishes its last cycle rather than cancel it, which would leave a rival's lock taken.
    pub(super) async fn run(
        mut self,
        mut locker: Box<dyn Locker>,
        locks: Arc<[(String, &'static Seat)]>,
        mut pick: impl FnMut() -> usize,
    ) -> Result<Self> {
        loop {
            self.asked = Instant::now();
            if self.asked >= self.window.end {
                return Ok(self);
            }
            let (name, seat) = &locks[pick()];
            self.seat = seat;
            locker.cycle(name, &mut self).await?;
        }
    }

    pub(super) fn tally(&self) -> Tally {
        let waits = self.waits.iter_recorded();
        Tally {
            cycles: self.cycles,
            unfinished: self.unfinished,
            waits: waits.map(|wait| (wait.value_iterated_to(), wait.count_at_value())).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use turnlock_testkit::process::ScratchDir;

    use super::*;

    #[test]
    fn an_unfinished_wait_counts_until_the_end_but_is_no_cycle() -> Result<()> {
        let dir = ScratchDir::new()?;
        let seat = &super::super::referee::seats(&dir.path().join("seats"), 1)?[0];
        let zero = Instant::now();
        let at = |nanos| zero + Duration::from_nanos(nanos);
        let mut task = Task::new(0, seat, Duration::ZERO, at(10)..at(100));
        for (asked, entered) in [(0, 5), (5, 25), (30, 900)] {
            task.asked = at(asked);
            task.count(at(entered));
        }
        let tally = task.tally();
        assert_eq!((tally.cycles, tally.unfinished), (1, true));
        assert_eq!(tally.waits, [(20, 1), (70, 1)]);
        Ok(())
    }
}
