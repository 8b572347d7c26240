//! Steps the wall clock of a child process, through libfaketime.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::ScratchDir;

/// A wall clock that a test can step while a process is reading it. Other clocks are left alone.
#[derive(Debug)]
pub(crate) struct WallClock {
    library: String,
    dir: ScratchDir,
}

impl WallClock {
    /// Makes a clock that shows the true time.
    pub(crate) fn new() -> Result<Self> {
        // The `faketime` program knows where its library is.
        let output = Command::new("faketime")
            .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
            .output()
            .context("is faketime installed? `cargo xtask test --install` installs it")?;
        ensure!(output.status.success(), "faketime failed: {output:?}");
        let library = String::from_utf8(output.stdout)?.trim().to_owned();
        let clock = Self { library, dir: ScratchDir::new()? };
        clock.set_offset(0)?;
        Ok(clock)
    }

    /// The environment variables that make a process read this clock.
    pub(crate) fn environment(&self) -> [(&'static str, String); 4] {
        [
            ("LD_PRELOAD", self.library.clone()),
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
