//! Processes and folders that do not outlive their owner, even if it is killed.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

/// A shell that runs a script once its input closes, which the kernel does however we end.
#[derive(Debug)]
struct Watchdog(Child);

impl Watchdog {
    fn start(script: &str, argument: &OsStr) -> Result<Self> {
        // An orphaned group with a stopped member is sent HUP just when the script is needed.
        // A shell that TSTP had stopped would never run it, and dropping would wait for ever.
        let script = format!("trap '' HUP INT TERM TSTP; echo; read -r _; {script}");
        let mut shell = Command::new("/bin/sh")
            .args(["-c", &script, "turnlock-watchdog"])
            .arg(argument)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start /bin/sh")?;
        let mut armed = shell.stdout.take().context("the watchdog has no output")?;
        armed.read_exact(&mut [0])?;
        Ok(Self(shell))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the shell's input first.
        let _ = self.0.wait();
    }
}

/// A child process. Its whole process group is killed on drop, and when this process dies.
#[derive(Debug)]
pub struct Process {
    child: Child,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts `command` in a new process group, out of reach of the terminal's Ctrl-C.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let watchdog = Watchdog::start("kill -s KILL 0", OsStr::new(""))?;
        let child = command
            .process_group(watchdog.0.id().cast_signed())
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, _watchdog: watchdog })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Takes the process's standard input, if it was piped.
    pub fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    /// Takes the process's standard output, if it was piped.
    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.child.stdout.take()
    }

    /// Sends SIGSTOP, and returns once the process has stopped.
    pub fn pause(&self) -> Result<()> {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP)?;
        let change = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), change)?;
        Ok(())
    }

    /// Sends SIGCONT.
    pub fn resume(&self) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), Signal::CONT)?)
    }

    /// How the process ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Sends SIGKILL, and returns once the process is gone. Dropping does the same.
    pub fn kill(self) {}
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A temporary folder. It is removed on drop, and when this process dies.
#[derive(Debug)]
pub struct ScratchDir {
    dir: TempDir,
    _watchdog: Watchdog,
}

impl ScratchDir {
    /// Makes an empty folder under the system's temporary folder.
    pub fn new() -> Result<Self> {
        let dir = TempDir::with_prefix("turnlock-").context("cannot make a temporary folder")?;
        // A server that is being killed at the same moment may still write one more file.
        let script = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;
        let watchdog = Watchdog::start(script, dir.path().as_os_str())?;
        Ok(Self { dir, _watchdog: watchdog })
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}
