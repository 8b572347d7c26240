//! Copies of this program that do one job each, and speak in lines of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::process::Process;

/// The parent's end of a worker, which is killed on drop.
#[derive(Debug)]
pub struct Worker {
    process: Process,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Worker {
    /// Runs this program with one `argument`, and sends it `job`.
    pub fn start(argument: &str, job: &impl Serialize) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(argument).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command)?;
        let mut worker = Self {
            input: process.take_stdin().context("no input")?,
            output: BufReader::new(process.take_stdout().context("no output")?),
            process,
        };
        worker.send(job)?;
        Ok(worker)
    }

    /// The worker's process.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Sends what the worker reads with [`from_parent`].
    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        write(&mut self.input, message).context(FAILED)
    }

    /// Waits for what the worker sends with [`to_parent`].
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        read(&mut self.output).context(FAILED)
    }
}

const FAILED: &str = "a worker failed; its error is above";

/// In a worker, waits for the next message. The first is its job.
pub fn from_parent<T: DeserializeOwned>() -> Result<T> {
    read(&mut io::stdin().lock())
}

/// In a worker, sends a message.
pub fn to_parent(message: &impl Serialize) -> Result<()> {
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
