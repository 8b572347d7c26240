//! MariaDB with its default durability, beside a lease row that is retried and `GET_LOCK`.
//! Each of a rival's tasks has a connection of its own, so that none waits for a pool.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::{ConnectOptions, MySqlConnection, query, query_scalar};
use turnlock_testkit::servers::MySqlServer;

use super::{Kind, Servers};
use crate::contender::{Contender, Locker, Lockers, Setup};
use crate::table::Bound::AtLeast;
use crate::workloads::{Metric::Rate, Task};

pub(super) const SERVER: Kind =
    Kind { name: "mysql", start, rivals: &[LEASE_ROW, GET_LOCK], flock_target: None };

const LEASE_ROW: Contender = Contender {
    name: "lease-row",
    connect: |setup| {
        Box::pin(connect(setup, |connection, setup| {
            Box::new(LeaseRow { connection, setup: setup.clone(), made: String::new() })
        }))
    },
    targets: &[
        ("solo", Rate, AtLeast(2.0)),
        ("hot", Rate, AtLeast(3.0)),
        ("hot-wide", Rate, AtLeast(10.0)),
        ("hot-thin", Rate, AtLeast(1.0)),
        ("many", Rate, AtLeast(4.0)),
    ],
};

const GET_LOCK: Contender = Contender {
    name: "get-lock",
    connect: |setup| Box::pin(connect(setup, |connection, _| Box::new(GetLock(connection)))),
    targets: &[],
};

const CREATE: &str = "CREATE TABLE leases (name VARBINARY(512) PRIMARY KEY, holder BIGINT NOT NULL, expires_at DATETIME(6) NOT NULL)";
const MAKE: &str = "INSERT IGNORE INTO leases VALUES (?, 0, '1970-01-01')";
const TAKE: &str = "UPDATE leases SET holder = ?, expires_at = NOW(6) + INTERVAL ? MICROSECOND
    WHERE name = ? AND expires_at < NOW(6)";
const RELEASE: &str = "UPDATE leases SET expires_at = '1970-01-01' WHERE name = ? AND holder = ?";

fn start() -> Result<Servers> {
    let server = MySqlServer::with_config(&[("max-connections", "600")])?;
    server.sql(CREATE)?;
    Ok(Servers { url: server.url(), rival_urls: vec![server.url()], owner: Box::new(server) })
}

async fn connect(setup: &Setup, locker: fn(MySqlConnection, &Setup) -> Box<dyn Locker>) -> Result<Lockers> {
    let options = setup.rival_urls[0].parse::<MySqlConnectOptions>()?.disable_statement_logging();
    let mut lockers = Vec::new();
    for _ in 0..setup.workload.tasks {
        lockers.push(locker(options.connect().await?, setup));
    }
    Ok(lockers)
}

struct LeaseRow {
    connection: MySqlConnection,
    setup: Setup,
    /// The name whose row is known to exist.
    made: String,
}

#[async_trait]
impl Locker for LeaseRow {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let (Self { connection, setup, made }, holder) = (self, task.id());
        if made != name {
            query(MAKE).bind(name).execute(&mut *connection).await?;
            name.clone_into(made);
        }
        let take = || query(TAKE).bind(holder).bind(setup.lease.as_micros() as u64).bind(name);
        while take().execute(&mut *connection).await?.rows_affected() == 0 {
            setup.back_off().await;
        }
        task.inside(None).await?;
        query(RELEASE).bind(name).bind(holder).execute(connection).await?;
        Ok(())
    }
}

struct GetLock(MySqlConnection);

#[async_trait]
impl Locker for GetLock {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let taken: Vec<bool> =
            query_scalar("SELECT GET_LOCK(?, 3600)").bind(name).fetch_all(&mut self.0).await?;
        ensure!(taken == [true], "GET_LOCK timed out");
        task.inside(None).await?;
        query("DO RELEASE_LOCK(?)").bind(name).execute(&mut self.0).await?;
        Ok(())
    }
}
