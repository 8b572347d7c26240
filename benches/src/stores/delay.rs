//! Puts a network's delay between every contender and its servers.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use regex_lite::{Captures, Regex};
use turnlock_testkit::Proxy;

use super::Servers;

pub(super) fn behind_proxies(servers: Servers, delay: Duration) -> Result<Servers> {
    // Clients of the others learn further addresses from the servers, or do not use TCP.
    let direct = ["redis://", "redlock://", "postgres://", "mysql://", "mariadb://"];
    ensure!(direct.iter().any(|scheme| servers.url.starts_with(scheme)), "a proxy cannot stand before it");

    let (address, mut proxies) = (Regex::new(r"127\.0\.0\.1:\d+")?, BTreeMap::new());
    for found in address.find_iter(&servers.url) {
        let proxy = Proxy::start(found.as_str().parse()?)?;
        proxy.delay_replies(delay);
        proxies.insert(found.as_str().to_owned(), proxy);
    }
    let reroute = |url: &String| {
        address.replace_all(url, |found: &Captures<'_>| proxies[&found[0]].address().to_string()).into_owned()
    };
    let (url, rival_urls) = (reroute(&servers.url), servers.rival_urls.iter().map(reroute).collect());
    Ok(Servers { url, rival_urls, owner: Box::new((proxies, servers.owner)) })
}
