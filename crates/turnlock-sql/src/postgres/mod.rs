//! A PostgreSQL database as a voter.

mod connection;
mod errors;
mod listener;
mod statements;

use std::fmt;

use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use turnlock_core::Error;
use turnlock_core::voter::{Link, Nature, Session, Voter, async_trait};

use crate::server_url;
use crate::swap::SwapLink;
use connection::Connection;
pub(crate) use connection::SET_UP_LOCK;
use statements::Postgres;

const OPTIONS: &[&str] = &[
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "options[",
    "password",
    "port",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "ssl-mode",
    "ssl-root-cert",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "statement-cache-capacity",
    "user",
];

/// Locks in a PostgreSQL database, whose tables are made on first use.
///
/// A client keeps two connections: one for its batches, and one that listens for wake-ups.
#[derive(Clone)]
pub struct PostgresVoter {
    options: PgConnectOptions,
}

impl PostgresVoter {
    /// The database at a `postgres://` or `postgresql://` URL, as sqlx reads it.
    ///
    /// # Errors
    ///
    /// [`Misconfigured`](turnlock_core::ErrorKind::Misconfigured) if the URL is malformed, or has an unknown option.
    pub fn from_url(url: &str) -> Result<Self, Error> {
        Ok(Self::from_options(&server_url::parse(url, &["postgres", "postgresql"], OPTIONS)?))
    }

    /// The database that `options` lead to, such as a pool's `connect_options()`.
    /// Turnlock opens connections of its own, so a busy pool never costs a lock.
    pub fn from_options(options: &PgConnectOptions) -> Self {
        // PgBouncer refuses a client that sets `extra_float_digits`.
        let plain =
            options.clone().extra_float_digits(None).statement_cache_capacity(16).disable_statement_logging();
        Self { options: plain.application_name(options.get_application_name().unwrap_or("turnlock")) }
    }
}

impl fmt::Debug for PostgresVoter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresVoter").field(&self.address()).finish()
    }
}

#[async_trait]
impl Voter for PostgresVoter {
    fn address(&self) -> String {
        let options = &self.options;
        let host =
            options.get_socket().map_or_else(|| options.get_host().into(), |path| path.to_string_lossy());
        let database = options.get_database().unwrap_or(options.get_username());
        format!("postgres://{host}:{}/{database}", options.get_port())
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        let connection = Connection::open(&self.options).await?;
        let is_direct = connection.is_direct();
        let database = Postgres::new(connection, session.namespace.clone()).await?;
        let mut link = SwapLink::open(database, Nature::Server, &session, listener::DEAF_POLL);
        if is_direct {
            link.wake_by(|shared| listener::keep_listening(self.options.clone(), session.client, shared));
        }
        Ok(Box::new(link))
    }
}
