//! A client in a process of its own: this test binary again, taking orders on its input.

use std::env;
use std::io::{self, BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use turnlock_core::{Builder, Guard, Locks};

use super::Load;
use super::expect::spawn;
use super::rig::Settings;
use crate::process::Process;
use crate::wait;

const SETTINGS: &str = "TURNLOCK_CONFORMANCE_CHILD";

/// Tells replies from what the test harness prints.
const REPLY: &str = "reply: ";

/// The lock that a child takes.
pub(super) const NAME: &str = "x";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Order {
    /// Replies with the token.
    Lock,
    /// Replies with `is_held()`.
    IsHeld,
    /// Replies with whether the lock had been held to the end.
    Release,
    /// Queues this many claims.
    Queue(usize),
    /// Contends until each of two tasks has had this many turns, and replies with the spans.
    Contend(usize),
    /// Replies with the wall clock.
    Time,
    /// Drops the guard and returns from `main`.
    Return,
    /// Drops the guard and calls `exit`.
    Exit,
}

pub(super) struct Child {
    pub(super) process: Process,
    orders: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Child {
    /// Returns once the child has connected.
    pub(super) fn start(test: &str, settings: &Settings, extra: &[(&str, String)]) -> Result<Self> {
        let (_crate, test) = test.split_once("::").context("the test has no path")?;
        let mut process = Process::spawn(
            Command::new(env::current_exe()?)
                .args(["--exact", test, "--nocapture"])
                .env(SETTINGS, serde_json::to_string(settings)?)
                .envs(extra.iter().cloned())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped()),
        )?;
        let orders = process.take_stdin().context("no input pipe")?;
        let output = BufReader::new(process.take_stdout().context("no output pipe")?).lines();
        let mut child = Self { process, orders, output };
        child.reply::<()>()?;
        Ok(child)
    }

    pub(super) fn send(&mut self, order: Order) -> Result<()> {
        Ok(writeln!(self.orders, "{}", json!(order))?)
    }

    pub(super) fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        for line in &mut self.output {
            if let Some((_, reply)) = line?.split_once(REPLY) {
                return Ok(serde_json::from_str(reply)?);
            }
        }
        bail!("the child ended without a reply")
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, order: Order) -> Result<T> {
        self.send(order)?;
        self.reply()
    }

    /// Waits for the child to end, and says whether it succeeded.
    pub(super) fn wait(&mut self) -> Result<bool> {
        wait::until("the child has ended", || Ok(self.process.status()?.is_some()))?;
        Ok(self.process.status()?.is_some_and(|status| status.success()))
    }
}

/// The store to use, if this process is a child.
pub(super) fn settings() -> Result<Option<Settings>> {
    Ok(env::var(SETTINGS).ok().map(|json| serde_json::from_str(&json)).transpose()?)
}

pub(super) async fn serve(builder: Builder) -> Result<()> {
    let locks = builder.connect().await?;
    let mut guard = None;
    println!("{REPLY}null");
    for line in io::stdin().lines() {
        match obey(serde_json::from_str(&line?)?, &locks, &mut guard).await? {
            Some(reply) => println!("{REPLY}{reply}"),
            None => break,
        }
    }
    Ok(())
}

async fn obey(order: Order, locks: &Locks, guard: &mut Option<Guard>) -> Result<Option<Value>> {
    Ok(Some(match order {
        Order::Lock => json!(guard.insert(locks.lock(NAME).await?).token().get()),
        Order::IsHeld => json!(guard.as_ref().context("no guard")?.is_held()),
        Order::Release => json!(guard.take().context("no guard")?.release().await.is_ok()),
        Order::Queue(claims) => {
            queue(locks, claims);
            Value::Null
        }
        Order::Contend(turns) => {
            let load = Load::exclusive(std::slice::from_ref(locks), 2);
            load.progress(turns).await?;
            json!(load.finish().await?.spans())
        }
        Order::Time => json!(SystemTime::now()),
        Order::Return => return Ok(None),
        Order::Exit => {
            *guard = None;
            std::process::exit(0)
        }
    }))
}

/// Queues `claims` separate claims: tasks with different labels do not share one.
pub(super) fn queue(locks: &Locks, claims: usize) {
    for waiter in 0..claims {
        spawn(locks.lock(NAME).label(format!("waiter {waiter}")));
    }
}
