//! Turnlock's Redis and Valkey backend. A voter is one server, a primary that sentinels watch,
//! or a Cluster. Several voters make Redlock.
//!
//! ```no_run
//! use turnlock_core::Locks;
//! use turnlock_redis::RedisVoter;
//!
//! # async fn example() -> Result<(), turnlock_core::Error> {
//! let locks = Locks::builder().voter(RedisVoter::from_url("redis://127.0.0.1")?).connect().await?;
//! # Ok(()) }
//! ```

mod address;
mod check;
mod cluster;
mod error;
mod node;
mod packed;
mod plain_key;
mod record;
mod script;
mod sentinel;
mod single;
mod table;
mod url;
mod voter;
mod wire;

pub use redis;

pub use self::url::voters;
pub use self::voter::RedisVoter;
