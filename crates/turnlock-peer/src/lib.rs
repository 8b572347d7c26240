//! Turnlock's locks with no server and no disk.
//!
//! Each of a few processes runs a voter, and any number of others join as plain clients.
//! [`voters`] reads a `peers://` URL, and [`Peers`] does the same without one.
//!
//! ```no_run
//! use turnlock_core::Locks;
//! use turnlock_peer::{Peers, Secret};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! // Voter 1 of 3. The three find each other by broadcast on port 7400.
//! let secret = Secret::read("/etc/turnlock/secret")?;
//! let peers = Peers::discover("7400".parse()?, 3).number(1).secret(secret);
//! let builder = peers.voters()?.into_iter().fold(Locks::builder(), |it, voter| it.voter(voter));
//! let guard = builder.connect().await?.lock("journal").await?;
//! # Ok(()) }
//! ```

mod explain;
pub mod limits;
mod link;
mod peers;
mod server;
mod url;
mod wire;

pub use link::PeerVoter;
pub use peers::Peers;
pub use server::{Peer, Stats};
use turnlock_core::Error;
pub use turnlock_transport::discovery::Rendezvous;
pub use turnlock_transport::{Address, Counts, Secret, SecretError, Transport};

/// The voters of a `peers://` URL. If it has `listen=` or `number=`, this starts one of them.
///
/// # Errors
///
/// Those of [`Peers::from_url`] and [`Peers::voters`].
pub fn voters(url: &str) -> Result<Vec<PeerVoter>, Error> {
    Peers::from_url(url)?.voters()
}
