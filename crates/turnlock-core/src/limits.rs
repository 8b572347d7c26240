//! The bounds on arguments. Past them, a call fails with [`ErrorKind::InvalidInput`].

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::readable;
use crate::{Error, ErrorKind};

/// The length of a name, in bytes.
pub const NAME: RangeInclusive<usize> = 1..=512;

/// The length of a label, in bytes.
pub const LABEL: RangeInclusive<usize> = 0..=256;

/// A lease, or a grace.
pub const LEASE: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);

/// A cooldown.
pub const COOLDOWN: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_secs(366 * 24 * 3600);

/// The limit of a limited lock.
pub const LIMIT: RangeInclusive<usize> = 1..=10_000;

/// How many names one `lock_all` takes.
pub const NAMES: RangeInclusive<usize> = 1..=10_000;

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    check_count("the length of a lock's name in bytes", name.len(), NAME)
}

pub(crate) fn check_count(what: &str, count: usize, bounds: RangeInclusive<usize>) -> Result<(), Error> {
    check(what, count, bounds, |count| count.to_string())
}

pub(crate) fn check_time(what: &str, time: Duration, bounds: RangeInclusive<Duration>) -> Result<(), Error> {
    check(what, time, bounds, readable)
}

fn check<T: Copy + Ord>(
    what: &str,
    value: T,
    bounds: RangeInclusive<T>,
    show: fn(T) -> String,
) -> Result<(), Error> {
    if bounds.contains(&value) {
        return Ok(());
    }
    let [value, least, most] = [value, *bounds.start(), *bounds.end()].map(show);
    Err(Error::new(ErrorKind::InvalidInput, format!("{what} must be from {least} to {most}, not {value}")))
}
