use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::Port;
use crate::process::{Process, ScratchDir};
use crate::wait;

/// What every kind of server needs: a port and a folder that last across its restarts.
#[derive(Debug)]
pub struct Server {
    // Declared first, so that it is gone before its folder is removed.
    process: Option<Process>,
    port: Port,
    dir: ScratchDir,
}

impl Server {
    /// Reserves a port and a folder. Nothing runs until [`launch`](Self::launch).
    pub fn new() -> Result<Self> {
        let dir = ScratchDir::new()?;
        // It may hold a socket that asks for no password.
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o700))?;
        Ok(Self { process: None, port: Port::reserve()?, dir })
    }

    /// Where the server is to listen.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The server's working folder.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Kills any earlier process, runs `command`, and waits until it is `ready`.
    pub fn launch(&mut self, command: &mut Command, ready: impl Fn() -> bool) -> Result<()> {
        self.kill();
        let program = command.get_program().display().to_string();
        let log_path = self.dir().join("server.log");
        let log = File::create(&log_path)?;
        command.current_dir(self.dir()).stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        let mut process = Process::spawn(command)
            .with_context(|| format!("is {program} installed? `cargo xtask test --install` installs it"))?;
        wait::until("it answers", || match process.status()? {
            Some(status) => bail!("it ended with {status}"),
            None => Ok(ready()),
        })
        .with_context(|| {
            let log = fs::read_to_string(&log_path).unwrap_or_default();
            format!("{program} did not start; its log says:\n{log}")
        })?;
        self.process = Some(process);
        Ok(())
    }

    /// The running process.
    pub fn process(&self) -> Result<&Process> {
        self.process.as_ref().context("the server is not running")
    }

    /// Sends `signal` to the process, if there is one, and waits for it to end by itself.
    pub fn stop(&mut self, signal: Signal) {
        let Some(mut process) = self.process.take() else { return };
        // One that has been waited for may have passed its id on.
        if let (Ok(None), Some(pid)) = (process.status(), Pid::from_raw(process.id().cast_signed())) {
            let _ = kill_process(pid, signal);
            // If it does not, dropping kills it.
            let _ = wait::until("the server has stopped", || Ok(process.status()?.is_some()));
        }
    }

    /// Kills the process, if there is one. The port stays reserved and refuses connections.
    pub fn kill(&mut self) {
        self.process = None;
    }
}
