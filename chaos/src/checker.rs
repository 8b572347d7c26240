//! Reads a history for breaches of the contract.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use turnlock_testkit::conformance::{History, Span};

use crate::resource::{Ledger, Visit};

/// A claim that most voters had this long before another was made is before it at all of them.
const HEAD_START: Duration = Duration::from_millis(300);

/// Fails on overlapping guards, a falling token, a lost update or an unexcused error.
pub(crate) fn safety(ledger: &Ledger) -> Result<()> {
    if let Some(failure) = ledger.failures.first() {
        bail!("an acquisition failed: {failure}");
    }
    for (name, counter) in &ledger.counters {
        let (value, increments) = (counter.value, counter.increments);
        ensure!(value == increments, "an update was lost: {name} is {value} after {increments} increments");
    }
    let history = History::default();
    history.extend(ledger.visits.iter().map(|&Visit { ref name, mode, token, from, to, .. }| {
        let token = token.unwrap_or(from.as_micros() as u64);
        Span { name: name.clone(), mode, token, from, to }
    }));
    history.check()
}

/// Fails if a request for `name` was overtaken during a `calm`. Returns how many pairs it could judge.
pub(crate) fn order(visits: &[Visit], name: &str, calms: &[Range<Duration>]) -> Result<usize> {
    let mut pairs = 0;
    for calm in calms {
        let asked = Vec::from_iter(visits.iter().filter(|it| it.name == name && calm.contains(&it.asked)));
        for (first, second) in asked.iter().flat_map(|first| asked.iter().map(move |second| (first, second)))
        {
            let both_waited = first.queued + HEAD_START < second.asked && second.asked < first.from;
            if both_waited && calm.contains(&first.from.min(second.from)) {
                ensure!(first.from < second.from, "served out of order: {second:?} before {first:?}");
                pairs += 1;
            }
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visit(asked: u64, from: u64) -> Visit {
        let [asked, from, to] = [asked, from, from + 1].map(Duration::from_secs);
        let mode = turnlock::Mode::Exclusive;
        Visit { client: 0, name: "x".into(), mode, token: None, asked, queued: asked, from, to }
    }

    #[test]
    fn overtaking_counts_only_in_a_calm() {
        let calm = |end| [Duration::ZERO..Duration::from_secs(end); 1];
        assert_eq!(order(&[visit(1, 4), visit(2, 6)], "x", &calm(9)).unwrap(), 1);
        assert!(order(&[visit(1, 6), visit(2, 4)], "x", &calm(9)).is_err());
        assert_eq!(order(&[visit(1, 6), visit(2, 4)], "x", &calm(3)).unwrap(), 0);
    }

    #[test]
    fn a_request_that_was_slow_to_reach_the_voters_may_be_overtaken() {
        let slow = Visit { queued: Duration::from_secs(3), ..visit(1, 6) };
        let calm = [Duration::ZERO..Duration::from_secs(9); 1];
        assert_eq!(order(&[slow, visit(2, 4)], "x", &calm).unwrap(), 0);
    }
}
