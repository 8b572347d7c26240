//! Redis, in each of its set-ups.

mod cluster;
mod conformance;
mod connections;
mod minority;
mod plain_key;
mod refusals;
mod sentinel;
mod set_up;
mod upkeep;

use anyhow::{Context, Result};
use turnlock::{Finding, Locks};
use turnlock_testkit::servers::RedisServer;

/// The grace, and so the lease, of the URLs below.
const GRACE: std::time::Duration = std::time::Duration::from_secs(2);

fn servers<const N: usize>() -> Result<[RedisServer; N]> {
    let mut servers = (0..N).map(|_| RedisServer::start()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|_| servers.remove(0)))
}

fn url(server: &RedisServer) -> String {
    format!("{}?grace={GRACE:?}", server.url())
}

fn redlock_url<'a>(servers: impl IntoIterator<Item = &'a RedisServer>) -> String {
    let addresses: Vec<_> = servers.into_iter().map(|server| server.address().to_string()).collect();
    format!("redlock://{}?grace={GRACE:?}", addresses.join(","))
}

async fn two_clients(url: &str) -> Result<[Locks; 2]> {
    Ok(tokio::try_join!(turnlock::connect(url), turnlock::connect(url))?.into())
}

/// Has the server evict all that `policy` lets it.
fn evict(server: &RedisServer, policy: &str) -> Result<()> {
    server.command(&["CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", "1"])?;
    // Eviction is done before the next command.
    server.command(&["DBSIZE"])?;
    server.command(&["CONFIG", "SET", "maxmemory", "0"])
}

/// What `doctor` finds in one check of a lone voter.
async fn finding(url: &str, check: &str) -> Result<Finding> {
    let findings = turnlock::builder(url)?.check().await?.voters.remove(0).findings;
    findings.iter().find(|it| it.check == check).cloned().with_context(|| format!("{findings:?}"))
}
