//! Summaries of measurements.

use std::time::{Duration, Instant};

use anyhow::Result;

/// The middle value, or the mean of the middle two. `values` must not be empty.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The median of each round's own ratio, which cancels a drift in the machine's speed.
pub(crate) fn median_ratio<T>(over: &[T], under: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    median(over.iter().zip(under).map(|(a, b)| figure(a) / figure(b)))
}

/// Jain's index: 1 if all shares are equal, down to `1/n` if one has everything.
pub(crate) fn jain(shares: &[u64]) -> f64 {
    let shares = shares.iter().map(|&share| share as f64);
    let squares: f64 = shares.clone().map(|share| share * share).sum();
    shares.clone().sum::<f64>().powi(2) / (shares.len() as f64 * squares)
}

pub(crate) fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|_| start.elapsed())
}

/// Repeats `time` for about `length`, and at least once. Returns its median in seconds.
pub(crate) fn sample(length: Duration, mut time: impl FnMut() -> Result<Duration>) -> Result<f64> {
    let end = Instant::now() + length;
    let mut times = vec![time()?];
    while Instant::now() < end {
        times.push(time()?);
    }
    Ok(median(times.iter().map(Duration::as_secs_f64)))
}

/// Measures each entrant once a round, each round starting with the next one.
/// Returns every entrant's results in the order of the rounds.
pub(crate) fn interleave<E, T>(
    rounds: u16,
    entrants: &[E],
    mut measure: impl FnMut(&E) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut results = Vec::from_iter(entrants.iter().map(|_| Vec::new()));
    for round in 0..usize::from(rounds) {
        for place in 0..entrants.len() {
            let index = (round + place) % entrants.len();
            results[index].push(measure(&entrants[index])?);
        }
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_take_the_middle() {
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), 3.0);
        assert_eq!(median_ratio(&[2.0, 9.0, 40.0], &[1.0, 1.0, 10.0], |&x| x), 4.0);
    }

    #[test]
    fn starved_tasks_lower_the_fairness() {
        assert_eq!(jain(&[7, 7, 7, 7]), 1.0);
        assert_eq!(jain(&[7, 0, 0, 0]), 0.25);
    }

    #[test]
    fn each_round_starts_with_the_next_entrant() {
        let mut clock = 0..;
        let results = interleave(2, &[(); 3], |()| Ok(clock.next().unwrap())).unwrap();
        assert_eq!(results, [[0, 5], [1, 3], [2, 4]]);
    }
}
