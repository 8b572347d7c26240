//! Real servers, run as plain processes on free loopback ports.
//!
//! A missing server is an error that names what to install, never a reason to skip a test.

mod back_up;
mod cluster;
mod mysql;
mod peers;
mod pgbouncer;
mod port;
mod postgres;
mod program;
mod redis;
mod sentinel;
mod server;
mod tls;

pub use self::redis::RedisServer;
pub use cluster::RedisCluster;
pub use mysql::MySqlServer;
pub use peers::PeerCluster;
pub use pgbouncer::PgBouncer;
pub use port::Port;
pub use postgres::PostgresServer;
pub use program::find_program;
pub use sentinel::SentinelGroup;
pub use server::Server;
pub use tls::Certificates;
