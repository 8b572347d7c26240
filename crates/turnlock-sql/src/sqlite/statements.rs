//! The engine's operations in SQLite's SQL. Each statement is a transaction of its own, which runs
//! to its end on sqlx's thread whatever the caller's runtime does.
//!
//! The `+` before a parameter hides its value from the planner. Otherwise SQLite prepares the
//! statement anew each time that sqlx clears the bindings.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, query};
use turnlock_core::voter::protocol::Name;
use turnlock_core::voter::{async_trait, host_now};
use turnlock_core::{Error, Finding};

use super::boot::Boot;
use super::doorbell::Doorbell;
use super::file::File;
use crate::swap::{Change, Database, Reservation, Reset, Select, Snapshot, Sweep, Write, Written, int};

macro_rules! read {
    ($which:literal) => {
        concat!(
            "SELECT NULL, coalesce(era, 0), coalesce(floor, 0), coalesce(quiet_at, 0), state, coalesce(latest, 0), run IS ?2, 0
             FROM (SELECT 1) LEFT JOIN turnlock_markers ON namespace = +?1
             UNION ALL SELECT * FROM (
                 SELECT name, version, wanted_since, wanted_until, state, 0, 0, 0 FROM turnlock_queues WHERE namespace = +?1 AND ",
            $which,
            ")"
        )
    };
}

const RAISE: &str = "
    UPDATE turnlock_markers SET quiet_at = max(quiet_at, ?3), latest = max(latest, ?4), booted_at = ?5
    WHERE namespace = +?1 AND era = +?2";

const WRITE_ONE: &str = "
    UPDATE turnlock_queues SET version = ?5, ends_at = ?6, state = ?7, wanted_until = 0
    WHERE namespace = +?1 AND name = +?3 AND version BETWEEN ?4 AND max(?4, 0)
      AND (SELECT era FROM turnlock_markers WHERE namespace = +?1) = +?2";

const WRITE: &str = "
    INSERT INTO turnlock_queues (namespace, name, version, ends_at, state)
    SELECT ?1, column1, column3, column4, column5 FROM turnlock_markers CROSS JOIN (VALUES {})
    WHERE namespace = +?1 AND era = +?2 AND coalesce(
        (SELECT version BETWEEN column2 AND max(column2, 0) FROM turnlock_queues WHERE namespace = +?1 AND name = column1),
        floor <= -column2)
    ON CONFLICT DO UPDATE
    SET version = excluded.version, ends_at = excluded.ends_at, state = excluded.state, wanted_until = 0";

const RESET: &str = "
    INSERT INTO turnlock_markers VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, ?7)
    ON CONFLICT DO UPDATE SET era = ?2, run = ?3, booted_at = ?4, floor = ?5, quiet_at = ?6, state = ?7
    WHERE era = +?8 AND quiet_at = +?9 AND floor <= ?5";

const RESERVE: &str = "
    UPDATE turnlock_queues SET version = ?2, wanted_since = ?3, wanted_until = ?5
    WHERE namespace = +?1 AND (wanted_until <= ?4 OR wanted_since >= ?3) AND name IN (VALUES {})";

const RAISE_FLOOR: &str =
    "UPDATE turnlock_markers SET floor = max(floor, ?3) WHERE namespace = +?1 AND era = +?2";

const DELETE: &str = "
    DELETE FROM turnlock_queues WHERE rowid IN (
        SELECT q.rowid FROM (VALUES {}) CROSS JOIN turnlock_queues AS q
        WHERE namespace = +?1 AND name = column1 AND version = column2)";

pub(super) struct Sqlite {
    file: File,
    namespace: Arc<str>,
    boot: Arc<Boot>,
    doorbell: Doorbell,
}

impl Sqlite {
    pub(super) fn new(file: File, namespace: Arc<str>, boot: Arc<Boot>) -> Self {
        Self { file, namespace, boot, doorbell: Doorbell::default() }
    }

    async fn store(&mut self, era: i64, changes: &[Change]) -> Result<u64, Error> {
        let many = match changes {
            [only] if only.has_row => None,
            _ => Some(with_rows(WRITE, 5, 2, changes.len())),
        };
        let statement = || {
            let statement =
                many.as_ref().map_or_else(|| query(WRITE_ONE), |sql| query(AssertSqlSafe(sql.clone())));
            changes.iter().fold(statement.bind(&*self.namespace).bind(era), |statement, change| {
                let Change { name, guess, version, ends_at, state, .. } = change;
                statement.bind(name.as_bytes()).bind(guess).bind(version).bind(ends_at).bind(state)
            })
        };
        self.file.execute(statement).await
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn read(&mut self, select: Select<'_>) -> Result<Snapshot, Error> {
        let sql: Arc<str> = match select {
            Select::Names([] | [_]) => read!("name = +?3").into(),
            Select::Names(names) => with_rows(read!("name IN (VALUES {})"), 1, 2, names.len()),
            Select::Range { .. } => {
                read!("name >= ?3 AND name < ?4 AND ends_at < ?5 ORDER BY name LIMIT ?6 OFFSET ?7").into()
            }
        };
        let statement = || {
            let statement = query(AssertSqlSafe(sql.clone())).bind(&*self.namespace).bind(&*self.boot.id);
            match select {
                Select::Names(names) => {
                    names.iter().fold(statement, |statement, name| statement.bind(name.as_bytes()))
                }
                Select::Range { from, to, ended, skip, limit } => {
                    statement.bind(from).bind(to).bind(ended).bind(limit).bind(skip)
                }
            }
        };
        Snapshot::decode(self.file.fetch(statement).await?)
    }

    async fn write(&mut self, write: &Write) -> Result<Written, Error> {
        if let Some((quiet_at, latest)) = write.raise {
            let raise = || {
                query(RAISE)
                    .bind(&*self.namespace)
                    .bind(write.era)
                    .bind(quiet_at)
                    .bind(latest)
                    .bind(booted_at())
            };
            self.file.execute(raise).await?;
        }
        let landed = self.store(write.era, &write.changes).await?;
        if landed > 0 {
            self.doorbell.ring(write);
        }
        Ok(Written { all: landed == write.changes.len() as u64, clock: None })
    }

    async fn reset(&mut self, reset: &Reset) -> Result<(), Error> {
        let Reset { old, era, floor, quiet_at, state, .. } = reset;
        let statement = || {
            let statement =
                query(RESET).bind(&*self.namespace).bind(era).bind(&*self.boot.id).bind(booted_at());
            statement.bind(floor).bind(quiet_at).bind(state).bind(old.0).bind(old.1)
        };
        self.file.execute(statement).await.map(drop)
    }

    async fn reserve(&mut self, names: &[Name], reservation: Reservation) -> Result<(), Error> {
        let Reservation { version, since, now, until } = reservation;
        let sql = with_rows(RESERVE, 1, 5, names.len());
        let statement = || {
            let statement = query(AssertSqlSafe(sql.clone())).bind(&*self.namespace);
            let statement = statement.bind(version).bind(since).bind(now).bind(until);
            names.iter().fold(statement, |statement, name| statement.bind(name.as_bytes()))
        };
        self.file.execute(statement).await.map(drop)
    }

    async fn sweep(&mut self, sweep: &Sweep) -> Result<(), Error> {
        let raise = || query(RAISE_FLOOR).bind(&*self.namespace).bind(sweep.era).bind(sweep.floor);
        if self.file.execute(raise).await? == 0 {
            return Ok(());
        }
        let sql = with_rows(DELETE, 2, 1, sweep.rows.len());
        let statement = || {
            let statement = query(AssertSqlSafe(sql.clone())).bind(&*self.namespace);
            sweep
                .rows
                .iter()
                .fold(statement, |statement, (name, version)| statement.bind(name.as_bytes()).bind(version))
        };
        self.file.execute(statement).await.map(drop)
    }

    async fn check(&mut self) -> Result<Vec<Finding>, Error> {
        let about = || query("SELECT sqlite_version(), journal_mode FROM pragma_journal_mode");
        let mut findings = Vec::new();
        for (version, mode) in self.file.fetch::<(String, String)>(about).await? {
            findings.push(Finding::ok("version", format!("SQLite {version}")));
            if mode != "wal" {
                let detail = format!("the file is in journal mode {mode:?}, not WAL");
                findings.push(Finding::warning("journal", detail, "keep the file on a local disk"));
            }
        }
        self.file.execute(|| query("UPDATE turnlock_markers SET era = era WHERE 0")).await?;
        findings.push(Finding::ok("rights", "the file is writable"));
        findings.push(self.doorbell.check());
        Ok(findings)
    }
}

/// `sql` with `{}` replaced by at least `count` rows of `width` parameters, which follow `numbered` others.
///
/// The count is rounded up, so that a few prepared statements serve all batches. A parameter that
/// is not bound is NULL, and matches nothing.
fn with_rows(sql: &'static str, width: usize, numbered: usize, count: usize) -> Arc<str> {
    type Made = BTreeMap<(&'static str, usize), Arc<str>>;
    static MADE: Mutex<Made> = Mutex::new(BTreeMap::new());
    let count = count.next_power_of_two();
    let make = || {
        // Binding numbered parameters takes quadratic time, so the rows have plain ones. sqlx gives
        // those the arguments from the first on, so some have to use up the numbered arguments.
        let (numbers, plain) =
            ((1..=numbered).map(|number| format!("?{number},")), |count| vec!["?"; count].join(","));
        let rows = vec![format!("({})", plain(width)); count].join(",");
        format!(
            "WITH unused AS (SELECT {}{}) {}",
            String::from_iter(numbers),
            plain(numbered),
            sql.replace("{}", &rows)
        )
        .into()
    };
    Arc::clone(MADE.lock().entry((sql, count)).or_insert_with(make))
}

fn booted_at() -> i64 {
    let now = host_now();
    int(now.wall.0) - int(now.time.0)
}
