//! Redis URLs. No error shows any part of one that could be a password.

use redis::{ConnectionInfo, IntoConnectionInfo};
use turnlock_core::Error;
use url::Url;

use crate::RedisVoter;
use crate::error::misconfigured;

pub(crate) const TLS_FIX: &str = "check the host name, and the options ca_file=, cert_file= and key_file=";

const ENCODING: &str = "in a password, write @ / ? # , as %40 %2F %3F %23 %2C";

/// The voters of a Redis URL: one, or for `redlock://` one for each server.
///
/// # Errors
///
/// `Misconfigured` if the URL is malformed or has an unknown option.
pub fn voters(url: &str) -> Result<Vec<RedisVoter>, Error> {
    let (scheme, rest) =
        url.trim().split_once("://").ok_or_else(|| misconfigured("a URL begins like redis://"))?;
    let (hosts, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let scheme = scheme.to_ascii_lowercase();
    if tail.contains("://") {
        return Err(misconfigured("several URLs are separated by spaces"));
    } else if tail.split('?').next().is_some_and(|path| path.contains('@')) && !scheme.ends_with("+unix") {
        return Err(misconfigured(format!("the URL has an @ after its host; {ENCODING}")));
    }
    match &*scheme {
        "redlock" => {
            let servers = each_host(hosts).map(|host| server(&format!("redis://{host}{tail}")));
            servers.map(|info| info.map(RedisVoter::new)).collect()
        }
        _ if hosts.rsplit('@').next().is_some_and(|hosts| hosts.contains(',')) => Err(misconfigured(
            format!("{scheme}:// takes one server; for a majority of several, write redlock://"),
        )),
        "redis" | "rediss" | "valkey" | "valkeys" | "redis+unix" | "valkey+unix" => {
            Ok(vec![RedisVoter::new(server(&format!("{scheme}://{rest}"))?)])
        }
        _ => Err(misconfigured(format!(
            "the scheme {scheme}:// is unknown; use redis, rediss, valkey, redis+unix or redlock"
        ))),
    }
}

/// Each of a list of hosts. Credentials apply to those after them, until others are given.
fn each_host(hosts: &str) -> impl Iterator<Item = String> {
    let mut credentials = "";
    hosts.split(',').map(str::trim).map(move |entry| {
        let host;
        (credentials, host) = entry.rfind('@').map_or((credentials, entry), |at| entry.split_at(at + 1));
        format!("{credentials}{host}")
    })
}

fn server(url: &str) -> Result<ConnectionInfo, Error> {
    let malformed =
        |cause: &dyn std::fmt::Display| misconfigured(format!("the URL is malformed ({cause}); {ENCODING}"));
    let url = Url::parse(url).map_err(|error| malformed(&error))?;
    let known: &[&str] =
        if url.scheme().ends_with("+unix") { &["protocol", "db", "user", "pass"] } else { &["protocol"] };
    if url.fragment().is_some() || (url.query().is_some_and(|query| query.contains('@')) && known.len() == 1)
    {
        return Err(malformed(&"it has a # or a second @"));
    }
    if let Some((key, _)) = url.query_pairs().find(|(key, _)| !known.contains(&&**key)) {
        return Err(misconfigured(format!(
            "the option {key:?} is unknown; a Redis URL takes lease, grace, namespace, set, {}",
            known.join(", ")
        )));
    }
    url.into_connection_info().map_err(|error| malformed(&error))
}
