//! `turnlock list`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use serde::Serialize;
use turnlock::{ErrorKind, Holder, LockInfo, Locks, Mode};

use crate::exit::Failure;
use crate::output::{self, printable, rounded};
use crate::store::Store;
use crate::table;

const HEADER: [&str; 9] = ["NAME", "STATE", "MODE", "LABEL", "HOST", "PID", "TOKEN", "AGE", "WAITERS"];
const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    store: Store,
    /// Show only the names that begin with this
    prefix: Option<String>,
    /// Print a JSON array, on one line
    #[arg(long)]
    json: bool,
    /// Look again each second. In a pipe or with --json, print again whenever something has changed
    #[arg(long)]
    watch: bool,
}

pub(crate) async fn list(args: &Args) -> Result<(), Failure> {
    let locks = args.store.inspect().await?;
    if args.watch {
        return watch(&locks, args).await;
    }
    output::print(&args.render(&args.read(&locks).await?))
}

async fn watch(locks: &Locks, args: &Args) -> Result<(), Failure> {
    let redraws = !args.json && io::stdout().is_terminal();
    let mut last = None;
    while !output::is_closed() {
        let listing = match args.read(locks).await {
            Err(error) if error.kind() != ErrorKind::Unreachable => return Err(error.into()),
            listing => listing,
        };
        let gist = Some(listing.as_ref().ok().map(|listing| gist(listing)));
        if redraws {
            output::write(io::stdout(), CLEAR_SCREEN)?;
        }
        match listing {
            Ok(listing) if redraws => output::print(&fit_to_screen(&args.render(&listing)))?,
            _ if !redraws && gist == last => {}
            Ok(listing) => output::print(&(args.render(&listing) + if args.json { "" } else { "\n" }))?,
            Err(error) => output::say(error),
        }
        last = gist;
        tokio::time::sleep(REFRESH).await;
    }
    Ok(())
}

/// All of a listing that does not change by the mere passing of time.
fn gist(listing: &[LockInfo]) -> impl PartialEq + use<> {
    let lock = |lock: &LockInfo| {
        let holders: Vec<_> = lock.holders.iter().map(|holder| (holder.token, holder.revoked)).collect();
        (lock.name.clone(), holders, lock.waiters, lock.cooldown.is_some())
    };
    listing.iter().map(lock).collect::<Vec<_>>()
}

fn fit_to_screen(text: &str) -> String {
    let height = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_row));
    let lines = text.lines().count();
    if height < 3 || lines < height {
        return text.to_owned();
    }
    let shown: String = text.split_inclusive('\n').take(height - 2).collect();
    format!("{shown}... and {} more\n", lines - (height - 2))
}

impl Args {
    async fn read(&self, locks: &Locks) -> Result<Vec<LockInfo>, turnlock::Error> {
        locks.list(self.prefix.as_deref().unwrap_or_default()).await
    }

    fn render(&self, listing: &[LockInfo]) -> String {
        if self.json {
            return json(listing);
        }
        let rows: Vec<_> = listing.iter().flat_map(rows).collect();
        if io::stdout().is_terminal() { table::aligned(HEADER, &rows) } else { table::separated(&rows) }
    }
}

/// A row for each holder, or one for a lock that has none.
fn rows(lock: &LockInfo) -> Vec<[String; 9]> {
    let row = |state: String, holder: [String; 6]| {
        let [mode, label, host, pid, token, age] =
            holder.map(|cell| if cell.is_empty() { "-".into() } else { cell });
        [printable(&lock.name), state, mode, label, host, pid, token, age, lock.waiters.to_string()]
    };
    if lock.holders.is_empty() {
        let state = lock.cooldown.map_or("free".into(), |left| format!("cooldown {}", rounded(left)));
        return vec![row(state, Default::default())];
    }
    let held = |holder: &Holder| {
        let state = if holder.revoked { "revoked" } else { "held" };
        let mode = limit(holder.mode).map_or(holder.mode.to_string(), |limit| format!("limit {limit}"));
        let (label, host) = (printable(&holder.label), printable(&holder.host));
        row(
            state.into(),
            [mode, label, host, holder.pid.to_string(), holder.token.to_string(), rounded(holder.age)],
        )
    };
    lock.holders.iter().map(held).collect()
}

fn limit(mode: Mode) -> Option<u16> {
    if let Mode::Limited(limit) = mode { Some(limit) } else { None }
}

#[derive(Serialize)]
struct JsonLock<'a> {
    name: &'a str,
    holders: Vec<JsonHolder<'a>>,
    waiters: usize,
    cooldown_ms: Option<u128>,
}

#[derive(Serialize)]
struct JsonHolder<'a> {
    label: &'a str,
    host: &'a str,
    pid: u32,
    token: u64,
    mode: String,
    limit: Option<u16>,
    age_ms: u128,
    revoked: bool,
}

impl<'a> From<&'a LockInfo> for JsonLock<'a> {
    fn from(lock: &'a LockInfo) -> Self {
        let holder = |holder: &'a Holder| JsonHolder {
            label: &holder.label,
            host: &holder.host,
            pid: holder.pid,
            token: holder.token.get(),
            mode: holder.mode.to_string(),
            limit: limit(holder.mode),
            age_ms: holder.age.as_millis(),
            revoked: holder.revoked,
        };
        Self {
            name: &lock.name,
            holders: lock.holders.iter().map(holder).collect(),
            waiters: lock.waiters,
            cooldown_ms: lock.cooldown.map(|left| left.as_millis()),
        }
    }
}

fn json(listing: &[LockInfo]) -> String {
    let locks: Vec<_> = listing.iter().map(JsonLock::from).collect();
    let plain = serde_json::to_string(&locks).expect("strings and numbers are always JSON");
    // JSON itself escapes only the control characters below the space.
    let mut text = String::with_capacity(plain.len() + 1);
    for c in plain.chars() {
        if output::is_control(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    text + "\n"
}
