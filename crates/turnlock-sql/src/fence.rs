//! Fencing for the application's own transactions.

use sqlx::{Acquire, Database, Executor, Transaction};
use turnlock_core::Token;

use crate::swap::int;

/// Lets `transaction` go on unless a higher token for `name` has been committed.
///
/// Call it first in the transaction, with the token of an exclusive lock from any store. It locks
/// the name's row in `turnlock_fences` until the transaction ends, so that transactions commit in
/// the order of their tokens. One token may be used for any number of them.
///
/// A database that holds locks has the table already. In any other, call [`create_fences`] once.
///
/// ```
/// # #[cfg(not(feature = "sqlite"))] fn main() {}
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let locks = turnlock_core::Locks::builder().voter(turnlock_core::MemoryVoter::new()).connect().await?;
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// turnlock_sql::create_fences(&pool).await?;
///
/// let guard = locks.lock("ledger").await?;
/// let mut transaction = pool.begin().await?;
/// turnlock_sql::fence(&mut transaction, guard.name(), guard.token()).await?;
/// // Write, then:
/// transaction.commit().await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// See [`FenceError`]. Drop the transaction after any of them.
///
/// # Cancel safety
///
/// As for any other statement in the transaction.
pub async fn fence<DB: Fenced>(
    transaction: &mut Transaction<'_, DB>,
    name: &str,
    token: Token,
) -> Result<(), FenceError> {
    if !turnlock_core::limits::NAME.contains(&name.len()) {
        return Err(FenceError::Name);
    }
    let highest = DB::raise(transaction, name.as_bytes(), int(token.get())).await.map_err(|error| {
        let is_missing = error.as_database_error().is_some_and(|error| {
            matches!(error.code().as_deref(), Some("42P01" | "42S02"))
                || error.message().starts_with("no such table")
        });
        if is_missing { FenceError::NoTable } else { FenceError::Database(error) }
    })?;
    match Token::new(highest.try_into().unwrap_or(0)) {
        highest if highest > token => Err(FenceError::Stale { token, highest }),
        _ => Ok(()),
    }
}

/// Makes the table that [`fence`] needs, unless it is there. Any number of processes may do so at once.
///
/// # Errors
///
/// The database's, if the user may not create tables, say, or on PostgreSQL if the table is in a
/// schema that the user does not see.
///
/// # Cancel safety
///
/// The table may or may not have been made. Calling this again is harmless.
pub async fn create_fences<'c, DB: Fenced>(database: impl Acquire<'c, Database = DB>) -> sqlx::Result<()> {
    DB::create(&mut *database.acquire().await?).await
}

/// Why [`fence`] stopped a transaction.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FenceError {
    /// The lock has been lost, and a later holder has written.
    #[error("token {token} is stale, as {highest} has been committed; the lock was lost, so roll back")]
    Stale {
        /// The token that was offered.
        token: Token,
        /// The highest that has been committed.
        highest: Token,
    },
    /// The database has no table `turnlock_fences`.
    #[error("the table turnlock_fences is missing; call `create_fences` once, or apply `turnlock schema`")]
    NoTable,
    /// No lock could have that name.
    #[error("a lock's name is 1 to 512 bytes")]
    Name,
    /// The statement failed.
    #[error(transparent)]
    Database(sqlx::Error),
}

/// A database that [`fence`] works on: `Sqlite`, `Postgres` or `MySql`.
pub trait Fenced: dialect::Dialect {}

impl<DB: dialect::Dialect> Fenced for DB {}

mod dialect {
    use turnlock_core::voter::async_trait;

    use super::{Database, Executor};

    #[async_trait]
    pub trait Dialect: Database {
        async fn create(connection: &mut Self::Connection) -> sqlx::Result<()>;

        /// Raises the name's token to `token`, and returns what it is then.
        async fn raise(connection: &mut Self::Connection, name: &[u8], token: i64) -> sqlx::Result<i64>;
    }

    #[cfg(feature = "sqlite")]
    #[async_trait]
    impl Dialect for sqlx::Sqlite {
        async fn create(connection: &mut Self::Connection) -> sqlx::Result<()> {
            connection.execute(include_str!("sqlite/fences.sql")).await.map(drop)
        }

        async fn raise(connection: &mut Self::Connection, name: &[u8], token: i64) -> sqlx::Result<i64> {
            let sql = "INSERT INTO turnlock_fences VALUES (?, ?)
                       ON CONFLICT DO UPDATE SET token = max(token, excluded.token) RETURNING token";
            let rows = sqlx::query_scalar(sql).bind(name).bind(token).fetch_all(connection).await?;
            rows.first().copied().ok_or(sqlx::Error::RowNotFound)
        }
    }

    #[cfg(feature = "postgres")]
    #[async_trait]
    impl Dialect for sqlx::Postgres {
        async fn create(connection: &mut Self::Connection) -> sqlx::Result<()> {
            let (lock, table) = (crate::postgres::SET_UP_LOCK, include_str!("postgres/fences.sql"));
            // Without the first test, a user who may not create tables would fail on one that exists.
            let sql = format!(
                "DO $$ BEGIN IF to_regclass('turnlock_fences') IS NULL THEN
                    PERFORM {lock};
                    -- Users with a schema each would not see each other's tokens.
                    IF EXISTS (SELECT FROM pg_tables WHERE tablename = 'turnlock_fences' AND schemaname <> ALL (current_schemas(true))) THEN
                        RAISE 'turnlock_fences is in a schema that this user does not see; grant USAGE on it, and put it on the search_path';
                    END IF;
                    {table}
                END IF; END $$"
            );
            connection.execute(sqlx::AssertSqlSafe(sql)).await.map(drop)
        }

        async fn raise(connection: &mut Self::Connection, name: &[u8], token: i64) -> sqlx::Result<i64> {
            let sql = "INSERT INTO turnlock_fences AS f VALUES ($1, $2)
                       ON CONFLICT (name) DO UPDATE SET token = greatest(f.token, excluded.token) RETURNING token";
            // Inside a transaction, an unnamed statement works through any pooler.
            sqlx::query_scalar(sql).persistent(false).bind(name).bind(token).fetch_one(connection).await
        }
    }

    #[cfg(feature = "mysql")]
    #[async_trait]
    impl Dialect for sqlx::MySql {
        async fn create(connection: &mut Self::Connection) -> sqlx::Result<()> {
            if connection.execute("SELECT 1 FROM turnlock_fences LIMIT 0").await.is_ok() {
                return Ok(());
            }
            connection.execute(include_str!("mysql/fences.sql")).await.map(drop)
        }

        async fn raise(connection: &mut Self::Connection, name: &[u8], token: i64) -> sqlx::Result<i64> {
            let raise = "INSERT INTO turnlock_fences VALUES (?, ?) ON DUPLICATE KEY UPDATE token = GREATEST(token, ?)";
            sqlx::query(raise).bind(name).bind(token).bind(token).execute(&mut *connection).await?;
            // A plain read could come from a snapshot that is older than the row.
            let read = "SELECT token FROM turnlock_fences WHERE name = ? FOR UPDATE";
            sqlx::query_scalar(read).bind(name).fetch_one(connection).await
        }
    }
}
