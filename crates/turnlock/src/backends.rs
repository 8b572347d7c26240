//! Which backend serves which scheme.

use crate::url::misconfigured;
use crate::{Builder, Error, MemoryVoter};

const SCHEMES: &str = "redis, rediss, valkey, redis+unix, redis+sentinel, redis+cluster, redlock, postgres, \
                       mysql, mariadb, sqlite, peers or memory";

/// Adds the voters of `url`, which has none of the shared options left.
pub(crate) fn add(builder: Builder, scheme: &str, url: &str) -> Result<Builder, Error> {
    let feature = match scheme {
        "memory" => "memory",
        "sqlite" => "sqlite",
        "postgres" | "postgresql" => "postgres",
        "mysql" | "mariadb" => "mysql",
        "peers" => "peers",
        _ if ["redis", "valkey", "redlock"].iter().any(|family| scheme.starts_with(family)) => "redis",
        _ => return Err(misconfigured(format!("the scheme {scheme}:// is unknown; use {SCHEMES}"))),
    };
    match feature {
        "memory" if url == "memory://" => Ok(builder.voter(MemoryVoter::new())),
        "memory" => {
            Err(misconfigured("memory:// takes no host or path, and only the options lease= and namespace="))
        }
        #[cfg(feature = "sqlite")]
        "sqlite" => Ok(builder.voter(turnlock_sql::SqliteVoter::from_url(url)?)),
        #[cfg(feature = "postgres")]
        "postgres" => Ok(builder.voter(turnlock_sql::PostgresVoter::from_url(url)?)),
        #[cfg(feature = "mysql")]
        "mysql" => Ok(builder.voter(turnlock_sql::MySqlVoter::from_url(url)?)),
        #[cfg(feature = "peers")]
        "peers" => Ok(turnlock_peer::voters(url)?.into_iter().fold(builder, Builder::voter)),
        #[cfg(feature = "redis")]
        "redis" => Ok(turnlock_redis::voters(url)?.into_iter().fold(builder, Builder::voter)),
        _ => Err(misconfigured(format!("{scheme}:// needs the feature `{feature}` of the turnlock crate"))),
    }
}
