//! A SQLite file, with a lease row that is retried.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::Mutex;
use turnlock_testkit::{process::ScratchDir, wait::PATIENCE};

use super::{Kind, Servers};
use crate::contender::{Contender, Locker, Lockers, Setup};
use crate::table::Bound::AtLeast;
use crate::workloads::{Flavor, Metric::Rate, Task};

pub(super) const FILE: Kind = Kind {
    name: "sqlite",
    start,
    rivals: &[Contender {
        name: "lease-row",
        connect: |setup| Box::pin(LeaseRow::connect(setup)),
        targets: &[
            ("solo", Rate, AtLeast(2.0)),
            ("hot", Rate, AtLeast(3.0)),
            ("hot-wide", Rate, AtLeast(10.0)),
            ("hot-thin", Rate, AtLeast(1.0)),
            ("many", Rate, AtLeast(10.0)),
        ],
    }],
    flock_target: Some(3.0),
};

const CREATE: &str = "CREATE TABLE leases
    (name TEXT PRIMARY KEY, holder INTEGER NOT NULL, expires_at REAL NOT NULL) WITHOUT ROWID";
const TAKE: &str = "INSERT INTO leases VALUES (?, ?, unixepoch('subsec') + ?)
    ON CONFLICT DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
    WHERE expires_at < unixepoch('subsec')";
const RELEASE: &str = "UPDATE leases SET expires_at = 0 WHERE name = ? AND holder = ?";

fn start() -> Result<Servers> {
    let dir = ScratchDir::new()?;
    let url = |file| format!("sqlite://{}", dir.path().join(file).display());
    let rival_url = url("leases.db");
    // Switching to WAL ignores the busy timeout, so it is done before the workers start.
    Flavor::Current.build()?.block_on(async {
        let mut connection = open(&rival_url).await?;
        sqlx::query(CREATE).execute(&mut connection).await?;
        connection.close().await
    })?;
    Ok(Servers { url: url("turnlock.db"), rival_urls: vec![rival_url], owner: Box::new(dir) })
}

async fn open(url: &str) -> sqlx::Result<SqliteConnection> {
    let options = url
        .parse::<SqliteConnectOptions>()?
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Normal)
        .busy_timeout(PATIENCE)
        .disable_statement_logging();
    options.connect().await
}

/// A process's tasks share a connection. SQLite has one writer at a time, so a pool would only add
/// checkouts and sleeps in the busy handler.
#[derive(Clone)]
struct LeaseRow(Arc<Mutex<SqliteConnection>>, Setup);

impl LeaseRow {
    async fn connect(setup: &Setup) -> Result<Lockers> {
        let connection = open(&setup.rival_urls[0]).await?;
        Ok(setup.share(Self(Arc::new(connection.into()), setup.clone())))
    }
}

#[async_trait]
impl Locker for LeaseRow {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let Self(connection, setup) = self;
        let statement = |sql| sqlx::query(sql).bind(name).bind(task.id());
        let release = statement(RELEASE);
        loop {
            let take = statement(TAKE).bind(setup.lease.as_secs_f64());
            if take.execute(&mut *connection.lock().await).await?.rows_affected() == 1 {
                break;
            }
            setup.back_off().await;
        }
        task.inside(None).await?;
        release.execute(&mut *connection.lock().await).await?;
        Ok(())
    }
}
