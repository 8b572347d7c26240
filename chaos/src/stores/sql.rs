//! SQLite, and PostgreSQL and MariaDB behind addresses that can move.

use std::net::SocketAddr;
use std::thread;

use anyhow::Result;
use sqlx::{Connection, SqliteConnection};
use turnlock_testkit::Proxy;
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::{MySqlServer, PostgresServer};

use super::{Harm, Store, Table};

const COUNT: &str = "SELECT count(*) FROM turnlock_queues";

pub(super) struct Sqlite(ScratchDir);

impl Sqlite {
    pub(super) fn start() -> Result<Self> {
        ScratchDir::new().map(Self)
    }
}

/// It has no server. Killing and stopping clients catches some in the middle of a write.
impl Table for Sqlite {
    const HARMS: &[Harm<Self>] = &[];
}

impl Store for Sqlite {
    fn url(&self) -> String {
        format!("sqlite://{}", self.0.path().join("locks.db").display())
    }

    fn heal(&mut self) -> Result<()> {
        Ok(())
    }

    fn records(&self) -> Result<Option<usize>> {
        let url = self.url();
        let count = async move {
            let rows: i64 =
                sqlx::query_scalar(COUNT).fetch_one(&mut SqliteConnection::connect(&url).await?).await?;
            Ok(Some(rows.try_into()?))
        };
        // The caller may be inside a runtime.
        let thread = thread::spawn(|| tokio::runtime::Builder::new_current_thread().build()?.block_on(count));
        thread.join().expect("counting does not panic")
    }
}

pub(super) struct Postgres {
    server: PostgresServer,
    front: Proxy,
    is_down: bool,
}

impl Postgres {
    pub(super) fn start() -> Result<Self> {
        let server = PostgresServer::with_config(&[("max_connections", "900")])?;
        Ok(Self { front: Proxy::start(server.address())?, server, is_down: false })
    }
}

impl Table for Postgres {
    const HARMS: &[Harm<Self>] = &[
        ("crash", |it, _| {
            it.server.kill();
            it.is_down = true;
            Ok(())
        }),
        ("crash-backend", |it, _| it.server.crash_backend()),
        ("restart", |it, _| it.server.restart_cleanly()),
        ("isolate", |it, _| {
            it.front.drop_everything();
            Ok(())
        }),
        ("fail-over", |it, _| {
            it.server = it.server.standby()?;
            it.server.promote()?;
            it.front.move_to(it.server.address());
            Ok(())
        }),
    ];
}

impl Store for Postgres {
    fn url(&self) -> String {
        self.server.url_at(self.front.address())
    }

    fn tcp_servers(&self) -> Vec<SocketAddr> {
        vec![self.front.address()]
    }

    fn heal(&mut self) -> Result<()> {
        self.front.heal();
        if std::mem::take(&mut self.is_down) { self.server.restart() } else { Ok(()) }
    }

    fn records(&self) -> Result<Option<usize>> {
        Ok(Some(self.server.sql(COUNT)?.parse()?))
    }
}

pub(super) struct MySql {
    server: MySqlServer,
    front: Proxy,
    is_down: bool,
}

const BACK_UP: &str = "DROP TABLE IF EXISTS old_markers, old_queues;
    CREATE TABLE old_markers AS SELECT * FROM turnlock_markers; CREATE TABLE old_queues AS SELECT * FROM turnlock_queues";

const RESTORE: &str = "USE turnlock;\nDELETE FROM turnlock_markers;\nDELETE FROM turnlock_queues;
    INSERT INTO turnlock_markers SELECT * FROM old_markers;\nINSERT INTO turnlock_queues SELECT * FROM old_queues;\n";

impl MySql {
    pub(super) fn start() -> Result<Self> {
        let server = MySqlServer::with_config(&[("max-connections", "900")])?;
        Ok(Self { front: Proxy::start(server.address())?, server, is_down: false })
    }
}

impl Table for MySql {
    const HARMS: &[Harm<Self>] = &[
        ("crash", |it, _| {
            it.server.kill();
            it.is_down = true;
            Ok(())
        }),
        ("restart", |it, _| it.server.restart_cleanly()),
        ("restart-old", |it, _| {
            it.server.sql(&format!(
                "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; {BACK_UP}; DO SLEEP(0.5)"
            ))?;
            it.server.restart_with(RESTORE)
        }),
        ("isolate", |it, _| {
            it.front.drop_everything();
            Ok(())
        }),
    ];
}

impl Store for MySql {
    fn url(&self) -> String {
        self.server.url().replace(&self.server.address().to_string(), &self.front.address().to_string())
    }

    fn tcp_servers(&self) -> Vec<SocketAddr> {
        vec![self.front.address()]
    }

    fn heal(&mut self) -> Result<()> {
        self.front.heal();
        if std::mem::take(&mut self.is_down) { self.server.restart() } else { Ok(()) }
    }

    fn records(&self) -> Result<Option<usize>> {
        Ok(Some(self.server.sql(COUNT)?.parse()?))
    }
}
