//! The bounds on what a connection carries and a server keeps.

use std::time::Duration;

/// The most bytes in an encoded request, unless a [protocol](crate::Protocol::REQUEST_LIMIT) has its own.
pub const REQUEST: usize = 1 << 20;

/// The most bytes in an encoded reply or push.
pub const REPLY: usize = 16 << 20;

/// A connection that has more bytes than this still to send is closed, rather than given more.
pub const BACKLOG: usize = 16 << 20;

/// The most bytes in a datagram. With its headers, it fits IPv6's least MTU of 1,280.
pub const DATAGRAM: usize = 1200;

/// The most authenticated connections to one server.
pub const CONNECTIONS: usize = 10_000;

/// The most TCP connections that have yet to authenticate. One more closes the oldest.
pub const HANDSHAKES: usize = 1024;

/// How long a TCP connection may take to authenticate.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(5);

/// A connection is closed once the other host has not answered for about this long.
pub const SILENCE: Duration = Duration::from_secs(60);
