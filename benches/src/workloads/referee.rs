//! Checks exclusion across processes, at the cost of a few atomic operations a cycle.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::{Result, ensure};
use memmap2::MmapRaw;

/// What is known of one lock. It fills a cache line, so that locks do not slow each other.
#[repr(C, align(64))]
pub(super) struct Seat {
    occupants: AtomicU64,
    token: AtomicU64,
}

impl Seat {
    pub(super) fn enter(&self, token: Option<u64>) -> Result<()> {
        ensure!(self.occupants.fetch_add(1, SeqCst) == 0, "two holders at once");
        if let Some(token) = token {
            let last = self.token.swap(token, SeqCst);
            ensure!(token > last, "token {token} came after token {last}");
        }
        Ok(())
    }

    /// A whole shared hold.
    pub(super) fn read(&self) -> Result<()> {
        const READER: u64 = 1 << 32;
        ensure!(self.occupants.fetch_add(READER, SeqCst).is_multiple_of(READER), "a reader beside a writer");
        self.occupants.fetch_sub(READER, SeqCst);
        Ok(())
    }

    pub(super) fn leave(&self) {
        self.occupants.fetch_sub(1, SeqCst);
    }
}

/// The first `count` seats in the file at `path`, which every process of a round maps.
#[expect(unsafe_code, reason = "memory that is shared between processes comes as a raw pointer")]
pub(super) fn seats(path: &Path, count: usize) -> Result<&'static [Seat]> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    file.set_len((count * size_of::<Seat>()) as u64)?;
    let map = Box::leak(Box::new(MmapRaw::map_raw(&file)?));
    // SAFETY: The mapping is page-aligned, holds `count` seats and is never unmapped. Any bytes
    // are a valid seat. Only this round's processes use the file, all with the same `count`, and
    // only through these atomics.
    Ok(unsafe { std::slice::from_raw_parts(map.as_mut_ptr().cast(), count) })
}

#[cfg(test)]
mod tests {
    use turnlock_testkit::process::ScratchDir;

    use super::*;

    #[test]
    fn a_second_mapping_sees_an_overlap_and_a_stale_token() -> Result<()> {
        let dir = ScratchDir::new()?;
        let path = dir.path().join("seats");
        let (ours, theirs) = (seats(&path, 2)?, seats(&path, 2)?);
        ours[0].enter(None)?;
        assert!(theirs[0].enter(None).is_err());

        ours[1].enter(Some(5))?;
        ours[1].leave();
        theirs[1].enter(Some(6))?;
        theirs[1].leave();
        assert!(ours[1].enter(Some(6)).is_err());
        Ok(())
    }
}
