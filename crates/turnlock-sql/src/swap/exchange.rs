//! Getting one batch into the database.

use std::time::{Duration, Instant};

use turnlock_core::voter::protocol::voter::Marker;
use turnlock_core::voter::protocol::{Answer, Batch, Entry, Micros, Name, Notice};
use turnlock_core::{Error, ErrorKind};

use super::known::Known;
use super::plan::{self, Admission};
use super::rows::{Head, int};
use super::{Database, Reservation, Reset, Row, Select, Shared, Write, crowd};

/// After this many attempts in vain, a client asks the others to let it through.
const BEFORE_RESERVING: u32 = 2;

/// Something other than contention is wrong by then, such as a clock that jumps about.
const MOST_ATTEMPTS: u32 = 1000;

/// A larger write would take long to send, and on MySQL its cost grows with the square of its size.
const MOST_CHANGES: usize = 128;

/// A batch on its way.
pub(super) struct Exchange<'a> {
    shared: &'a Shared,
    database: &'a mut dyn Database,
    batch: &'a Batch,
    /// The entries that have not landed, a run for each name.
    pending: Vec<&'a [Entry]>,
    answers: Vec<Notice>,
    attempts: u32,
    /// How long the last write that failed took.
    last_failure: Micros,
    slowest_read: Duration,
    /// What is known was read during this exchange.
    informed: bool,
    /// When the first write failed, which ranks this exchange's reservations.
    since: Option<i64>,
    /// The version of the rows that it has reserved.
    reserved: i64,
}

enum Step {
    Answer(Answer),
    Reset(Reset),
    /// With the marker and the notices that hold if it lands.
    Write(Write, Marker, Vec<Vec<Notice>>),
    Read,
    /// Others have reserved all that is left.
    Wait,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(shared: &'a Shared, database: &'a mut dyn Database, batch: &'a Batch) -> Self {
        let mut pending: Vec<_> = batch.by_name().collect();
        pending.sort_by_key(|entries| &entries[0].name);
        let answers = Vec::new();
        Self {
            shared,
            database,
            batch,
            pending,
            answers,
            attempts: 0,
            last_failure: Micros::ZERO,
            slowest_read: Duration::ZERO,
            informed: false,
            since: None,
            reserved: 0,
        }
    }

    pub(super) async fn run(mut self) -> Result<Answer, Error> {
        while self.attempts < MOST_ATTEMPTS {
            match self.next_step() {
                Step::Answer(answer) => return Ok(answer),
                Step::Read => self.read().await?,
                Step::Reset(reset) => {
                    self.database.reset(&reset).await?;
                    self.attempts += 1;
                    self.read().await?;
                }
                Step::Write(write, marker, notices) => self.write(write, marker, notices).await?,
                Step::Wait => {
                    self.attempts += 1;
                    self.keep_off().await;
                    self.reserve().await?;
                    self.read().await?;
                }
            }
        }
        let cause = "the database took none of 1000 writes; check that its clock runs steadily";
        Err(Error::new(ErrorKind::Unreachable, cause))
    }

    fn next_step(&mut self) -> Step {
        let known = &mut *self.shared.known.lock();
        let window = known.clock.window(plan::shortest_lease(self.batch), self.attempts, self.last_failure);
        if let Some(head) =
            known.head.as_ref().filter(|_| self.pending.is_empty() && !self.batch.entries.is_empty())
        {
            return Step::Answer(head.marker.answer(std::mem::take(&mut self.answers), window.start));
        }
        let Head { era, mut marker, .. } = match plan::admit(known.head.as_ref(), self.batch, window) {
            Admission::Granted(head) if self.informed || self.can_guess(known, &head.marker) => head,
            Admission::Denied(answer) if self.informed => return Step::Answer(answer),
            Admission::After(reset) if self.informed => return Step::Reset(reset),
            _ => return Step::Read,
        };
        self.pending.retain(|entries| {
            let row = known.rows.get(&entries[0].name).filter(|_| self.informed);
            let answers =
                row.and_then(|row| crowd::answer(&row.queue, entries, self.batch, &marker, window.start));
            answers.map(|answers| self.answers.extend(answers)).is_none()
        });
        if self.pending.is_empty() {
            return Step::Answer(marker.answer(std::mem::take(&mut self.answers), window.start));
        }
        let raise = known.head.as_ref().and_then(|head| plan::raise(&head.marker, &mut marker, window));
        let (now, _) = window.bounds();
        let (mut changes, mut notices) = (Vec::new(), Vec::new());
        for entries in &self.pending {
            let name = &entries[0].name;
            let is_reserved =
                known.rows.get(name).is_some_and(|row| row.wanted.1 > now && row.version != self.reserved);
            // A holder waits for nobody: a reservation can outlast its lease.
            if is_reserved && !entries.iter().filter_map(plan::claim).any(|claim| claim.entered) {
                continue;
            } else if changes.len() == MOST_CHANGES {
                break;
            }
            let (change, answers) =
                plan::change(known.rows.remove(name), entries, self.batch, &marker, window);
            if let Some(last) = change.queue.claims.last() {
                marker.latest = marker.latest.max(last.ticket.stamp);
            }
            changes.push(change);
            notices.push(answers);
        }
        if changes.is_empty() {
            return Step::Wait;
        }
        Step::Write(Write { era, window, raise, changes }, marker, notices)
    }

    /// Whether a write without a read is likely to land.
    fn can_guess(&self, known: &Known, marker: &Marker) -> bool {
        let is_new = |entry: &Entry| plan::claim(entry).is_some_and(|claim| claim.kept.is_none());
        let guessable = |entries: &&[Entry]| match known.rows.get(&entries[0].name) {
            Some(row) => !crowd::is_hard_to_guess(&row.queue, entries),
            None => is_new(&entries[0]),
        };
        // The estimate of the time lags, and must not prolong a grace that the client has waited out.
        let in_grace = known.clock.now().time < marker.grace_until;
        !in_grace && !self.pending.is_empty() && self.pending.iter().all(guessable)
    }

    async fn write(&mut self, write: Write, marker: Marker, notices: Vec<Vec<Notice>>) -> Result<(), Error> {
        let asked = Instant::now();
        let written = self.database.write(&write).await?;
        if let Some(clock) = written.clock {
            self.shared.known.lock().clock.hear(clock, asked);
        }
        if !written.all {
            (self.attempts, self.last_failure) = (self.attempts + 1, asked.elapsed().into());
            self.since.get_or_insert(write.window.bounds().0);
            self.read().await?;
        }
        let mut landed = Vec::with_capacity(write.changes.len());
        {
            let known = &mut *self.shared.known.lock();
            for (change, notices) in write.changes.into_iter().zip(notices) {
                if written.all {
                    let row = Row { version: change.version, wanted: (0, 0), queue: change.queue };
                    known.keep(change.name.clone(), row);
                } else if known.rows.get(&change.name).is_none_or(|row| row.version != change.version) {
                    continue;
                }
                self.answers.extend(notices);
                landed.push(change.name);
            }
            if let Some(head) = known.head.as_mut().filter(|_| written.all) {
                head.marker = marker;
            }
        }
        self.pending.retain(|entries| landed.binary_search(&entries[0].name).is_err());
        if !written.all && self.attempts >= BEFORE_RESERVING && !self.pending.is_empty() {
            if self.attempts > BEFORE_RESERVING {
                self.keep_off().await;
            }
            self.reserve().await?;
            self.read().await?;
        }
        Ok(())
    }

    async fn keep_off(&mut self) {
        tokio::time::sleep(crowd::pause(self.attempts, self.slowest_read, plan::shortest_lease(self.batch)))
            .await;
    }

    async fn reserve(&mut self) -> Result<(), Error> {
        let (now, patience) = {
            let clock = &self.shared.known.lock().clock;
            (clock.now().time, clock.patience(self.attempts))
        };
        self.reserved = plan::new_version();
        // It has to last for this request, a read and a write.
        let (now, until) = (int(now.0), int((now + patience + patience).0));
        let reservation =
            Reservation { version: self.reserved, since: *self.since.get_or_insert(now), now, until };
        self.database.reserve(&self.names(), reservation).await
    }

    async fn read(&mut self) -> Result<(), Error> {
        let (names, asked) = (self.names(), Instant::now());
        let snapshot = self.shared.read(self.database, Select::Names(&names)).await?;
        self.slowest_read = self.slowest_read.max(asked.elapsed());
        self.shared.known.lock().learn(&names, snapshot);
        self.informed = true;
        Ok(())
    }

    fn names(&self) -> Vec<Name> {
        self.pending.iter().map(|entries| entries[0].name.clone()).collect()
    }
}
