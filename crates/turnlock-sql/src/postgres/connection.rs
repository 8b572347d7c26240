//! A connection that works both directly and through a pooler in transaction mode.

use std::fmt::Write;

use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, FromRow, PgConnection, SqlStr};
use turnlock_core::{Error, ErrorKind};

use super::errors::{READ_ONLY_FIX, explain};
use crate::schema;

/// Keeps those who create tables apart: `CREATE ... IF NOT EXISTS` races with itself.
pub(crate) const SET_UP_LOCK: &str = "pg_advisory_xact_lock(8391739325052183403)";

/// A pooler opens the server's session itself, and replays a client's start-up parameters by `SET`.
const LOOK_AROUND: &str = "
    SELECT current_setting('transaction_read_only') = 'on', to_regclass('turnlock_schema') IS NOT NULL,
           (SELECT bool_and(source = 'client') FROM pg_settings WHERE name IN ('application_name', 'DateStyle', 'TimeZone'))";

/// The tables' sizes change faster than their statistics, so the planner gets no choice.
const PLANNER: [&str; 4] =
    ["enable_seqscan = off", "enable_bitmapscan = off", "jit = off", "plan_cache_mode = force_generic_plan"];

/// `turnlock_write` needs each of its statements to see what has been committed by then.
const ISOLATION: &str = "TRANSACTION ISOLATION LEVEL READ COMMITTED";

pub(super) enum Parameter<'a> {
    Int(i64),
    Ints(Vec<i64>),
    Text(&'a str),
    Blob(&'a [u8]),
    Blobs(Vec<&'a [u8]>),
}

pub(super) struct Connection {
    inner: PgConnection,
    is_direct: bool,
}

impl Connection {
    /// Connects, and makes the tables if they are missing.
    pub(super) async fn open(options: &PgConnectOptions) -> Result<Self, Error> {
        let mut inner = options.connect().await.map_err(explain)?;
        let around = inner.fetch_one(LOOK_AROUND).await.and_then(|row| FromRow::from_row(&row));
        let (is_read_only, has_tables, is_direct): (bool, bool, bool) = around.map_err(explain)?;
        if is_read_only {
            return Err(Error::new(ErrorKind::Refused, format!("the server is read-only; {READ_ONLY_FIX}")));
        }
        if !has_tables {
            inner.execute(AssertSqlSafe(create())).await.map_err(explain)?;
        }
        let mut sql = String::new();
        if is_direct {
            sql = format!("SET SESSION CHARACTERISTICS AS {ISOLATION}; SET {};", PLANNER.join("; SET "));
        }
        let version = inner.fetch_one(AssertSqlSafe(sql + schema::READ_VERSION)).await;
        let (version,) = version.and_then(|row| FromRow::from_row(&row)).map_err(explain)?;
        schema::accept(version)?;
        Ok(Self { inner, is_direct })
    }

    /// Whether the server's session is this connection's alone, so that it can prepare and listen.
    pub(super) fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// Prepares a statement whose parameters have the types that the server infers.
    pub(super) async fn prepare(&mut self, sql: &'static str) -> sqlx::Result<()> {
        if self.is_direct {
            self.inner.prepare(SqlStr::from_static(sql)).await?;
        }
        Ok(())
    }

    /// Runs one statement, in one round trip once it is prepared.
    pub(super) async fn fetch<T>(
        &mut self,
        sql: &'static str,
        parameters: &[Parameter<'_>],
    ) -> sqlx::Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, PgRow>,
    {
        let rows = if self.is_direct {
            let statement =
                parameters.iter().fold(sqlx::query(sql), |statement, parameter| match parameter {
                    Parameter::Int(value) => statement.bind(value),
                    Parameter::Ints(values) => statement.bind(values),
                    Parameter::Text(text) => statement.bind(text),
                    Parameter::Blob(bytes) => statement.bind(bytes),
                    Parameter::Blobs(values) => statement.bind(values),
                });
            self.inner.fetch_all(statement).await?
        } else {
            self.inner.fetch_all(AssertSqlSafe(self_contained(sql, parameters))).await?
        };
        rows.iter().map(T::from_row).collect()
    }
}

/// One transaction, so that a failure leaves nothing half made.
fn create() -> String {
    let tables = concat!(include_str!("schema.sql"), include_str!("fences.sql"));
    format!(
        "SET {ISOLATION}; DO $set_up$ BEGIN
            PERFORM {SET_UP_LOCK};
            IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'turnlock_schema') THEN
                -- Users with a schema each would get tables, and so locks, of their own.
                IF EXISTS (SELECT FROM pg_tables WHERE tablename = 'turnlock_schema') THEN
                    RAISE 'turnlock''s tables are in a schema that this user does not see';
                END IF;
                {tables}
            END IF;
        END $set_up$"
    )
}

/// `sql` as a query that needs no session. Even an unnamed statement would, as sqlx parses it in a
/// transaction of its own. Only digits and hexadecimal go into the text.
fn self_contained(sql: &str, parameters: &[Parameter<'_>]) -> String {
    let blob = |bytes: &[u8]| format!("decode('{}', 'hex')", hex::encode(bytes));
    let mut query = format!("SET {ISOLATION}; SET LOCAL {};", PLANNER.join("; SET LOCAL "));
    let mut pieces = sql.split('$');
    query.extend(pieces.next());
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number: usize = piece[..piece.len() - rest.len()].parse().expect("our statements number each $");
        let literal = match &parameters[number - 1] {
            Parameter::Int(value) => format!("'{value}'::bigint"),
            Parameter::Ints(values) => format!("ARRAY{values:?}::bigint[]"),
            Parameter::Text(text) => format!("convert_from({}, 'UTF8')", blob(text.as_bytes())),
            Parameter::Blob(bytes) => blob(bytes),
            Parameter::Blobs(values) => {
                format!(
                    "ARRAY[{}]::bytea[]",
                    values.iter().map(|bytes| blob(bytes)).collect::<Vec<_>>().join(",")
                )
            }
        };
        let _ = write!(query, "{literal}{rest}");
    }
    query
}
