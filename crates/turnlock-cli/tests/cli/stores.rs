//! The 800 increments on each store, with its fault half-way.

use anyhow::Result;
use turnlock_testkit::Proxy;
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::{MySqlServer, PgBouncer, PostgresServer, RedisServer};

use crate::increments;

/// Short enough to wait out twice, and long enough that a loaded machine loses no lock.
const OPTIONS: &str = "?grace=4s";

#[test]
fn sqlite() -> Result<()> {
    let dir = ScratchDir::new()?;
    increments::run(&format!("sqlite://{}/locks.db", dir.path().display()), || Ok(()))
}

#[test]
fn one_redis_restarted_empty() -> Result<()> {
    let mut server = RedisServer::start()?;
    increments::run(&(server.url() + OPTIONS), || server.restart_empty())
}

#[test]
fn five_redis_of_which_two_are_killed() -> Result<()> {
    let mut servers = (0..5).map(|_| RedisServer::start()).collect::<Result<Vec<_>>>()?;
    let addresses: Vec<_> = servers.iter().map(|server| server.address().to_string()).collect();
    increments::run(&format!("redlock://{}{OPTIONS}", addresses.join(",")), || {
        servers[..2].iter_mut().for_each(RedisServer::kill);
        Ok(())
    })
}

#[test]
fn postgres_across_a_crash() -> Result<()> {
    let mut server = PostgresServer::start()?;
    increments::run(&(server.url() + OPTIONS), || server.restart())
}

#[test]
fn postgres_across_a_promotion() -> Result<()> {
    let mut primary = PostgresServer::start()?;
    let standby = primary.standby()?;
    let proxy = Proxy::start(primary.address())?;
    increments::run(&(primary.url_at(proxy.address()) + OPTIONS), || {
        primary.kill();
        standby.promote()?;
        proxy.move_to(standby.address());
        Ok(())
    })
}

#[test]
fn postgres_through_pgbouncer() -> Result<()> {
    let server = PostgresServer::start()?;
    let bouncer = PgBouncer::start(&server)?;
    increments::run(&(bouncer.url() + OPTIONS), || Ok(()))
}

#[test]
fn mariadb_across_a_restart() -> Result<()> {
    let mut server = MySqlServer::start()?;
    increments::run(&(server.url() + OPTIONS), || server.restart())
}
