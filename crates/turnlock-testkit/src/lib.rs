//! Real servers and real faults for testing Turnlock, and the [`conformance`](mod@conformance) suite.
//!
//! The fixtures are synchronous, so they serve any test or program, inside a runtime or not.
//! Their methods fail if a program is missing, if a server refuses a command, or if what they wait
//! for takes longer than [`wait::PATIENCE`].
//!
//! ```
//! use turnlock_testkit::{Proxy, servers::RedisServer};
//!
//! let mut server = RedisServer::start()?;
//! let proxy = Proxy::start(server.address())?;
//! let url = format!("redis://{}", proxy.address());
//!
//! server.command(&["SET", "a", "1"])?;
//! server.restart_empty()?;
//! assert_eq!(server.query::<u64>(&["DBSIZE"])?, 0);
//! # anyhow::Ok(())
//! ```

pub mod conformance;
pub mod process;
mod proxy;
pub mod servers;
pub mod wait;
mod wall_clock;
pub mod worker;

pub use proxy::Proxy;
