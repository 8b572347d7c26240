//! What a server's errors mean for locks, and how to mend them.

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;

use redis::{RedisError, ServerErrorKind};
use turnlock_core::{Error, ErrorKind};

use crate::address::Address;
use crate::packed::Malformed;
use crate::record::VERSION;

/// The smallest set of rights that works.
pub(crate) const ACL: &str =
    "~turnlock:* &turnlock:* +eval +evalsha +info +time +hmget +hset +hdel +hscan +publish +subscribe";

/// What some set-ups need besides.
const MORE_ACL: &str = "with a database number, +select; on a Cluster, +cluster|slots +asking; \
                        with plain_key, +get +set +del +pttl and the locks' names as keys";

const TLS_FIX: &str = "check the host name, and the options ca_file=, cert_file= and key_file=";

/// Why a call on a hash gave no result.
#[derive(Debug)]
pub(crate) enum Fault {
    /// A Cluster node says that another has the hash: for good, or if `ask` only for this call.
    Elsewhere {
        address: Address,
        ask: bool,
    },
    Failed(Error),
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        let target = error.redirect_node().and_then(|(target, _slot)| target.rsplit_once(':'));
        match target.and_then(|(host, port)| Some(Address::new(host, port.parse().ok()?))) {
            Some(address) => Self::Elsewhere {
                address,
                ask: error.kind() == redis::ErrorKind::Server(ServerErrorKind::Ask),
            },
            None => Self::Failed(explain(error)),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        Self::Failed(malformed.into())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Elsewhere { .. } => misconfigured("it is a Cluster node; write redis+cluster://"),
            Fault::Failed(error) => error,
        }
    }
}

/// `error`, as that of one of a voter's several servers.
pub(crate) fn at(server: impl std::fmt::Display, error: &Error) -> Error {
    Error::new(error.kind(), format!("{server}: {error}"))
}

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
        let shared = error.source().and_then(|it| it.downcast_ref::<Arc<dyn StdError + Send + Sync>>());
        let cause = shared.and_then(|cause| cause.downcast_ref::<io::Error>());
        match cause.and_then(|cause| cause.get_ref()?.downcast_ref::<rustls::Error>()) {
            Some(tls) => refused(format!("TLS failed ({tls}); {TLS_FIX}")),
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
    } else if error.kind() == redis::ErrorKind::InvalidClientConfig {
        misconfigured(format!("the connection settings are unusable ({text}); {TLS_FIX}"))
    } else if says("DB index is out of range") {
        misconfigured("the server has no database of that number; write a lower one")
    } else if code == "TURNLOCK_FORMAT" {
        other_format(text)
    } else if says("WRONGTYPE") {
        Malformed.into()
    } else if says("NOPERM") || says("can't run this command") || says("ACL failure") || says("can't access")
    {
        refused(format!("a permission is missing ({text}); give the user at least: {ACL} ({MORE_ACL})"))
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
