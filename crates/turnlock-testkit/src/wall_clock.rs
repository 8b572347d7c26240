//! Steps the wall clock of a child process, through libfaketime.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::process::ScratchDir;

/// The loader fills in `$LIB`. The `faketime` program is not used: it fails if an
/// earlier process with its id was killed and left a semaphore.
const LIBRARY: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";

/// A wall clock that a test can step while a process is reading it. Other clocks are left alone.
#[derive(Debug)]
pub(crate) struct WallClock {
    dir: ScratchDir,
}

impl WallClock {
    /// Makes a clock that shows the true time.
    pub(crate) fn new() -> Result<Self> {
        let clock = Self { dir: ScratchDir::new()? };
        clock.set_offset(0)?;
        Ok(clock)
    }

    /// The environment variables that make a process read this clock.
    pub(crate) fn environment(&self) -> [(&'static str, String); 4] {
        [
            ("LD_PRELOAD", LIBRARY.into()),
            ("FAKETIME_TIMESTAMP_FILE", self.file().display().to_string()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ]
    }

    /// Puts the clock this many hours ahead of the true time.
    pub(crate) fn set_offset(&self, hours: i32) -> Result<()> {
        // Renamed into place, so that the process never reads half of it.
        let draft = self.dir.path().join("draft");
        fs::write(&draft, format!("{hours:+}h\n"))?;
        Ok(fs::rename(draft, self.file())?)
    }

    fn file(&self) -> PathBuf {
        self.dir.path().join("offset")
    }
}

/// Removes the names of what libfaketime made for a running process, which a kill would leave behind.
pub(crate) fn unlink_shared_memory(pid: u32) {
    // In this order: libfaketime exits if it finds the memory without the semaphore.
    for name in ["faketime_shm", "sem.faketime_sem"] {
        _ = fs::remove_file(format!("/dev/shm/{name}_{pid}"));
    }
}
