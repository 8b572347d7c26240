//! The cases that every backend must pass.
//!
//! Implement [`Store`], and name it in [`conformance!`](crate::conformance!) in a test file.
//! Each case becomes a `#[test]` with a namespace of its own.

#[doc(hidden)]
pub mod cases;
mod child;
pub mod expect;
mod faulty;
mod history;
mod line;
mod load;
mod rig;
mod storm;
mod suite;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, bail};
use turnlock_core::voter::Voter;

pub use history::{History, Span, now};
pub use line::Line;
pub use load::Load;
#[doc(hidden)]
pub use rig::{Rig, run};

/// A backend's fixture: one or more voters, which dropping it removes.
pub trait Store: Send + Sync + 'static {
    /// Starts a store for one case. Cases that do not make it forget may share a server.
    fn start() -> Result<Self>
    where
        Self: Sized;

    /// The voter at one of the [`addresses`](Self::addresses). Child processes call this too.
    fn voter(address: &str) -> Result<impl Voter>
    where
        Self: Sized;

    /// One address for each voter.
    fn addresses(&self) -> Vec<String>;

    /// The TCP server that `address` names: by default, any `127.0.0.1:PORT` in it.
    ///
    /// A [`Proxy`](crate::Proxy) takes that server's place in the address, and injects the faults.
    /// Where there is none, a wrapper around the [`Voter`] acts them out.
    fn tcp_server(address: &str) -> Option<SocketAddr>
    where
        Self: Sized,
    {
        let (_, rest) = address.split_once("127.0.0.1:")?;
        let port = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        Some((Ipv4Addr::LOCALHOST, port).into())
    }

    /// How many rows, keys or fields the store holds for `namespace`.
    fn records(&self, namespace: &str) -> Result<usize> {
        bail!("the `records` cases need `Store::records`, to look at {namespace}")
    }

    /// Marks the state that [`forget`](Self::forget) goes back to, if that is not an empty one.
    fn back_up(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes a majority of the voters lose data, and returns once they answer again.
    fn forget(&mut self) -> Result<()> {
        bail!("the `forgetting` cases need `Store::forget`")
    }
}
