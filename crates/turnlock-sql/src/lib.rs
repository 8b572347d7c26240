//! Turnlock's locks in SQLite, PostgreSQL, MySQL and MariaDB, and fencing for sqlx transactions.
//!
//! Each database is a feature: `sqlite`, `postgres` and `mysql`. None is on by default. Hand a
//! voter to [`turnlock_core::Builder::voter`], or give its URL to `turnlock::connect`.
#![cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]

mod failure;
mod fence;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
pub mod schema;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod server_url;
#[cfg(feature = "sqlite")]
mod sqlite;
mod swap;

pub use fence::{FenceError, Fenced, create_fences, fence};
#[cfg(feature = "mysql")]
pub use mysql::MySqlVoter;
#[cfg(feature = "postgres")]
pub use postgres::PostgresVoter;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteVoter;
