//! A new, empty database of each kind, for tests that are the same on all.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use turnlock_core::{Builder, Locks};
use turnlock_testkit::conformance::Store;

use crate::servers::{MYSQL, POSTGRES, voter};
use crate::stores::Sqlite;

pub(crate) const LEASE: Duration = Duration::from_secs(3);

/// Runs each `async fn(Database)` on each of the kinds.
macro_rules! on_each {
    ($kinds:tt: $($test:ident)+) => {
        $(mod $test {
            on_each!(@kinds $kinds $test);
        })+
    };
    (@kinds [$($kind:ident),+] $test:ident) => {
        $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $kind() -> anyhow::Result<()> {
            let test = super::$test(crate::database::Database::$kind()?);
            tokio::time::timeout(turnlock_testkit::wait::PATIENCE * 3, test).await?
        })+
    };
}

pub(crate) enum Database {
    Sqlite(Sqlite),
    Postgres(String),
    MySql(String),
}

pub(crate) fn fresh_name() -> String {
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    format!("fresh{}", NAMES.fetch_add(1, Relaxed))
}

pub(crate) fn builder(url: &str) -> Result<Builder> {
    let builder = Locks::builder().voter(voter(url)?).lease(LEASE);
    Ok(builder.grace(LEASE))
}

impl Database {
    pub(crate) fn sqlite() -> Result<Self> {
        Ok(Self::Sqlite(Sqlite::start()?))
    }

    pub(crate) fn postgres() -> Result<Self> {
        let name = fresh_name();
        POSTGRES.sql(&format!("CREATE DATABASE {name} OWNER turnlock"))?;
        Ok(Self::Postgres(name))
    }

    pub(crate) fn mysql() -> Result<Self> {
        let name = fresh_name();
        MYSQL.sql(&format!("CREATE DATABASE {name}; GRANT ALL ON {name}.* TO turnlock"))?;
        Ok(Self::MySql(name))
    }

    pub(crate) fn url(&self) -> String {
        let rename = |url: String, name| format!("{}{name}", url.trim_end_matches("turnlock"));
        match self {
            Self::Sqlite(file) => file.url(),
            Self::Postgres(name) => rename(POSTGRES.url(), name),
            Self::MySql(name) => rename(MYSQL.url(), name),
        }
    }

    /// Runs a script as the administrator.
    pub(crate) fn sql(&self, script: &str) -> Result<String> {
        tokio::task::block_in_place(|| match self {
            Self::Sqlite(file) => file.sql(script),
            Self::Postgres(name) => POSTGRES.sql(&format!("\\connect {name}\n{script}")),
            Self::MySql(name) => MYSQL.sql(&format!("USE {name};\n{script}")),
        })
    }

    pub(crate) async fn client(&self) -> Result<Locks> {
        Ok(builder(&self.url())?.connect().await?)
    }

    /// Makes the tables, without waiting for the grace.
    pub(crate) async fn set_up(&self) -> Result<()> {
        builder(&self.url())?.wait_for_grace(false).connect().await?.close().await;
        Ok(())
    }
}
