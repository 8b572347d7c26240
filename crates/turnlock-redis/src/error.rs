//! What a server's errors mean for locks, and how to mend them.

use std::error::Error as _;
use std::io;

use redis::RedisError;
use turnlock_core::{Error, ErrorKind};

use crate::packed::Malformed;
use crate::record::VERSION;

/// The smallest set of rights that works.
pub(crate) const ACL: &str =
    "~turnlock:* &turnlock:* +eval +evalsha +info +time +hmget +hset +hdel +hscan +publish +subscribe";

pub(crate) fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Misconfigured, message)
}

pub(crate) fn unreachable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unreachable, message)
}

pub(crate) fn other_format(version: impl std::fmt::Display) -> Error {
    misconfigured(format!(
        "its locks are stored in format {version}, and this version of Turnlock reads format {VERSION}; upgrade it"
    ))
}

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        misconfigured("the namespace's key holds something that is not Turnlock's; use another namespace")
    }
}

pub(crate) fn explain(error: RedisError) -> Error {
    let refused = |message: String| Error::new(ErrorKind::Refused, message);
    let text = error.detail().map_or_else(|| error.to_string(), str::to_owned);
    // An unknown command's arguments are echoed, and may hold the password.
    let text = text.split(", with args").next().unwrap_or_default();
    let text = text.split(" script: ").next().unwrap_or_default().trim_end_matches('.');
    let code = error.code().unwrap_or_default();
    let says = |word: &str| code == word || text.contains(word);

    if error.is_io_error() {
        let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        match cause.and_then(|cause| cause.get_ref()?.downcast_ref::<rustls::Error>()) {
            Some(tls) => refused(format!("TLS failed ({tls}); {}", crate::url::TLS_FIX)),
            None => unreachable(text),
        }
    } else if error.kind() == redis::ErrorKind::RESP3NotSupported
        || (says("unknown command") && says("HELLO"))
    {
        misconfigured("the server is too old; Turnlock needs Redis 6.2 or later, or Valkey")
    } else if error.kind() == redis::ErrorKind::AuthenticationFailed || says("WRONGPASS") {
        refused("wrong user name or password".into())
    } else if says("NOAUTH") {
        refused("the server needs a password; give it as in redis://:PASSWORD@HOST".into())
    } else if code == "TURNLOCK_FORMAT" {
        other_format(text)
    } else if says("WRONGTYPE") {
        Malformed.into()
    } else if says("NOPERM") || says("can't run this command") || says("ACL failure") || says("can't access")
    {
        refused(format!("a permission is missing ({text}); give the user at least: {ACL}"))
    } else if says("OOM") {
        refused("the server is out of memory and refuses writes; free some, or raise its maxmemory".into())
    } else if says("MISCONF") {
        refused("the server refuses writes because it failed to save to disk; see its log".into())
    } else if says("NOREPLICAS") {
        refused("the server refuses writes because it has too few replicas (min-replicas-to-write)".into())
    } else if says("READONLY") {
        // The address may lead to the new primary by the next connection.
        unreachable("the server has become a read-only replica")
    } else if ["LOADING", "BUSY", "TRYAGAIN", "MASTERDOWN", "CLUSTERDOWN"].contains(&code)
        || says("max number")
    {
        unreachable(text)
    } else if error.kind() == redis::ErrorKind::Parse {
        misconfigured("what answers there is not Redis; check the port, and whether it needs rediss://")
    } else {
        refused(text.into())
    }
}
