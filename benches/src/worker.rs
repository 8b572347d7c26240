//! Copies of this program that do one job each, and speak in lines of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use turnlock_testkit::process::Process;

use crate::{footprint, workloads};

#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Contend(workloads::Part),
    Hold(footprint::Hold),
}

/// The parent's end of a worker, which is killed on drop.
pub(crate) struct Worker {
    _process: Process,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Worker {
    pub(crate) fn start(job: &Job) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--worker").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command)?;
        let mut worker = Self {
            input: process.take_stdin().context("no input")?,
            output: BufReader::new(process.take_stdout().context("no output")?),
            _process: process,
        };
        worker.send(job)?;
        Ok(worker)
    }

    pub(crate) fn send(&mut self, message: &impl Serialize) -> Result<()> {
        write(&mut self.input, message)
    }

    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        read(&mut self.output).context("a worker failed; its error is above")
    }
}

/// The worker's `main`.
pub(crate) fn serve() -> Result<()> {
    match from_parent()? {
        Job::Contend(part) => to_parent(&part.play()?),
        Job::Hold(hold) => to_parent(&hold.measure()?),
    }
}

pub(crate) fn from_parent<T: DeserializeOwned>() -> Result<T> {
    read(&mut io::stdin().lock())
}

pub(crate) fn to_parent(message: &impl Serialize) -> Result<()> {
    write(&mut io::stdout(), message)
}

fn write(pipe: &mut impl Write, message: &impl Serialize) -> Result<()> {
    Ok(pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

fn read<T: DeserializeOwned>(pipe: &mut impl BufRead) -> Result<T> {
    let mut line = String::new();
    ensure!(pipe.read_line(&mut line)? > 0, "the pipe was closed");
    Ok(serde_json::from_str(&line)?)
}
