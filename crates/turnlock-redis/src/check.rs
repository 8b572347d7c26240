//! The checks of one server, for `turnlock doctor`.

use redis::{InfoDict, cmd};
use turnlock_core::voter::Session;
use turnlock_core::{Error, Finding};

use crate::error::{ACL, explain};
use crate::node;
use crate::table::Table;

/// Removes, writes and removes a field that no lock can have, since its name is not UTF-8.
/// The first removal is a script of its own: after any write, a full server allows the rest.
const WRITES: [&str; 2] = [
    r"redis.call('HDEL', KEYS[1], '\255')",
    r"redis.call('HSET', KEYS[1], '\255', '') redis.call('HDEL', KEYS[1], '\255')",
];

pub(crate) async fn server(table: &Table, session: &Session) -> Result<Vec<Finding>, Error> {
    let node = &table.node;
    let mut findings = vec![Finding::ok("version", &node.hello.product)];

    let rights = async {
        for write in WRITES {
            node.send(cmd("EVAL").arg(write).arg(1).arg(&table.key)).await?;
        }
        node.send(cmd("HSCAN").arg(&table.key).arg(0).arg("COUNT").arg(1)).await
    };
    rights.await.map_err(explain)?;
    findings.push(Finding::ok("permissions", "it takes Turnlock's scripts and writes"));

    let published = node.send(cmd("PUBLISH").arg(node::channel(session)).arg("")).await;
    findings.push(if node.subscribed && published.is_ok() {
        Finding::ok("wake-ups", "votes are pushed")
    } else {
        let detail = "channels are denied, so waiters poll and a hand-off can take a second";
        Finding::warning("wake-ups", detail, format!("give the user at least: {ACL}"))
    });

    let memory: InfoDict = node.query(cmd("INFO").arg("memory")).await.map_err(explain)?;
    let policy: String = memory.get("maxmemory_policy").unwrap_or_default();
    findings.push(if memory.get("maxmemory") != Some(0_u64) && policy.starts_with("allkeys") {
        let detail = format!("{policy} can evict the locks, which stops all grants for a grace each time");
        Finding::warning("eviction", detail, "set maxmemory-policy to noeviction or a volatile one")
    } else {
        Finding::ok("eviction", "the locks cannot be evicted")
    });
    Ok(findings)
}
