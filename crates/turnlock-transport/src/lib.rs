//! Calls and pushes between processes that share a [`Secret`], over TCP or UDP.
//!
//! On either [`Transport`], a connection delivers its messages once and in order, or fails.
//! Each begins with a Noise handshake, so its keys are new and no recording of it is of use
//! later. [`discovery`] finds servers on the local network.
//!
//! ```
//! use turnlock_transport::{Client, Keys, Listener, Protocol, Secret, Transport};
//!
//! struct Doubling;
//!
//! impl Protocol for Doubling {
//!     const VERSION: u8 = 1;
//!     type Request = u32;
//!     type Reply = u64;
//!     type Push = ();
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
//! let keys = Keys::<Doubling>::new(Some(&Secret::generate()));
//! let listener = Listener::bind(Transport::Udp, &"127.0.0.1:0".parse()?, &keys)?;
//! let address = listener.address().into();
//! let mut server = listener.start()?;
//! tokio::spawn(async move {
//!     let caller = server.accept().await;
//!     while let Ok(number) = caller.request().await {
//!         _ = caller.reply(&(2 * u64::from(number)));
//!     }
//! });
//!
//! let client = Client::connect(Transport::Udp, &address, &keys, |()| {}).await?;
//! assert_eq!(client.call(&21).await?, 42);
//! # Ok(()) }
//! ```

mod address;
mod client;
mod connection;
mod counters;
pub mod discovery;
mod error;
mod frames;
pub mod limits;
mod noise;
mod packet;
mod secret;
mod server;
mod tcp;
mod udp;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use address::Address;
pub use client::Client;
pub use counters::{Counters, Counts};
pub use error::Error;
pub use noise::Keys;
pub use secret::{Secret, SecretError};
pub use server::{Caller, Listener, Pusher, Server};

/// What a client and a server say to each other.
pub trait Protocol: 'static {
    /// Changes whenever the messages do. The two ends must have the same.
    const VERSION: u8;
    /// The most bytes in an encoded request. A client sends no more, and a server takes no more.
    const REQUEST_LIMIT: usize = limits::REQUEST;
    /// What a client sends.
    type Request: Serialize + DeserializeOwned + Send;
    /// What a server sends for each request.
    type Reply: Serialize + DeserializeOwned + Send;
    /// What a server sends unasked.
    type Push: Serialize + DeserializeOwned + Send;
}

/// What carries the messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// A TCP connection.
    #[default]
    Tcp,
    /// Datagrams that are numbered, acknowledged, and sent again within milliseconds.
    Udp,
}

impl std::fmt::Display for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        })
    }
}
