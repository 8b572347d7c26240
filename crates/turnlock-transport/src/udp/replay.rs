//! The nonces that a connection has received, so that no datagram is taken twice.

#[derive(Default)]
pub(super) struct Seen {
    highest: u64,
    /// Bit `n` stands for `highest - n`. Anything older counts as seen.
    recent: u128,
}

impl Seen {
    /// Returns whether `nonce` is new.
    pub(super) fn insert(&mut self, nonce: u64) -> bool {
        let shifted = |bits: u128, by: u64| bits.unbounded_shl(by.try_into().unwrap_or(u32::MAX));
        if nonce > self.highest {
            self.recent = shifted(self.recent, nonce - self.highest);
            self.highest = nonce;
        }
        let bit = shifted(1, self.highest - nonce);
        let is_new = bit & !self.recent != 0;
        self.recent |= bit;
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nonce_is_new_once_and_only_while_it_is_recent() {
        let mut seen = Seen::default();
        let nonces = [0, 0, 5, 3, 3, 5, 200, 73, 73, 72, 4, u64::MAX, 201];
        let new: Vec<_> = nonces.into_iter().filter(|&nonce| seen.insert(nonce)).collect();
        assert_eq!(new, [0, 5, 3, 200, 73, u64::MAX]);
    }
}
