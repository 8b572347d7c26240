//! Which hash a name is in. This is part of the stored format.

use std::hash::Hasher;

use turnlock_core::voter::Session;

use crate::node;

/// How many hashes a namespace has, and so the most shards that it can use.
pub(super) const COUNT: usize = 16;

/// Hash tags that fall in the middle of each sixteenth of the slots.
const TAGS: [u16; COUNT] =
    [1768, 20261, 18360, 41271, 3453, 11199, 29098, 8591, 265, 45842, 13409, 17891, 46093, 3635, 2912, 48623];

pub(super) fn slot(hash: usize) -> u16 {
    hash as u16 * 1024 + 512
}

/// A namespace has no braces, so the tag alone chooses the slot.
pub(super) fn key(hash: usize, session: &Session) -> String {
    format!("{}:{{{}}}", node::root(session), TAGS[hash])
}

pub(super) fn of(name: &str) -> usize {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(name.as_bytes());
    // The last byte barely reaches FNV's top bits, until they are multiplied up.
    (hasher.finish().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 60) as usize
}

#[cfg(test)]
mod tests {
    use turnlock_testkit::servers::RedisCluster;

    use super::*;

    #[test]
    fn each_tag_is_in_its_slot() -> anyhow::Result<()> {
        let cluster = RedisCluster::start(1, 0)?;
        for (hash, tag) in TAGS.iter().enumerate() {
            let key = format!("turnlock:a:{{{tag}}}");
            assert_eq!(cluster.nodes[0].query::<u16>(&["CLUSTER", "KEYSLOT", &key])?, slot(hash));
        }
        Ok(())
    }

    /// Clients that placed a name differently would not exclude each other.
    #[test]
    fn names_keep_their_hashes() {
        assert_eq!(["a", "b", "reports/daily", "{x}y", "é"].map(of), [6, 12, 15, 12, 2]);
    }

    #[test]
    fn numbered_names_spread_evenly() {
        let mut counts = [0; COUNT];
        (0..16_000).for_each(|number| counts[of(&format!("job/{number}"))] += 1);
        assert!(counts.iter().all(|count| (850..1150).contains(count)), "{counts:?}");
    }
}
