//! Real servers, run as plain processes on free loopback ports.
//!
//! A missing server is an error that names what to install, never a reason to skip a test.

mod port;
mod redis;
mod server;

pub use self::redis::RedisServer;
pub use port::Port;
pub use server::Server;
