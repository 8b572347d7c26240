//! The same calls through the async API, the blocking API and the command line.

use std::io::BufReader;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use serde::de::IgnoredAny;
use tokio::runtime::Runtime;
use turnlock_testkit::{process::Process, wait::PATIENCE};

use super::{COOLDOWN, Call, Scene};
use crate::command::{output, turnlock};
use crate::contender::fresh_name;
use crate::workloads::Flavor;

/// How many hold a lock: now, and after each change.
type Counts<'a> = Box<dyn Iterator<Item = Result<usize>> + 'a>;

pub(super) trait Api {
    /// Makes the scene's call once, and gives back whatever it took.
    fn call(&self, scene: &Scene) -> Result<()>;

    fn watch(&self, name: &str) -> Result<Counts<'_>>;
}

fn expect_all(found: usize, scene: &Scene) -> Result<()> {
    ensure!(found == scene.size, "found {found} of {}", scene.size);
    Ok(())
}

/// The two Rust APIs differ only in how a request and a plain call are finished.
macro_rules! call {
    ($locks:expr, $scene:expr, [$($wait:tt)*], [$($finish:tt)*]) => {{
        let (locks, scene) = ($locks, $scene);
        let lock = |name: &str| locks.lock(name).timeout(PATIENCE);
        let request = match scene.call {
            Call::Lock => lock(&scene.name),
            Call::Shared => lock(&scene.name).shared(),
            Call::Limited => lock(&scene.name).limit(scene.limit()),
            Call::Cooldown => lock(&fresh_name()).cooldown(COOLDOWN),
            Call::LockAll => {
                let names = (0..scene.size).map(|n| scene.nth(n));
                let guards = locks.lock_all(names).timeout(PATIENCE)$($wait)*?;
                expect_all(guards.len(), scene)?;
                return Ok(guards.release()$($finish)*?);
            }
            Call::List => return expect_all(locks.list(&scene.name)$($finish)*?.len(), scene),
            Call::Revoke => return expect_all(locks.revoke(&scene.name)$($finish)*?.len(), scene),
            Call::Watch => bail!("a watch is not one call"),
        };
        Ok(request$($wait)*?.release()$($finish)*?)
    }};
}

pub(super) struct Async(turnlock::Locks, Runtime);

impl Async {
    pub(super) fn connect(url: &str) -> Result<Self> {
        let runtime = Flavor::Current.build()?;
        Ok(Self(runtime.block_on(turnlock::connect(url))?, runtime))
    }
}

impl Api for Async {
    fn call(&self, scene: &Scene) -> Result<()> {
        self.1.block_on(async { call!(&self.0, scene, [.await], [.await]) })
    }

    fn watch(&self, name: &str) -> Result<Counts<'_>> {
        let mut holders = self.0.watch(name);
        let changes = std::iter::from_fn(move || self.1.block_on(holders.next()));
        Ok(Box::new(changes.map(|holders| Ok(holders?.len()))))
    }
}

pub(super) struct Blocking(turnlock::blocking::Locks);

impl Blocking {
    pub(super) fn connect(url: &str) -> Result<Self> {
        Ok(Self(turnlock::blocking::connect(url)?))
    }
}

impl Api for Blocking {
    fn call(&self, scene: &Scene) -> Result<()> {
        call!(&self.0, scene, [.wait()], [])
    }

    fn watch(&self, name: &str) -> Result<Counts<'_>> {
        Ok(Box::new(self.0.watch(name).map(|holders| Ok(holders?.len()))))
    }
}

/// The command, on the store at this URL.
pub(super) struct Cli<'a>(pub &'a str);

impl Api for Cli<'_> {
    fn call(&self, scene: &Scene) -> Result<()> {
        let (name, limit) = (scene.name.as_str(), scene.limit().to_string());
        let cooldown = humantime::format_duration(COOLDOWN).to_string();
        let args: &[&str] = match scene.call {
            Call::Lock => &["run", name, "true"],
            Call::Shared => &["run", "--shared", name, "true"],
            Call::Limited => &["run", "--limit", &limit, name, "true"],
            Call::Cooldown => &["run", "--cooldown", &cooldown, &fresh_name(), "true"],
            Call::List => &["list", "--json", name],
            Call::Revoke => &["revoke", name],
            Call::LockAll | Call::Watch => bail!("the command line has no such call"),
        };
        let printed = output(&mut turnlock(self.0, args)?)?;
        if scene.call == Call::List {
            expect_all(serde_json::from_slice::<Vec<IgnoredAny>>(&printed)?.len(), scene)?;
        }
        Ok(())
    }

    fn watch(&self, name: &str) -> Result<Counts<'_>> {
        let mut command = turnlock(self.0, &["list", "--watch", "--json", name])?;
        let mut process = Process::spawn(command.stdout(Stdio::piped()))?;
        let printed = BufReader::new(process.take_stdout().context("no output")?);
        let lists = serde_json::Deserializer::from_reader(printed).into_iter::<Vec<IgnoredAny>>();
        Ok(Box::new(lists.map(move |locks| {
            let _running = &process;
            Ok(locks?.len())
        })))
    }
}
