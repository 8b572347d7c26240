//! Servers that the tests share, and clients of them.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use turnlock_core::voter::Voter;
use turnlock_sql::{MySqlVoter, PostgresVoter, SqliteVoter};
use turnlock_testkit::servers::{MySqlServer, PgBouncer, PostgresServer};

// The shared servers have settings that a careless client would trip over. Their watchdogs stop them.

pub(crate) static POSTGRES: LazyLock<PostgresServer> = LazyLock::new(|| {
    let config = [
        ("max_connections", "400"),
        ("timezone", "Asia/Kathmandu"),
        ("default_transaction_isolation", "serializable"),
    ];
    PostgresServer::with_config(&config).unwrap()
});

pub(crate) static PGBOUNCER: LazyLock<PgBouncer> = LazyLock::new(|| PgBouncer::start(&POSTGRES).unwrap());

pub(crate) static MYSQL: LazyLock<MySqlServer> = LazyLock::new(|| {
    let config = [
        ("max-connections", "400"),
        ("default-time-zone", "-09:30"),
        ("sql-mode", "ANSI,NO_BACKSLASH_ESCAPES"),
    ];
    MySqlServer::with_config(&config).unwrap()
});

pub(crate) fn voter(url: &str) -> Result<Box<dyn Voter>> {
    Ok(match url.split(':').next() {
        Some("sqlite") => Box::new(SqliteVoter::from_url(url)?),
        Some("postgres") => Box::new(PostgresVoter::from_url(url)?),
        Some("mysql") => Box::new(MySqlVoter::from_url(url)?),
        _ => bail!("no voter for {url}"),
    })
}
