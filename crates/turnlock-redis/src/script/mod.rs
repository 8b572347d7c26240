//! The script that applies a batch: the voter's rule, restated so that a batch is one round trip.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub(crate) const SOURCE: &str =
    concat!(include_str!("marker.lua"), include_str!("queue.lua"), include_str!("batch.lua"));

pub(crate) fn hash() -> &'static str {
    static SCRIPT: LazyLock<redis::Script> = LazyLock::new(|| redis::Script::new(SOURCE));
    SCRIPT.get_hash()
}
