//! Running the engine's operations.

use sqlx::mysql::MySqlRow;
use sqlx::{AssertSqlSafe, Executor, MySqlConnection, Row};
use turnlock_core::voter::async_trait;
use turnlock_core::voter::protocol::Name;
use turnlock_core::{Error, Finding};

use super::doorbell::Bells;
use super::errors::{DEADLOCK, SCHEMA_FIX, explain, number};
use super::set_up::variables;
use super::text::Scope;
use crate::failure::unencrypted;
use crate::swap::{Database, Reservation, Reset, Select, Snapshot, Sweep, Write, Written, int};

const ABOUT: &str = "
    SELECT 'version', VERSION(); SHOW SESSION STATUS LIKE 'Ssl_cipher';
    SELECT 'client', SUBSTRING_INDEX(USER(), '@', -1)";

/// Rights are checked even where no row is touched.
const TRY_RIGHTS: &str = "
    UPDATE turnlock_markers SET era = era WHERE FALSE; INSERT INTO turnlock_markers SELECT * FROM turnlock_markers WHERE FALSE;
    UPDATE turnlock_queues SET version = version WHERE FALSE; INSERT INTO turnlock_queues SELECT * FROM turnlock_queues WHERE FALSE;
    DELETE FROM turnlock_queues WHERE FALSE";

pub(super) struct MySql {
    connection: MySqlConnection,
    scope: Scope,
    bells: Bells,
}

impl MySql {
    pub(super) fn new(connection: MySqlConnection, scope: Scope, bells: Bells) -> Self {
        Self { connection, scope, bells }
    }

    /// Runs statements that write. Returns the last one's row, unless one lost a race.
    async fn run(&mut self, sql: String) -> Result<Option<MySqlRow>, Error> {
        match self.connection.fetch_all(AssertSqlSafe(sql)).await {
            Ok(mut rows) => Ok(rows.pop()),
            Err(error) if number(&error) == Some(DEADLOCK) => Ok(None),
            Err(error) => Err(explain(error)),
        }
    }
}

#[async_trait]
impl Database for MySql {
    async fn read(&mut self, select: Select<'_>) -> Result<Snapshot, Error> {
        // The types that the servers give to constants differ, and all arrive as text.
        let record = |row: &MySqlRow| {
            let (int, bytes) = (|at: usize| row.try_get_unchecked(at), |at: usize| row.try_get_unchecked(at));
            Ok((bytes(0)?, int(1)?, int(2)?, int(3)?, bytes(4)?, int(5)?, int(6)?, int(7)?))
        };
        let rows = self.connection.fetch_all(AssertSqlSafe(self.scope.read(select))).await;
        Snapshot::decode(rows.and_then(|rows| rows.iter().map(record).collect()).map_err(explain)?)
    }

    async fn write(&mut self, write: &Write) -> Result<Written, Error> {
        let ringing = self.bells.prepare(&write.changes);
        if ringing.is_silent()
            && let Some(update) = self.scope.sole_update(write)
        {
            let done = match update.execute(&mut self.connection).await {
                Err(error) if number(&error) == Some(DEADLOCK) => Default::default(),
                done => done.map_err(explain)?,
            };
            let all = done.rows_affected() == 1;
            self.bells.finish(ringing, &write.changes, all);
            return Ok(Written { all, clock: Some(int(done.last_insert_id())).filter(|&clock| clock > 0) });
        }
        let sql = ringing.before() + &self.scope.write(write, &ringing.after());
        let Some(row) = self.run(sql).await? else { return Ok(Written { all: false, clock: None }) };
        let int = |at: usize| row.try_get_unchecked::<i64, _>(at).map_err(explain);
        let all = usize::try_from(int(1)?) == Ok(write.changes.len());
        self.bells.finish(ringing, &write.changes, all);
        Ok(Written { all, clock: Some(int(0)?) })
    }

    async fn reset(&mut self, reset: &Reset) -> Result<(), Error> {
        self.run(self.scope.reset(reset)).await.map(drop)
    }

    async fn reserve(&mut self, names: &[Name], reservation: Reservation) -> Result<(), Error> {
        self.run(self.scope.reserve(names, reservation)).await.map(drop)
    }

    async fn sweep(&mut self, sweep: &Sweep) -> Result<(), Error> {
        self.run(self.scope.sweep(sweep)).await.map(drop)
    }

    async fn check(&mut self) -> Result<Vec<Finding>, Error> {
        let about = variables(&mut self.connection, ABOUT).await?;
        let get = |name: &str| about.get(name).map_or("", String::as_str);
        let mut findings = vec![Finding::ok("version", get("version"))];
        self.connection.execute(TRY_RIGHTS).await.map_err(explain)?;
        findings.push(Finding::ok("rights", "the tables are writable"));
        if self.connection.execute("SELECT 1 FROM turnlock_locks LIMIT 0").await.is_err() {
            findings.push(Finding::warning(
                "view",
                "turnlock_locks is missing, or may not be read",
                SCHEMA_FIX,
            ));
        }
        let is_local = ["localhost", "127.0.0.1", "::1"].contains(&get("client"));
        findings.extend(
            (get("Ssl_cipher").is_empty() && !is_local).then(|| unencrypted("ssl-mode=verify_identity")),
        );
        let ring = "DO GET_LOCK('turnlock.check', 0), RELEASE_LOCK('turnlock.check')";
        self.connection.execute(ring).await.map_err(explain)?;
        findings.push(Finding::ok("wake-ups", "by GET_LOCK, and by polling"));
        Ok(findings)
    }
}
