//! The checks of one server, for `turnlock doctor`.

use redis::{InfoDict, cmd};
use turnlock_core::Finding;
use turnlock_core::voter::Session;

use crate::error::{ACL, Fault};
use crate::table::Table;
use crate::{node, plain_key};

/// Removes, writes and removes a field that no lock can have, since its name is not UTF-8.
/// The first removal is a script of its own: after any write, a full server allows the rest.
const WRITES: [&str; 2] = [
    r"redis.call('HDEL', KEYS[1], '\255')",
    r"redis.call('HSET', KEYS[1], '\255', '') redis.call('HDEL', KEYS[1], '\255')",
];

pub(crate) async fn server(table: &Table, session: &Session) -> Result<Vec<Finding>, Fault> {
    let node = &table.node;
    let mut findings = vec![Finding::ok("version", &node.hello.product)];

    for write in WRITES {
        table.send(cmd("EVAL").arg(write).arg(1).arg(&table.key)).await?;
    }
    table.send(cmd("HSCAN").arg(&table.key).arg(0).arg("COUNT").arg(1)).await?;
    if table.plain_key {
        plain_key::check_rights(table).await?;
    }
    findings.push(Finding::ok("permissions", "it takes Turnlock's scripts and writes"));

    let channel = node::channel(&table.key, session);
    let published = node.send(cmd("PUBLISH").arg(&channel).arg("")).await;
    findings.push(if published.is_ok() && node.subscribe(channel).await {
        Finding::ok("wake-ups", "votes are pushed")
    } else {
        let detail = "channels are denied, so waiters poll and a hand-off can take a second";
        Finding::warning("wake-ups", detail, format!("give the user at least: {ACL}"))
    });

    let memory: InfoDict = node.query(cmd("INFO").arg("memory")).await?;
    let policy: String = memory.get("maxmemory_policy").unwrap_or_default();
    let evicts = memory.get("maxmemory") != Some(0_u64) && policy != "noeviction";
    findings.push(if evicts && table.plain_key {
        let detail =
            format!("{policy} can evict a plain key, which lets a classic client in beside its holder");
        Finding::warning("eviction", detail, "set maxmemory-policy to noeviction")
    } else if evicts && policy.starts_with("allkeys") {
        let detail = format!("{policy} can evict the locks, which stops all grants for a grace each time");
        Finding::warning("eviction", detail, "set maxmemory-policy to noeviction or a volatile one")
    } else {
        Finding::ok("eviction", "the locks cannot be evicted")
    });
    Ok(findings)
}

/// Whether a primary that is meant to fail over can.
pub(crate) async fn replicas(table: &Table) -> Result<Finding, Fault> {
    let info: InfoDict = table.node.query(cmd("INFO").arg("replication")).await?;
    Ok(match info.get("connected_slaves").unwrap_or(0_u64) {
        0 => Finding::warning("replicas", "there is none to fail over to", "start a replica"),
        count => Finding::ok("replicas", format!("{count} connected")),
    })
}
