//! Distributed locks that are fair, fenced, renewed, and say when they are lost.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), turnlock::Error> {
//! let locks = turnlock::connect("memory://").await?;
//! let guard = locks.lock("reports/daily").await?;
//! println!("writing with token {}", guard.token());
//! guard.release().await?;
//! # Ok(()) }
//! ```
//!
//! [`builder`] lists the URLs, and [`Locks`] the kinds of lock.

mod backends;
mod url;

pub use turnlock_core::{
    Builder, Error, ErrorKind, Finding, Guard, Guards, Holder, LockInfo, Locks, Loss, MemoryVoter, Mode,
    Report, Severity, Token, VoterReport, Watch, limits, request, voter,
};
#[cfg(feature = "peers")]
pub use turnlock_peer::{self as peers, PeerVoter};
#[cfg(feature = "redis")]
pub use turnlock_redis::RedisVoter;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
pub use turnlock_sql as sql;
#[cfg(feature = "mysql")]
pub use turnlock_sql::MySqlVoter;
#[cfg(feature = "postgres")]
pub use turnlock_sql::PostgresVoter;
#[cfg(feature = "sqlite")]
pub use turnlock_sql::SqliteVoter;

pub use self::url::builder;

/// Connects to the store at `url`, and waits out any grace that it is in.
///
/// # Errors
///
/// Those of [`builder`] and of [`Builder::connect`].
///
/// # Cancel safety
///
/// Dropping the future closes whatever it had opened.
pub async fn connect(url: impl AsRef<str>) -> Result<Locks, Error> {
    builder(url)?.connect().await
}

/// The same locks, for programs with no async runtime.
///
/// ```
/// let locks = turnlock::blocking::connect("memory://")?;
/// let guard = locks.lock("x").wait()?;
/// guard.release()?;
/// # Ok::<(), turnlock::Error>(())
/// ```
pub mod blocking {
    pub use turnlock_core::blocking::*;

    /// Connects to the store at `url`, and waits out any grace that it is in.
    ///
    /// # Errors
    ///
    /// As for [`connect`](crate::connect).
    pub fn connect(url: impl AsRef<str>) -> Result<Locks, crate::Error> {
        Locks::connect(crate::builder(url)?)
    }
}

/// Has the manual's samples compiled and run.
#[cfg(all(doctest, feature = "full"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/migrating.md")]
#[doc = include_str!("../../../docs/peers.md")]
#[doc = include_str!("../../../docs/recipes.md")]
#[doc = include_str!("../../../docs/sql.md")]
mod manual {}
