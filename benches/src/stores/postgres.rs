//! PostgreSQL with its default durability, beside advisory locks and a lease row that is retried.
//! Each of a rival's tasks has a connection of its own, so that none waits for a pool.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use async_trait::async_trait;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection, query};
use turnlock_testkit::servers::PostgresServer;

use super::{Kind, Servers};
use crate::contender::{Contender, Locker, Lockers, Setup};
use crate::table::Bound::{AtLeast, AtMost};
use crate::workloads::Metric::{P99, Rate};
use crate::workloads::Task;

pub(super) const SERVER: Kind =
    Kind { name: "postgres", start, rivals: &[ADVISORY, LEASE_ROW], flock_target: None };

const ADVISORY: Contender = Contender {
    name: "advisory",
    connect: |setup| Box::pin(connect(setup, |connection, _| Box::new(Advisory(connection)))),
    targets: &[
        ("solo", Rate, AtLeast(1.0)),
        ("hot", Rate, AtLeast(2.0)),
        ("hot-wide", Rate, AtLeast(4.0)),
        ("hot-thin", Rate, AtLeast(0.7)),
        ("hot-hold", P99, AtMost(1.5)),
        ("many", Rate, AtLeast(2.0)),
    ],
};

const LEASE_ROW: Contender = Contender {
    name: "lease-row",
    connect: |setup| {
        Box::pin(connect(setup, |connection, setup| Box::new(LeaseRow(connection, setup.clone()))))
    },
    targets: &[
        ("solo", Rate, AtLeast(4.0)),
        ("hot", Rate, AtLeast(6.0)),
        ("hot-wide", Rate, AtLeast(10.0)),
        ("hot-thin", Rate, AtLeast(2.0)),
        ("many", Rate, AtLeast(10.0)),
    ],
};

const CREATE: &str = "SET ROLE turnlock;
    CREATE TABLE leases (name text PRIMARY KEY, holder bigint NOT NULL, expires_at timestamptz NOT NULL)";

/// Not an upsert, which would lock the row, and so write to the log, even when it fails.
const TAKE: &str = "WITH taken AS (
        UPDATE leases SET holder = $2, expires_at = now() + $3 * interval '1s'
        WHERE name = $1 AND expires_at < now() RETURNING 1
    ), made AS (
        INSERT INTO leases SELECT $1, $2, now() + $3 * interval '1s'
        WHERE NOT EXISTS (SELECT FROM leases WHERE name = $1) ON CONFLICT DO NOTHING RETURNING 1
    ) SELECT FROM taken UNION ALL SELECT FROM made";

const RELEASE: &str = "UPDATE leases SET expires_at = '-infinity' WHERE name = $1 AND holder = $2";

fn start() -> Result<Servers> {
    let server = PostgresServer::with_config(&[("max_connections", "600")])?;
    server.sql(CREATE)?;
    Ok(Servers { url: server.url(), rival_urls: vec![server.url()], owner: Box::new(server) })
}

async fn connect(setup: &Setup, locker: fn(PgConnection, &Setup) -> Box<dyn Locker>) -> Result<Lockers> {
    let options = setup.rival_urls[0].parse::<PgConnectOptions>()?.disable_statement_logging();
    let mut lockers = Vec::new();
    for _ in 0..setup.workload.tasks {
        lockers.push(locker(options.connect().await?, setup));
    }
    Ok(lockers)
}

struct Advisory(PgConnection);

#[async_trait]
impl Locker for Advisory {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(name).cast_signed();
        query("SELECT pg_advisory_lock($1)").bind(key).execute(&mut self.0).await?;
        task.inside(None).await?;
        query("SELECT pg_advisory_unlock($1)").bind(key).execute(&mut self.0).await?;
        Ok(())
    }
}

struct LeaseRow(PgConnection, Setup);

#[async_trait]
impl Locker for LeaseRow {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let (Self(connection, setup), holder) = (self, i64::from(task.id()));
        let take = || query(TAKE).bind(name).bind(holder).bind(setup.lease.as_secs_f64());
        while take().fetch_all(&mut *connection).await?.is_empty() {
            setup.back_off().await;
        }
        task.inside(None).await?;
        query(RELEASE).bind(name).bind(holder).execute(connection).await?;
        Ok(())
    }
}
