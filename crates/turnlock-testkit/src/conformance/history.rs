//! Records who held what and when, and checks that against exclusion and fencing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use turnlock_core::{Guard, Mode};

/// A stretch of time throughout which a guard is known to have reported `is_held()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    /// The lock's name.
    pub name: String,
    /// How it was held.
    pub mode: Mode,
    /// The guard's token.
    pub token: u64,
    /// The start, on the host's monotonic clock, which all its processes share.
    pub from: Duration,
    /// The end, on the same clock.
    pub to: Duration,
}

impl Span {
    fn conflicts_with(&self, other: &Self) -> bool {
        self.mode == Mode::Exclusive || self.mode != other.mode
    }
}

/// The spans of a test. Clones add to the same history.
#[derive(Clone, Debug, Default)]
pub struct History(Arc<Mutex<Vec<Span>>>);

impl History {
    /// Records `guard` for at least a millisecond, as a critical section would use it.
    pub async fn hold(&self, guard: &Guard, mode: Mode) {
        self.hold_for(guard, mode, Duration::ZERO).await;
    }

    /// The same, and goes on for `time` or until the lock is lost.
    pub(super) async fn hold_for(&self, guard: &Guard, mode: Mode, time: Duration) {
        let (from, mut held_until) = (now(), None);
        while held_until.is_none_or(|to| to < from + time) {
            tokio::time::sleep(Duration::from_millis(1)).await;
            // Loss is final, so a guard that is held after `to` was held all the way from `from`.
            let to = now();
            if !guard.is_held() {
                break;
            }
            held_until = Some(to);
        }
        let (name, token) = (guard.name().to_owned(), guard.token().get());
        self.extend(held_until.map(|to| Span { name, mode, token, from, to }));
    }

    /// Adds spans that were recorded elsewhere, such as in another process.
    pub fn extend(&self, spans: impl IntoIterator<Item = Span>) {
        self.0.lock().extend(spans);
    }

    /// The spans so far.
    pub fn spans(&self) -> Vec<Span> {
        self.0.lock().clone()
    }

    /// Fails if conflicting guards overlapped, a limit was passed or a token did not rise.
    ///
    /// An empty history fails too, since it shows nothing.
    pub fn check(&self) -> Result<()> {
        let mut spans = self.spans();
        ensure!(!spans.is_empty(), "no lock was ever held");
        spans.sort_by_key(|span| span.from);
        let mut names: HashMap<&str, Past> = HashMap::new();
        spans.iter().try_for_each(|span| names.entry(&span.name).or_default().admit(span))
    }
}

/// What the earlier spans of one name demand of the next.
#[derive(Default)]
struct Past<'a> {
    open: Vec<&'a Span>,
    /// For each mode, the span with the highest token.
    highest: Vec<&'a Span>,
}

impl<'a> Past<'a> {
    fn admit(&mut self, span: &'a Span) -> Result<()> {
        ensure!(span.token < 1 << 53, "a token is not below 2^53: {span:?}");
        self.open.retain(|earlier| earlier.to > span.from);
        for earlier in &self.open {
            ensure!(!span.conflicts_with(earlier), "guards overlap: {earlier:?} and {span:?}");
        }
        self.open.push(span);
        if let Mode::Limited(limit) = span.mode {
            ensure!(self.open.len() <= limit.into(), "the limit is passed: {:?}", self.open);
        }
        for earlier in self.highest.iter().filter(|earlier| span.conflicts_with(earlier)) {
            ensure!(span.token > earlier.token, "a token did not rise: {earlier:?}, then {span:?}");
        }
        match self.highest.iter_mut().find(|earlier| earlier.mode == span.mode) {
            Some(earlier) if earlier.token < span.token => *earlier = span,
            Some(_) => {}
            None => self.highest.push(span),
        }
        Ok(())
    }
}

/// The host's monotonic clock, on which spans are timed.
pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().expect("the monotonic clock is not negative")
}

#[cfg(test)]
mod tests {
    use super::*;
    use Mode::{Exclusive, Limited, Shared};

    /// Checks spans of one name, given as mode, token, start and end.
    fn verdict(spans: &[(Mode, u64, u64, u64)]) -> String {
        let history = History::default();
        history.extend(spans.iter().rev().map(|&(mode, token, from, to)| Span {
            name: "x".into(),
            mode,
            token,
            from: Duration::from_secs(from),
            to: Duration::from_secs(to),
        }));
        history.check().map_or_else(|error| error.to_string(), |()| "fine".into())
    }

    #[test]
    fn lawful_histories_pass() {
        let readers = [(Shared, 3, 1, 4), (Shared, 2, 2, 3)];
        let permits = [(Limited(2), 6, 6, 9), (Limited(2), 5, 6, 7), (Limited(2), 7, 7, 8)];
        let writers = [(Exclusive, 1, 0, 1), (Exclusive, 4, 4, 5)];
        assert_eq!(verdict(&[&readers[..], &permits, &writers].concat()), "fine");
    }

    #[test]
    fn each_kind_of_violation_is_caught() {
        let permit = (Limited(2), 1, 0, 9);
        let violations: [(&[_], _); 7] = [
            (&[(Exclusive, 1, 0, 2), (Exclusive, 2, 1, 3)], "overlap"),
            (&[(Shared, 1, 0, 9), (Shared, 2, 1, 2), (Exclusive, 3, 3, 4)], "overlap"),
            (&[permit, permit, permit], "limit is passed"),
            (&[(Exclusive, 1, 0, 1), (Exclusive, 1, 2, 3)], "did not rise"),
            (&[(Shared, 5, 0, 1), (Shared, 2, 1, 2), (Exclusive, 4, 3, 4)], "did not rise"),
            (&[(Exclusive, 1 << 53, 0, 1)], "2^53"),
            (&[], "ever held"),
        ];
        for (spans, complaint) in violations {
            assert!(verdict(spans).contains(complaint), "{spans:?}: {}", verdict(spans));
        }
    }
}
