//! The checks of a Cluster, for `turnlock doctor`.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use turnlock_core::{Finding, Severity};

use super::hashes;
use super::router::Router;
use crate::check;

/// Checks each shard that has a hash, and keeps the worst finding of each kind.
pub(super) async fn shards(router: &Router) -> Vec<Finding> {
    let (mut owners, mut fault) = (BTreeMap::new(), None);
    for hash in 0..hashes::COUNT {
        match router.route(hash) {
            Ok(route) => _ = owners.insert(route.address.clone(), hash),
            Err(error) => fault = Some(error),
        }
    }
    let checks = owners.values().map(|&hash| {
        router.call(hash, |route| async move {
            let mut findings = check::server(&route.table, router.session()).await?;
            findings.push(check::replicas(&route.table).await?);
            Ok(findings)
        })
    });
    let mut worst = Vec::<Finding>::new();
    for (address, findings) in owners.keys().zip(join_all(checks).await) {
        for mut finding in findings.map_err(|error| fault = Some(error)).unwrap_or_default() {
            if finding.severity > Severity::Ok {
                finding.detail = format!("{address}: {}", finding.detail);
            }
            match worst.iter_mut().find(|known| known.check == finding.check) {
                Some(known) if known.severity < finding.severity => *known = finding,
                Some(_) => {}
                None => worst.push(finding),
            }
        }
    }
    let summary = match fault {
        Some(error) => {
            Finding::error("shards", error.to_string(), "mend that shard: its names cannot be locked")
        }
        None => Finding::ok("shards", format!("the locks are spread over {}", owners.len())),
    };
    [summary].into_iter().chain(worst).collect()
}
