//! A folder and a store to run `turnlock` in, and ways to watch the processes.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid};
use serde_json::Value;
use turnlock_testkit::process::{Process, ScratchDir};
use turnlock_testkit::wait;

pub(crate) const TURNLOCK: &str = env!("CARGO_BIN_EXE_turnlock");

/// A script that goes on until the file `go` exists, or the test's folder is gone.
pub(crate) const UNTIL_GO: &str = r#"while [ -d "$HOME" ] && [ ! -e go ]; do sleep 0.05; done"#;

pub(crate) struct Rig {
    dir: ScratchDir,
    url: String,
    jobs: AtomicUsize,
}

impl Rig {
    /// With a SQLite store.
    pub(crate) fn new() -> Result<Self> {
        Self::with_options("")
    }

    pub(crate) fn with_options(options: &str) -> Result<Self> {
        let mut rig = Self::on("")?;
        rig.url = format!("sqlite://{}{options}", rig.path("locks.db").display());
        Ok(rig)
    }

    pub(crate) fn on(url: &str) -> Result<Self> {
        Ok(Self { dir: ScratchDir::new()?, url: url.into(), jobs: AtomicUsize::new(0) })
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    /// A program that runs in the folder, and finds `turnlock` and the store.
    pub(crate) fn command(&self, program: &str) -> Command {
        let binaries = TURNLOCK.trim_end_matches("turnlock");
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap_or_default()));
        command.env("HOME", self.dir.path()).env("TURNLOCK_URL", &self.url).env("TERM", "xterm");
        command
    }

    /// Starts `turnlock ARGS`, in a process group of its own.
    pub(crate) fn start(&self, args: &[&str]) -> Result<Job> {
        self.spawn(self.command(TURNLOCK).args(args))
    }

    pub(crate) fn run(&self, args: &[&str]) -> Result<Outcome> {
        self.start(args)?.finish()
    }

    pub(crate) fn shell(&self, script: &str) -> Result<Outcome> {
        self.spawn(self.command("sh").args(["-c", script]))?.finish()
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> Result<Job> {
        let number = self.jobs.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|kind| self.path(&format!("{number}.{kind}")));
        command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        Ok(Job { process: Process::spawn(command)?, stdout, stderr })
    }

    /// Starts `turnlock run ARGS` with a command that lasts until [`Rig::go`], and waits for it to start.
    pub(crate) fn hold(&self, args: &[&str]) -> Result<Job> {
        let job = self.start(&[&["run"], args, &["-c", &format!("echo held; {UNTIL_GO}")]].concat())?;
        job.prints("held")?;
        Ok(job)
    }

    pub(crate) fn go(&self) -> Result<()> {
        Ok(fs::write(self.path("go"), "")?)
    }

    /// Waits for a script to write its line to `file`, and returns the pid on it.
    pub(crate) fn pid(&self, file: &str) -> Result<Pid> {
        let read = || fs::read_to_string(self.path(file)).unwrap_or_default();
        wait::until(&format!("{file} is written"), || Ok(read().ends_with('\n')))?;
        Ok(Pid::from_raw(read().trim().parse()?))
    }

    pub(crate) fn list(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&["list", "--json"])?.expect(0)?.stdout)?)
    }

    /// Waits until the only lock has so many waiters.
    pub(crate) fn has_waiters(&self, count: usize) -> Result<()> {
        wait::until("the waiters have queued", || Ok(self.list()?[0]["waiters"] == count))
    }
}

pub(crate) struct Job {
    process: Process,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Job {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid(), signal)?)
    }

    pub(crate) fn signal_group(&self, signal: Signal) -> Result<()> {
        Ok(nix::sys::signal::killpg(getpgid(Some(self.pid()))?, signal)?)
    }

    pub(crate) fn prints(&self, text: &str) -> Result<()> {
        wait::until(&format!("stdout has {text:?}"), || Ok(fs::read_to_string(&self.stdout)?.contains(text)))
            .with_context(|| format!("stderr: {:?}", fs::read_to_string(&self.stderr)))
    }

    pub(crate) fn says(&self, text: &str) -> Result<()> {
        wait::until(&format!("stderr has {text:?}"), || Ok(fs::read_to_string(&self.stderr)?.contains(text)))
    }

    /// Waits for the end. What the job leaves in its process group lives until the job is dropped.
    pub(crate) fn finish(&mut self) -> Result<Outcome> {
        wait::until("the job has ended", || Ok(self.process.status()?.is_some()))?;
        let status = self.process.status()?.context("it has ended")?;
        Ok(Outcome {
            status: status.code().or(status.signal().map(|signal| -signal)).context("no status")?,
            stdout: fs::read_to_string(&self.stdout)?,
            stderr: fs::read_to_string(&self.stderr)?,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// Negative for death by a signal.
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn expect(self, status: i32) -> Result<Self> {
        ensure!(self.status == status, "expected status {status}: {self:?}");
        Ok(self)
    }

    /// Ended with `status`, having written `stdout` and no message.
    pub(crate) fn is(self, status: i32, stdout: &str) -> Result<()> {
        ensure!(self.stdout == stdout && self.stderr.is_empty(), "expected only {stdout:?}: {self:?}");
        self.expect(status).map(drop)
    }

    /// Ended with `status` and a message that has `words` in it.
    pub(crate) fn fails(self, status: i32, words: &str) -> Result<Self> {
        ensure!(self.stderr.contains(words), "expected {words:?} on stderr: {self:?}");
        self.expect(status)
    }
}

/// The state letter that ps would show, unless the process has ended.
pub(crate) fn state(pid: Pid) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit(") ").next()?.chars().next().filter(|state| !"ZX".contains(*state))
}

pub(crate) fn stops(pid: Pid) -> Result<()> {
    wait::until("the process has stopped", || Ok(state(pid) == Some('T')))
}

pub(crate) fn dies(pid: Pid) -> Result<()> {
    wait::until("the process is dead", || Ok(state(pid).is_none()))
}
