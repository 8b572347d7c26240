//! Redis URLs. No error shows any part of one that could be a password.

mod options;
#[cfg(test)]
mod tests;
mod tls;

use redis::{ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};
use turnlock_core::Error;
use url::Url;

use self::options::{Options, decode};
use self::tls::Tls;
use crate::RedisVoter;
use crate::error::misconfigured;

const ENCODING: &str = "in a password, write @ / ? # , as %40 %2F %3F %23 %2C";

const SENTINEL_PORT: u16 = 26379;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Single,
    Unix,
    Redlock,
    Sentinel,
    Cluster,
}

/// The voters of a Redis URL: one, or for `redlock://` one for each server.
///
/// It reads the files that the TLS options name.
///
/// # Errors
///
/// `Misconfigured` if the URL is malformed, has an unknown option, or names a file that is unusable.
pub fn voters(url: &str) -> Result<Vec<RedisVoter>, Error> {
    let (scheme, rest) =
        url.trim().split_once("://").ok_or_else(|| misconfigured("a URL begins like redis://"))?;
    let (kind, secure) = read_scheme(&scheme.to_ascii_lowercase())?;
    let (hosts, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    if tail.contains("://") {
        return Err(misconfigured("several URLs are separated by spaces"));
    } else if rest.contains('#') || (tail.contains('@') && kind != Kind::Unix) {
        return Err(malformed("it has a #, or an @ after its host"));
    }
    let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
    if path.split_once('&').is_some_and(|(_, rest)| rest.contains('=')) {
        return Err(malformed("options begin with ?, not &"));
    } else if kind == Kind::Redlock && has_split_password(hosts) {
        return Err(malformed("the first server has no credentials, or a user has no password"));
    }
    let options = Options::read(query, kind)?;
    let tls = Tls::read(&options, secure)?;
    let servers = |hosts, path: &str, port| -> Result<Vec<_>, _> {
        each_host(hosts, kind == Kind::Redlock).map(|host| tls.apply(server(&host, path, port)?)).collect()
    };
    let voters = match kind {
        Kind::Unix => vec![RedisVoter::new(socket(hosts, path, &options)?)],
        Kind::Single if each_host(hosts, false).count() > 1 => {
            return Err(misconfigured(format!(
                "{scheme}:// takes one server; for several, write redlock://, redis+sentinel:// or redis+cluster://"
            )));
        }
        Kind::Single | Kind::Redlock => {
            servers(hosts, path, None)?.into_iter().map(RedisVoter::new).collect()
        }
        Kind::Cluster => vec![RedisVoter::cluster(servers(hosts, path, None)?)?],
        Kind::Sentinel => {
            let path = path.trim_start_matches('/');
            let (service, db) = path.split_at(path.find('/').unwrap_or(path.len()));
            vec![sentinel(servers(hosts, db, Some(SENTINEL_PORT))?, &decode(service)?, &options)?]
        }
    };
    let plain_key = options.flag("plain_key")? == Some(true);
    voters.into_iter().map(|voter| if plain_key { voter.with_plain_key() } else { Ok(voter) }).collect()
}

/// The kind of URL, and whether it asks for TLS.
fn read_scheme(scheme: &str) -> Result<(Kind, bool), Error> {
    let (family, suffix) = scheme.split_once('+').unwrap_or((scheme, ""));
    let secure = matches!(family, "rediss" | "valkeys");
    let kind = match (secure || matches!(family, "redis" | "valkey"), suffix) {
        (true, "") => Kind::Single,
        (true, "unix") if !secure => Kind::Unix,
        (true, "sentinel") => Kind::Sentinel,
        (true, "cluster") => Kind::Cluster,
        _ if scheme == "redlock" => Kind::Redlock,
        _ => {
            return Err(misconfigured(
                "the scheme is unknown; use redis, rediss, valkey, redis+unix, redis+sentinel, redis+cluster or redlock",
            ));
        }
    };
    Ok((kind, secure))
}

/// Whether a comma may have cut a password in two, which would show its first part as a host.
fn has_split_password(hosts: &str) -> bool {
    let mut credentials =
        hosts.split(',').map(|entry| entry.rsplit_once('@').map(|(credentials, _)| credentials));
    let first = credentials.next().flatten();
    credentials.flatten().any(|later| first.is_none() || !later.contains(':'))
}

/// Each of a list of hosts. Credentials apply to those after them, until others are given, if there may be `several`.
fn each_host(hosts: &str, several: bool) -> impl Iterator<Item = String> {
    let split = |text: &str| text.rfind('@').map_or(0, |at| at + 1);
    let (mut credentials, hosts) = hosts.split_at(if several { 0 } else { split(hosts) });
    hosts.split(',').map(str::trim).map(move |entry| {
        let (own, host) = entry.split_at(split(entry));
        credentials = if own.is_empty() { credentials } else { own };
        format!("{credentials}{host}")
    })
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    misconfigured(format!("the URL is malformed ({cause}); {ENCODING}"))
}

fn server(host: &str, db: &str, default_port: Option<u16>) -> Result<ConnectionInfo, Error> {
    let mut url = Url::parse(&format!("redis://{host}{db}")).map_err(malformed)?;
    _ = url.set_port(url.port().or(default_port));
    url.into_connection_info().map_err(malformed)
}

fn socket(hosts: &str, path: &str, options: &Options) -> Result<ConnectionInfo, Error> {
    if !matches!(hosts, "" | "localhost") || path.is_empty() {
        return Err(misconfigured(
            "a socket's URL reads like redis+unix:///run/redis.sock?user=USER&pass=PASSWORD&db=0",
        ));
    }
    let db =
        options.get("db").map_or(Ok(0), str::parse).map_err(|_| misconfigured("db= must be a number"))?;
    let info = format!("redis+unix://{path}").into_connection_info().map_err(malformed)?;
    Ok(info.set_redis_settings(credentials(options, "user", "pass").set_db(db)))
}

/// The `servers` are the sentinels, with the primary's credentials and database.
fn sentinel(servers: Vec<ConnectionInfo>, service: &str, options: &Options) -> Result<RedisVoter, Error> {
    if service.is_empty() {
        return Err(misconfigured(
            "the service's name is missing; write redis+sentinel://HOST:PORT,HOST:PORT/SERVICE",
        ));
    }
    let primary = servers.first().map(|info| info.redis_settings().clone()).unwrap_or_default();
    let own = credentials(options, "sentinel_user", "sentinel_password");
    RedisVoter::sentinel(
        servers.into_iter().map(|info| info.set_redis_settings(own.clone())),
        service,
        primary,
    )
}

fn credentials(options: &Options, user: &str, password: &str) -> RedisConnectionInfo {
    let settings =
        options.get(user).into_iter().fold(RedisConnectionInfo::default(), |it, user| it.set_username(user));
    options.get(password).into_iter().fold(settings, |it, password| it.set_password(password))
}
