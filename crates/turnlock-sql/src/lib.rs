//! Turnlock's locks in SQLite, PostgreSQL, MySQL and MariaDB, each behind a feature.
#![cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]

mod failure;
pub mod schema;
#[cfg(feature = "sqlite")]
mod sqlite;
mod swap;

#[cfg(feature = "sqlite")]
pub use sqlite::SqliteVoter;
