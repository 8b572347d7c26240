//! Turnlock's locks and guards, and the engine behind them.
//!
//! Applications usually want the `turnlock` crate, which adds URLs and the
//! backends. A backend implements [`voter::Voter`].
//!
//! ```
//! use turnlock_core::{Locks, MemoryVoter};
//!
//! # #[tokio::main] async fn main() -> Result<(), turnlock_core::Error> {
//! let locks = Locks::builder().voter(MemoryVoter::new()).connect().await?;
//! let guard = locks.lock("reports/daily").await?;
//! assert!(locks.try_lock("reports/daily").await?.is_none());
//! guard.release().await?;
//! # Ok(()) }
//! ```

mod acquire;
pub mod blocking;
mod builder;
mod check;
mod engine;
mod error;
mod guard;
mod host;
mod inspect;
pub mod limits;
mod lock_all;
mod locks;
mod memory;
mod mistake;
mod observe;
pub mod request;
#[cfg(test)]
mod sim;
pub mod voter;

pub use builder::Builder;
pub use check::{Finding, Report, Severity, VoterReport};
pub use error::{Error, ErrorKind};
pub use guard::Guard;
pub use inspect::{Holder, LockInfo, Watch};
pub use lock_all::Guards;
pub use locks::Locks;
pub use memory::MemoryVoter;
pub use turnlock_protocol::client::Loss;
pub use turnlock_protocol::{Mode, Token};
