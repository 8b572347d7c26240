//! SQLite, and PostgreSQL and MariaDB behind addresses that can move.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use sqlx::{Connection, SqliteConnection};
use turnlock_testkit::Proxy;
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::{MySqlServer, PostgresServer};

use super::{Harm, Store, Table, block_on};

const COUNT: &str = "SELECT count(*) FROM turnlock_queues";

/// One for batches, and one for wake-ups.
const CONNECTIONS: usize = 2;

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

    fn records(&self) -> Result<usize> {
        block_on(async {
            let mut connection = SqliteConnection::connect(&self.url()).await?;
            let rows: i64 = sqlx::query_scalar(COUNT).fetch_one(&mut connection).await?;
            Ok(rows.try_into()?)
        })
    }

    fn connections(&self) -> usize {
        CONNECTIONS
    }
}

/// A database server behind a proxy.
pub(super) struct Fronted<S> {
    server: S,
    front: Proxy,
    url: String,
    is_down: bool,
    sql: fn(&S, &str) -> Result<String>,
    restart: fn(&mut S) -> Result<()>,
}

pub(super) fn postgres() -> Result<Fronted<PostgresServer>> {
    let server = PostgresServer::with_config(&[("max_connections", "900")])?;
    let front = Proxy::start(server.address())?;
    let url = server.url_at(front.address());
    Ok(Fronted {
        server,
        front,
        url,
        is_down: false,
        sql: PostgresServer::sql,
        restart: PostgresServer::restart,
    })
}

pub(super) fn mysql() -> Result<Fronted<MySqlServer>> {
    let server = MySqlServer::with_config(&[("max-connections", "900")])?;
    let front = Proxy::start(server.address())?;
    let url = server.url_at(front.address());
    Ok(Fronted { server, front, url, is_down: false, sql: MySqlServer::sql, restart: MySqlServer::restart })
}

impl<S> Fronted<S> {
    fn crash(&mut self, kill: fn(&mut S)) -> Result<()> {
        kill(&mut self.server);
        self.is_down = true;
        Ok(())
    }

    fn isolate(&mut self, _: &mut Rng) -> Result<()> {
        self.front.drop_everything();
        Ok(())
    }
}

impl Table for Fronted<PostgresServer> {
    const HARMS: &[Harm<Self>] = &[
        ("crash", |it, _| it.crash(PostgresServer::kill)),
        ("crash-backend", |it, _| it.server.crash_backend()),
        ("restart", |it, _| it.server.restart_cleanly()),
        ("isolate", Self::isolate),
        ("fail-over", |it, _| {
            it.server = it.server.standby()?;
            it.server.promote()?;
            it.front.move_to(it.server.address());
            Ok(())
        }),
    ];
}

impl Table for Fronted<MySqlServer> {
    const HARMS: &[Harm<Self>] = &[
        ("crash", |it, _| it.crash(MySqlServer::kill)),
        ("restart", |it, _| it.server.restart_cleanly()),
        ("restart-old", |it, _| {
            it.server.back_up()?;
            // The clients write what is to be forgotten.
            sleep(Duration::from_millis(500));
            it.server.restore()
        }),
        ("isolate", Self::isolate),
    ];
}

impl<S> Store for Fronted<S>
where
    Self: Table,
{
    fn url(&self) -> String {
        self.url.clone()
    }

    fn tcp_servers(&self) -> Vec<SocketAddr> {
        vec![self.front.address()]
    }

    fn heal(&mut self) -> Result<()> {
        self.front.heal();
        if std::mem::take(&mut self.is_down) { (self.restart)(&mut self.server) } else { Ok(()) }
    }

    fn records(&self) -> Result<usize> {
        Ok((self.sql)(&self.server, COUNT)?.parse()?)
    }

    fn connections(&self) -> usize {
        CONNECTIONS
    }
}
