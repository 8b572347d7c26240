//! What runs on the hosts: this test binary again, with a job in its environment.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use turnlock_peer::Peers;
use turnlock_testkit::process::{Process, ScratchDir};
use turnlock_testkit::wait;

use super::network::Host;
use crate::cluster::{SECRET, builder};

const JOB: &str = "TURNLOCK_LAN_JOB";

/// Does this process's job and exits, if it has one. Each test calls this first.
pub(super) fn work_if_asked() {
    let Ok(job) = env::var(JOB) else { return };
    let [job, name, url, dir] = Vec::from_iter(job.split('\n'))[..] else { panic!("a malformed job") };
    let outcome = tokio::runtime::Runtime::new()
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(work(job, name, Peers::from_url(url)?, Path::new(dir))));
    let report = outcome.unwrap_or_else(|error| format!("failed: {error}"));
    std::process::exit(fs::write(Path::new(dir).join(name), report).is_err().into());
}

async fn work(job: &str, name: &str, peers: Peers, dir: &Path) -> Result<String> {
    let builder = builder(peers)?;
    if job == "check" {
        return Ok(format!("{:?}", builder.check().await?));
    }
    let (locks, journal) = (builder.connect().await?, dir.join("journal"));
    loop {
        let guard = locks.lock("journal").await?;
        if fs::remove_file(dir.join(format!("{name} must hang"))).is_ok() {
            std::future::pending::<()>().await;
        }
        // Two holders would read the same count.
        let count = fs::read_to_string(&journal)?.lines().count();
        tokio::time::sleep(Duration::from_millis(5)).await;
        if guard.is_held() {
            let line = format!("{count} {} {name}\n", guard.token());
            File::options().append(true).open(&journal)?.write_all(line.as_bytes())?;
        }
    }
}

/// The folder that the workers share, with the file that they take turns to append to.
pub(super) struct Journal(ScratchDir);

impl Journal {
    pub(super) fn new() -> Result<Self> {
        let journal = Self(ScratchDir::new()?);
        File::create(journal.path("journal"))?;
        Ok(journal)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn start(&self, host: &Host, job: &str, name: &str, url: &str) -> Result<Process> {
        let mut command = host.command(env::current_exe()?);
        command.args(["--exact", thread::current().name().context("the test has no name")?, "--nocapture"]);
        command.env(JOB, [job, name, url, &self.0.path().to_string_lossy()].join("\n"));
        Process::spawn(command.env("TURNLOCK_SECRET", SECRET).stdout(Stdio::null()))
    }

    /// Starts a process that appends until it is killed.
    pub(super) fn writer(&self, host: &Host, name: &str, url: &str) -> Result<Process> {
        self.start(host, "write", name, url)
    }

    /// What a check of the voters at `url` finds, or why it failed.
    pub(super) fn check(&self, host: &Host, url: &str) -> Result<String> {
        let mut process = self.start(host, "check", "checker", url)?;
        wait::until("the check has ended", || Ok(process.status()?.is_some()))?;
        Ok(fs::read_to_string(self.path("checker"))?)
    }

    /// Returns once the writer has the lock, and will keep it.
    pub(super) fn hang(&self, name: &str) -> Result<()> {
        let order = self.path(&format!("{name} must hang"));
        File::create(&order)?;
        wait::until("the writer hangs", || Ok(!order.exists()))
    }

    /// The writer of each line. Fails unless the lines count up, and their tokens rise.
    pub(super) fn writers(&self) -> Result<Vec<String>> {
        let (text, mut last) = (fs::read_to_string(self.path("journal"))?, 0);
        let whole_lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let check = |(at, line): (usize, &str)| {
            let [count, token, name] = Vec::from_iter(line.split(' '))[..] else { bail!("torn: {line}") };
            let token: u64 = token.parse()?;
            ensure!(
                count == at.to_string() && token > std::mem::replace(&mut last, token),
                "line {at}: {line}"
            );
            Ok(name.to_owned())
        };
        whole_lines.enumerate().map(check).collect()
    }

    /// Waits until each of these writers has added ten more lines. Only a stall fails, not slowness.
    pub(super) fn progress(&self, names: &[&str]) -> Result<()> {
        let start = self.writers()?.len();
        for (turns, name) in (1..=10).flat_map(|turns| names.iter().map(move |name| (turns, name))) {
            wait::until(&format!("{name} has had turn {turns}"), || {
                match fs::read_to_string(self.path(name)) {
                    Ok(report) => bail!("{name} {report}"),
                    Err(_) => {
                        Ok(self.writers()?[start..].iter().filter(|writer| writer == name).count() >= turns)
                    }
                }
            })?;
        }
        Ok(())
    }
}
