use std::io;
use std::sync::Arc;

/// Why a connection was not made, or ended.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system's own error.
    #[error("{0}")]
    Io(Arc<io::Error>),
    /// An address is badly written.
    #[error("an address must be HOST:PORT, such as 10.0.0.1:7400, [fd00::1]:7400 or db.example:7400")]
    Address,
    /// A [`Rendezvous`](crate::discovery::Rendezvous) is badly written.
    #[error("discovery needs PORT, or a broadcast or multicast ADDRESS:PORT, such as 239.1.2.3:7400")]
    Rendezvous,
    /// There is no secret, and the address is not a loopback one.
    #[error("with no secret, only loopback addresses may be used")]
    NeedsSecret,
    /// The server could not authenticate the client.
    #[error("the handshake was refused, most likely because the two ends have different secrets")]
    Secret,
    /// The other end has another version of the transport, or of the protocol.
    #[error("the other end speaks wire format {}.{}, and this one {}.{}", theirs[0], theirs[1], ours[0], ours[1])]
    Version {
        /// The transport's version and the protocol's, at this end.
        ours: [u8; 2],
        /// The same at the other end.
        theirs: [u8; 2],
    },
    /// The other end is some other program, or sent what cannot be decoded.
    #[error("the other end does not speak this protocol")]
    Malformed,
    /// A message failed its authentication.
    #[error("a message was altered or replayed on the way")]
    Forged,
    /// A message is above its [limit](crate::limits).
    #[error("a message of {size} bytes is above the limit of {limit}")]
    Oversized {
        /// Its size in bytes.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The other end does not take what is sent to it.
    #[error("the other end has left more than {} bytes unread", crate::limits::BACKLOG)]
    Backlog,
    /// The server has all the connections that it takes.
    #[error("the server has reached its limit of {} connections", crate::limits::CONNECTIONS)]
    Full,
    /// No datagram came back.
    #[error("no answer over UDP")]
    Silent,
    /// The other end closed the connection, or has forgotten it.
    #[error("the connection was closed")]
    Closed,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Io(Arc::new(error)),
        }
    }
}
