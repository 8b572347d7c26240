//! The engine's operations as calls of the functions in `schema.sql`.

use std::sync::Arc;

use turnlock_core::voter::async_trait;
use turnlock_core::voter::protocol::Name;
use turnlock_core::{Error, Finding};

use super::connection::Connection;
use super::connection::Parameter::{self, Blob, Blobs, Int, Ints, Text};
use super::errors::{SCHEMA_FIX, code, explain};
use crate::failure::unencrypted;
use crate::swap::{Change, Database, Reservation, Reset, Select, Snapshot, Sweep, Write, Written};

macro_rules! read {
    ($queues:literal) => {
        concat!(
            "SELECT NULL, coalesce(era, 0), coalesce(floor, 0), coalesce(quiet_at, 0), state, coalesce(latest, 0),
                    (run IS NOT DISTINCT FROM turnlock_run())::int::bigint, turnlock_clock()
             FROM (SELECT) AS one LEFT JOIN turnlock_markers ON namespace = $1
             UNION ALL SELECT name, version, wanted_since, wanted_until, state, 0, 0, 0 FROM ",
            $queues
        )
    };
}

const READ_NAMES: &str = read!(
    "unnest($2) AS wanted, LATERAL (SELECT * FROM turnlock_queues WHERE namespace = $1 AND name = wanted LIMIT 1) AS q"
);

const READ_RANGE: &str = read!(
    "(SELECT * FROM turnlock_queues WHERE namespace = $1 AND name >= $2 AND name < $3 AND ends_at < $4
      ORDER BY name LIMIT $5 OFFSET $6) AS q"
);

/// The result is one number: a large one could keep the transaction waiting for a paused client.
const WRITE: &str = "SELECT turnlock_write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";

/// The usual write needs no PL/pgSQL.
macro_rules! update {
    ($more:literal) => {
        concat!(
            "UPDATE turnlock_queues SET version = $7, ends_at = $8, state = $9, wanted_until = 0
             WHERE namespace = $1 AND name = $5 AND version BETWEEN $6 AND greatest($6, 0) AND turnlock_clock() BETWEEN $3 AND $4
               AND EXISTS (SELECT FROM turnlock_markers WHERE namespace = $1 AND era = $2 AND run = turnlock_run())
             RETURNING turnlock_clock()",
            $more
        )
    };
}

const UPDATE: &str = update!("");
const UPDATE_AND_TELL: &str = update!(", turnlock_tell($10, $2, $7, $5, $9)");

const ABOUT: &str = "
    SELECT current_setting('server_version'),
           coalesce((SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()), false) OR inet_client_addr() IS NULL
               OR inet_client_addr() <<= '127.0.0.0/8' OR inet_client_addr() = '::1',
           (SELECT string_agg(r || ' on ' || t, ', ')
            FROM unnest('{turnlock_markers,turnlock_queues,turnlock_cooldowns}'::text[]) AS t,
                 unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS r
            WHERE NOT has_table_privilege(t, r) AND (t, r) <> ('turnlock_markers', 'DELETE'))";

const DEADLOCK: &str = "40P01";

pub(super) struct Postgres {
    connection: Connection,
    namespace: Arc<str>,
}

impl Postgres {
    pub(super) async fn new(mut connection: Connection, namespace: Arc<str>) -> Result<Self, Error> {
        // So that the first claim, like any other, is on its way with the first packet.
        connection.prepare(WRITE).await.map_err(explain)?;
        Ok(Self { connection, namespace })
    }

    /// Runs a statement with the namespace and `arguments`. Returns its result, unless it lost a race.
    async fn call<'a>(
        &'a mut self,
        sql: &'static str,
        arguments: impl IntoIterator<Item = Parameter<'a>>,
    ) -> Result<Option<i64>, Error> {
        let parameters: Vec<_> = [Text(&self.namespace)].into_iter().chain(arguments).collect();
        match self.connection.fetch::<(i64,)>(sql, &parameters).await {
            Ok(rows) => Ok(rows.first().map(|row| row.0)),
            Err(error) if code(&error) == DEADLOCK => Ok(None),
            Err(error) => Err(explain(error)),
        }
    }
}

fn blobs<'a>(names: impl IntoIterator<Item = &'a Name>) -> Parameter<'a> {
    Blobs(names.into_iter().map(|name| name.as_bytes()).collect())
}

#[async_trait]
impl Database for Postgres {
    async fn read(&mut self, select: Select<'_>) -> Result<Snapshot, Error> {
        let (sql, parameters) = match select {
            Select::Names(names) => (READ_NAMES, vec![Text(&self.namespace), blobs(names)]),
            Select::Range { from, to, ended, skip, limit } => (
                READ_RANGE,
                vec![Text(&self.namespace), Blob(from), Blob(to), Int(ended), Int(limit), Int(skip)],
            ),
        };
        Snapshot::decode(self.connection.fetch(sql, &parameters).await.map_err(explain)?)
    }

    async fn write(&mut self, write: &Write) -> Result<Written, Error> {
        let ((opens, closes), (quiet_at, latest)) = (write.window.bounds(), write.raise.unwrap_or_default());
        if let Some(change) = write.sole_update().filter(|change| change.tell.len() <= 1) {
            let Change { name, guess, version, ends_at, state, tell, .. } = change;
            let [a, b, c, d, e, f] = [write.era, opens, closes, *guess, *version, *ends_at].map(Int);
            let client = tell.first().map(|client| Int(client.0.cast_signed()));
            let sql = if client.is_some() { UPDATE_AND_TELL } else { UPDATE };
            let clock = self
                .call(sql, [a, b, c, Blob(name.as_bytes()), d, e, f, Blob(state)].into_iter().chain(client))
                .await?;
            return Ok(Written { all: clock.is_some(), clock });
        }
        let column = |field: fn(&Change) -> i64| Ints(write.changes.iter().map(field).collect());
        let numbered = || (1..).zip(&write.changes);
        let told = numbered()
            .flat_map(|(at, change)| change.tell.iter().map(move |client| (at, client.0.cast_signed())));
        let (tell_about, tell_whom) = told.unzip();
        let arguments = [
            Int(write.era),
            Int(opens),
            Int(closes),
            Int(quiet_at),
            Int(latest),
            blobs(write.changes.iter().map(|change| &change.name)),
            column(|change| change.guess),
            column(|change| change.version),
            column(|change| change.ends_at),
            Blobs(write.changes.iter().map(|change| &*change.state).collect()),
            Ints(numbered().filter(|(_, change)| change.cools).map(|(at, _)| at).collect()),
            Ints(tell_about),
            Ints(tell_whom),
        ];
        let clock = self.call(WRITE, arguments).await?;
        Ok(Written { all: clock.is_some_and(i64::is_positive), clock: clock.map(i64::saturating_abs) })
    }

    async fn reset(&mut self, reset: &Reset) -> Result<(), Error> {
        let (&Reset { old, era, floor, quiet_at, .. }, (opens, closes)) = (reset, reset.window.bounds());
        let [a, b, c, d, e, f, g] = [old.0, old.1, opens, closes, era, floor, quiet_at].map(Int);
        let sql = "SELECT 0::bigint FROM turnlock_reset($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        self.call(sql, [a, b, c, d, e, f, g, Blob(&reset.state)]).await.map(drop)
    }

    async fn reserve(&mut self, names: &[Name], reservation: Reservation) -> Result<(), Error> {
        let Reservation { version, since, now, until } = reservation;
        let sql = "SELECT 0::bigint FROM turnlock_reserve($1, $2, $3, $4, $5, $6)";
        self.call(sql, [blobs(names), Int(version), Int(since), Int(now), Int(until)]).await.map(drop)
    }

    async fn sweep(&mut self, sweep: &Sweep) -> Result<(), Error> {
        let names = blobs(sweep.rows.iter().map(|(name, _)| name));
        let versions = Ints(sweep.rows.iter().map(|(_, version)| *version).collect());
        let sql = "SELECT 0::bigint FROM turnlock_sweep($1, $2, $3, $4, $5)";
        self.call(sql, [Int(sweep.era), Int(sweep.floor), names, versions]).await.map(drop)
    }

    async fn check(&mut self) -> Result<Vec<Finding>, Error> {
        let about: Vec<(String, bool, Option<String>)> =
            self.connection.fetch(ABOUT, &[]).await.map_err(explain)?;
        let mut findings = Vec::new();
        for (version, is_private, missing) in about {
            findings.push(Finding::ok("version", format!("PostgreSQL {version}")));
            findings.push(missing.map_or(Finding::ok("rights", "the tables are writable"), |missing| {
                Finding::error("rights", format!("the user lacks {missing}"), SCHEMA_FIX)
            }));
            findings.extend(
                (!is_private && self.connection.is_direct()).then(|| unencrypted("sslmode=verify-full")),
            );
        }
        findings.push(if self.connection.is_direct() {
            Finding::ok("wake-ups", "by LISTEN and NOTIFY")
        } else {
            let fix = "for faster hand-overs, connect to the server directly";
            Finding::warning("wake-ups", "by polling, as the connection goes through a pooler", fix)
        });
        Ok(findings)
    }
}
