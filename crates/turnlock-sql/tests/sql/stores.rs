//! The stores that the conformance suite runs on.

use std::marker::PhantomData;

use anyhow::{Context, Result};
use sqlx::{Connection, SqliteConnection};
use turnlock_core::voter::Voter;
use turnlock_sql::schema;
use turnlock_testkit::Proxy;
use turnlock_testkit::conformance::Store;
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::{MySqlServer, PostgresServer};

use crate::servers::{MYSQL, PGBOUNCER, POSTGRES, voter};

/// Implements [`Store`] for a type whose addresses are URLs.
macro_rules! store {
    ($name:ty $(where $way:ident)?, start: $start:expr, urls: |$this:pat_param| $urls:expr, $($rest:item)*) => {
        impl$(<$way: Way>)? Store for $name {
            fn start() -> Result<Self> {
                Ok($start)
            }

            fn voter(address: &str) -> Result<impl Voter> {
                voter(address)
            }

            fn addresses(&self) -> Vec<String> {
                let $this = self;
                $urls.into()
            }

            $($rest)*
        }
    };
}

fn count(namespace: &str) -> String {
    format!("SELECT count(*) FROM turnlock_queues WHERE namespace = '{namespace}'")
}

pub(crate) struct Sqlite(ScratchDir);

impl Sqlite {
    pub(crate) fn url(&self) -> String {
        format!("sqlite://{}", self.0.path().join("locks.db").display())
    }

    /// Runs a script, and returns its rows with tabs between columns, as the servers' fixtures do.
    pub(crate) fn sql(&self, script: &str) -> Result<String> {
        use sqlx::Row;
        let run = async {
            let mut connection = SqliteConnection::connect(&self.url()).await?;
            let rows = sqlx::raw_sql(sqlx::AssertSqlSafe(script)).fetch_all(&mut connection).await?;
            let cell = |row: &sqlx::sqlite::SqliteRow, at| {
                row.get_unchecked::<Option<String>, usize>(at).unwrap_or_default()
            };
            let lines =
                rows.iter().map(|row| (0..row.len()).map(|at| cell(row, at)).collect::<Vec<_>>().join("\t"));
            Ok(lines.collect::<Vec<_>>().join("\n"))
        };
        let thread = || tokio::runtime::Builder::new_current_thread().build()?.block_on(run);
        std::thread::scope(|scope| scope.spawn(thread).join().unwrap())
    }
}

store!(Sqlite, start: Self(ScratchDir::new()?), urls: |this| [this.url()],
    fn records(&self, namespace: &str) -> Result<usize> {
        Ok(self.sql(&count(namespace))?.parse()?)
    }
);

pub(crate) struct Postgres(String);

store!(Postgres, start: Self(POSTGRES.url()), urls: |this| [this.0.clone()],
    fn records(&self, namespace: &str) -> Result<usize> {
        Ok(POSTGRES.sql(&count(namespace))?.parse()?)
    }
);

pub(crate) struct Pooled(String);

store!(Pooled, start: Self(PGBOUNCER.url()), urls: |this| [this.0.clone()],);

pub(crate) struct MySql(String);

store!(MySql, start: Self(MYSQL.url()), urls: |this| [this.0.clone()],
    fn records(&self, namespace: &str) -> Result<usize> {
        Ok(MYSQL.sql(&count(namespace))?.parse()?)
    }
);

/// A way for one PostgreSQL server to lose data.
pub(crate) trait Way: Send + Sync + 'static {
    fn back_up(_: &PostgresServer) -> Result<()> {
        Ok(())
    }

    fn forget(server: &mut PostgresServer) -> Result<()>;
}

pub(crate) struct Crash;

impl Way for Crash {
    fn forget(server: &mut PostgresServer) -> Result<()> {
        server.restart()
    }
}

pub(crate) struct CleanRestart;

impl Way for CleanRestart {
    fn forget(server: &mut PostgresServer) -> Result<()> {
        server.restart_cleanly()
    }
}

pub(crate) struct BackendCrash;

impl Way for BackendCrash {
    fn forget(server: &mut PostgresServer) -> Result<()> {
        server.crash_backend()
    }
}

pub(crate) struct Restore;

impl Way for Restore {
    fn back_up(server: &PostgresServer) -> Result<()> {
        server.sql(&schema::postgres(Some("turnlock")))?;
        server.back_up()
    }

    fn forget(server: &mut PostgresServer) -> Result<()> {
        server.restore()
    }
}

pub(crate) struct OwnPostgres<W>(PostgresServer, PhantomData<W>);

store!(OwnPostgres<W> where W, start: Self(PostgresServer::start()?, PhantomData), urls: |this| [this.0.url()],
    fn back_up(&mut self) -> Result<()> {
        W::back_up(&self.0)
    }

    fn forget(&mut self) -> Result<()> {
        W::forget(&mut self.0)
    }
);

/// A proxy moves the address from a primary that has died to its standby.
pub(crate) struct Promoted {
    proxy: Proxy,
    primary: PostgresServer,
    standby: Option<PostgresServer>,
}

store!(Promoted,
    start: {
        let primary = PostgresServer::start()?;
        Self { proxy: Proxy::start(primary.address())?, primary, standby: None }
    },
    urls: |this| [this.primary.url_at(this.proxy.address())],

    fn back_up(&mut self) -> Result<()> {
        self.standby = Some(self.primary.standby()?);
        Ok(())
    }

    fn forget(&mut self) -> Result<()> {
        self.primary = self.standby.take().context("no standby")?;
        self.primary.promote()?;
        self.proxy.move_to(self.primary.address());
        Ok(())
    }
);

/// The server is killed, and comes back with old rows.
pub(crate) struct OwnMySql(MySqlServer);

store!(OwnMySql, start: Self(MySqlServer::start()?), urls: |this| [this.0.url()],
    fn back_up(&mut self) -> Result<()> {
        self.0.sql(&schema::mysql(None))?;
        self.0.back_up()
    }

    fn forget(&mut self) -> Result<()> {
        self.0.restore()
    }
);

/// The server is shut down in good order, and comes back with all its rows.
pub(crate) struct RestartedMySql(MySqlServer);

store!(RestartedMySql, start: Self(MySqlServer::start()?), urls: |this| [this.0.url()],
    fn forget(&mut self) -> Result<()> {
        self.0.restart_cleanly()
    }
);
