//! A MySQL or MariaDB database as a voter.

mod doorbell;
mod errors;
mod set_up;
mod statements;
mod text;

use std::fmt;
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use turnlock_core::Error;
use turnlock_core::voter::{Link, Nature, Session, Voter, async_trait};

use crate::server_url;
use crate::swap::SwapLink;
use doorbell::Bells;
use statements::MySql;
use text::Scope;

const OPTIONS: &[&str] = &[
    "charset",
    "collation",
    "socket",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "ssl-mode",
    "sslca",
    "sslcert",
    "sslkey",
    "sslmode",
    "statement-cache-capacity",
    "time-zone",
    "timezone",
    "tls-sni-servername",
];

/// The doorbell serves one wait at a time, and only once the claim in front knows of it.
const FIRST_POLL: Duration = Duration::from_millis(5);

/// Locks in a MySQL or MariaDB database, whose tables are made on first use.
///
/// A client keeps one connection, and opens a second for wake-ups once it has to wait.
#[derive(Clone)]
pub struct MySqlVoter {
    options: MySqlConnectOptions,
}

impl MySqlVoter {
    /// The database at a `mysql://` or `mariadb://` URL, as sqlx reads it.
    ///
    /// # Errors
    ///
    /// [`Misconfigured`](turnlock_core::ErrorKind::Misconfigured) if the URL is malformed, or has an unknown option.
    pub fn from_url(url: &str) -> Result<Self, Error> {
        Ok(Self::from_options(&server_url::parse(url, &["mysql", "mariadb"], OPTIONS)?))
    }

    /// The database that `options` lead to, such as a pool's `connect_options()`.
    /// Turnlock opens connections of its own, so a busy pool never costs a lock.
    pub fn from_options(options: &MySqlConnectOptions) -> Self {
        Self { options: options.clone().statement_cache_capacity(1).disable_statement_logging() }
    }
}

impl fmt::Debug for MySqlVoter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MySqlVoter").field(&self.address()).finish()
    }
}

#[async_trait]
impl Voter for MySqlVoter {
    fn address(&self) -> String {
        let options = &self.options;
        let tcp = || format!("{}:{}", options.get_host(), options.get_port());
        let host = options.get_socket().map_or_else(tcp, |path| path.display().to_string());
        format!("mysql://{host}/{}", options.get_database().unwrap_or_default())
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        let (mut connection, run) = set_up::connect(&self.options).await?;
        set_up::ensure_tables(&mut connection).await?;
        let (bells, waits) = Bells::new(session.client);
        let database = MySql::new(connection, Scope::new(&session.namespace, &run), bells);
        let mut link = SwapLink::open(database, Nature::Server, &session, FIRST_POLL);
        link.wake_by(|shared| doorbell::keep_waiting(self.options.clone(), session, waits, shared));
        Ok(Box::new(link))
    }
}
