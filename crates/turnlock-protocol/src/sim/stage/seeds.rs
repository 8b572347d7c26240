//! Running many schedules.
//!
//! `TURNLOCK_SIM_SEEDS=N` runs `N` of each kind; `TURNLOCK_SIM_SEED=S` replays one.

use std::fmt::Debug;

use super::referee::Violation;

fn number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

pub(crate) fn replayed() -> Option<u64> {
    number("TURNLOCK_SIM_SEED")
}

/// Runs `quick` seeds, unless the environment asks for others. A long run goes on past its first failure.
pub(crate) fn all_pass<T>(quick: u64, run: impl Fn(u64) -> Result<T, Violation>) {
    let many = 0..number("TURNLOCK_SIM_SEEDS").unwrap_or(quick);
    let seeds = replayed().map_or(many, |seed| seed..seed + 1);
    let failures = seeds.filter_map(|seed| Some((seed, run(seed).err()?)));
    let count = failures.take(10).inspect(|(seed, violation)| println!("seed {seed}: {violation:?}")).count();
    assert_eq!(count, 0, "the seeds above failed");
}

/// Finds a seed that ends in `expected` with the mistake, and passes without it.
pub(crate) fn one_catches<M: Copy + Debug, T>(
    mistake: M,
    expected: Violation,
    run: impl Fn(Option<M>, u64) -> Result<T, Violation>,
) {
    let caught = (0..5_000).find(|&seed| run(Some(mistake), seed).is_err_and(|found| found == expected));
    let seed = caught.expect("no schedule showed the mistake");
    println!("{mistake:?} is caught by seed {seed}");
    run(None, seed).expect("the same seed is fine without the mistake");
}
