//! The fenced counters that the clients change, and the history of their visits.
//!
//! A task tells the resource of each step and waits for the answer, so the history is whole up to
//! the moment at which a client is killed.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use turnlock::Mode;
use turnlock_testkit::process::ScratchDir;

/// One acquisition. Times are on the host's monotonic clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Visit {
    pub client: usize,
    pub name: String,
    pub mode: Mode,
    /// Rivals have none.
    pub token: Option<u64>,
    pub asked: Duration,
    /// When the voters are known to have had its claim: at the latest, when it entered.
    pub queued: Duration,
    pub from: Duration,
    /// When it let go, or else until when its guard had said that it was sure to be held.
    pub to: Duration,
}

/// What a task tells the resource. The answer is a counter's value, unless the token is stale.
#[derive(Serialize, Deserialize)]
pub(crate) enum Step {
    Enter(Visit),
    HeldUntil(Duration),
    Write(u64),
    Leave(Duration),
    /// An acquisition failed in a way that no fault excuses.
    Fail(String),
}

#[derive(Default)]
pub(crate) struct Counter {
    pub value: u64,
    /// How many increments were accepted.
    pub increments: u64,
    highest_token: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub visits: Vec<Visit>,
    pub counters: HashMap<String, Counter>,
    /// How many late writes the tokens kept out.
    pub fenced: usize,
    pub failures: Vec<String>,
}

impl Ledger {
    fn take(&mut self, step: Step, current: &mut usize) -> Option<u64> {
        let mut write = None;
        match step {
            Step::Enter(visit) => {
                *current = self.visits.len();
                self.visits.push(visit);
            }
            Step::Write(value) => write = Some(value),
            Step::HeldUntil(until) => self.visits[*current].to = until.max(self.visits[*current].to),
            Step::Leave(at) => self.visits[*current].to = at.min(self.visits[*current].to),
            Step::Fail(message) => {
                self.failures.push(message);
                return None;
            }
        }
        let visit = self.visits.get(*current).filter(|visit| visit.mode == Mode::Exclusive)?;
        let counter = self.counters.entry(visit.name.clone()).or_default();
        // A read raises the fence too, or a late write could land between it and its own write.
        counter.highest_token = counter.highest_token.max(visit.token);
        if visit.token < counter.highest_token {
            self.fenced += usize::from(write.is_some());
            return None;
        }
        if let Some(value) = write {
            (counter.value, counter.increments) = (value, counter.increments + 1);
        }
        Some(counter.value)
    }
}

/// Serves a ledger on a Unix socket, for as long as this process lives.
pub(crate) struct Resource {
    ledger: Arc<Mutex<Ledger>>,
    dir: ScratchDir,
}

impl Resource {
    pub(crate) fn start() -> Result<Self> {
        let this = Self { ledger: Arc::default(), dir: ScratchDir::new()? };
        let listener = UnixListener::bind(this.path()).context("cannot make the resource's socket")?;
        let ledger = this.ledger.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let ledger = ledger.clone();
                // An error means that the client was killed.
                thread::spawn(move || _ = serve(&stream, &ledger));
            }
        });
        Ok(this)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.dir.path().join("resource")
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }
}

fn serve(mut stream: &UnixStream, ledger: &Mutex<Ledger>) -> Result<()> {
    let mut current = 0;
    for line in BufReader::new(stream).lines() {
        let step = serde_json::from_str(&line?)?;
        let answer = ledger.lock().take(step, &mut current);
        stream.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    Ok(())
}
