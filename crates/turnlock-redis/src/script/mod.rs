//! The script that applies a batch: the voter's rule, restated so that a batch is one round trip.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use redis::Script;

pub(crate) const SOURCE: &str =
    concat!(include_str!("marker.lua"), include_str!("queue.lua"), include_str!("batch.lua"));

pub(crate) static BATCH: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));
